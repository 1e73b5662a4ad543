"""Graph forms of eager code, shared by all rules."""
