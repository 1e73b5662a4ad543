"""A fix while it is being written: its edits, names, casts and doubts."""
