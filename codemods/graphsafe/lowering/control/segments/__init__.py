"""Loops that reduce one segment of an array on each pass, as TensorFlow's segment ops."""
