"""Facts about libraries, as tables: a record for each callable, which `registry` finds."""
