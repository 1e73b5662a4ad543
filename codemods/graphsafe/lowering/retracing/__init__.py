"""Let one graph serve the calls that each make a graph of their own today."""
