"""Find what works in a plain graph, and fails once XLA compiles it or a SavedModel holds it."""
