"""Say whether code can run in a graph and mean the same: fit, unfit or unknown."""
