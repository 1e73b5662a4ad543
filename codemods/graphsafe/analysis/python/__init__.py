"""What Python's own operations do with those values, in a graph and outside one."""
