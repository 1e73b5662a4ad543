"""Compare what a change computes as a graph with what the original computes, on real calls."""
