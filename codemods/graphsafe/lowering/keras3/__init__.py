"""The forms that Keras 3 needs, and that run on Keras 2 too unless the project rules it out."""
