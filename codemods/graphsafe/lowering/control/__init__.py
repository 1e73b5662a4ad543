"""The graph forms of branches, loops and comprehensions."""
