"""Tasks: the catalogue, where their rows come from, and their metrics."""
