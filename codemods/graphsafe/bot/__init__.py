"""The CI bot: it suggests the safe fixes, commits them, or keeps a pull request of them."""
