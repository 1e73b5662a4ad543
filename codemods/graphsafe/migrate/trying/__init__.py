"""Run the trials of a round, and share analyses between those that cannot affect each other."""
