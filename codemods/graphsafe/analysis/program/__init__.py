"""The code as it is written: modules, their imports, and the def-use chains of a function."""
