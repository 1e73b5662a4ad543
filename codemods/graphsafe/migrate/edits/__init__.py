"""What every migration needs of the text: to find a node again, to fold loops, to tidy up."""
