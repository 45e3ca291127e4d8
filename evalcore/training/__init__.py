"""One run, from a RunSpec to its result and files."""
