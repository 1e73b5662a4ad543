"""Render results as text. Nothing here prints."""
