"""Run the program as it is, for comparison with another run: seeded, watched and summed up."""
