"""Run the analysis and the rules over projects, and fix to a fixed point."""
