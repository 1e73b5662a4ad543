"""Move a tape, its gradients and its update into a function of their own, with the same meaning."""
