"""Find the calls that make a tf.function trace again and again, or that do not fit it."""
