"""A graph keeps the Python values that it read while it was traced."""
