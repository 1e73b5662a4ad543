"""What AutoGraph asks of the branches, loops and returns that it converts."""
