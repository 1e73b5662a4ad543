"""Remove each kind of escape."""
