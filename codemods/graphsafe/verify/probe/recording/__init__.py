"""Record a real call with the state that it reads, and put that state back."""
