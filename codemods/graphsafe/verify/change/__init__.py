"""Work out from two versions of a project which functions have to be compared."""
