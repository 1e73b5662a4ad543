"""The fixes that one rule has to itself."""
