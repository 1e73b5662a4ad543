"""Facts about TensorFlow, Keras, NumPy and the standard library, as tables."""
