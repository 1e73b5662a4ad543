"""Each module yields the objections of one kind."""
