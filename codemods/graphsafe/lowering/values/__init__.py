"""The graph forms of single operations on numbers, arrays, strings and containers."""
