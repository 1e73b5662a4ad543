"""What Keras hands from one layer to other code, unseen by a graph."""
