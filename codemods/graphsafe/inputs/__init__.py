"""Find and read a project's files, with its settings, pins, directives and baseline."""
