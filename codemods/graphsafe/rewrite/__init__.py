"""Turn pieces of generated code into edits of a file."""
