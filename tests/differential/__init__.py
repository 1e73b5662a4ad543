"""Generate programs from seeds, apply the safe changes, and execute both sides."""
