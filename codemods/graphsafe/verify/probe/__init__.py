"""The part of `verify` that runs inside the user's interpreter.

It is copied there under another name, so its imports are relative. It needs Python 3.9 and the
user's TensorFlow, which is not imported until the program imports it or a hooked function runs.
"""
