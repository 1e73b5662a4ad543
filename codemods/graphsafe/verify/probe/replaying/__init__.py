"""Run both sides again on a recorded call, and reach a verdict."""
