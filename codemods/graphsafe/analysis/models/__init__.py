"""What library calls return, and which of them a graph cannot run."""
