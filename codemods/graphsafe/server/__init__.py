"""The language server. It reads the editor's text, and never runs it."""
