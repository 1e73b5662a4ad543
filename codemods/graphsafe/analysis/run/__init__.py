"""Walk the code, from the places where it starts to the results that the rules read."""
