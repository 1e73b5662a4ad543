"""The general fix: put tensors in the place of Python values, and follow every use."""
