"""Faults that lie in the order of stores, reads and traces, read off the finished frames."""
