"""Say how the results, updates and draws of two sides differ."""
