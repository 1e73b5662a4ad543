"""Tell the events that are faults from those on a path that need not run, or that are meant."""
