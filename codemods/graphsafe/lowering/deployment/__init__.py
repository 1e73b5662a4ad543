"""The forms that XLA compiles, and what makes a saved object hold all that it uses."""
