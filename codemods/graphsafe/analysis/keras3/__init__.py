"""What works on Keras 2 and breaks on Keras 3, read from the frames that the interpreter left."""
