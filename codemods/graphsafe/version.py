"""The package's version, kept apart so that the build can read it."""

__version__ = "0.2.0"
