"""What is run and what is stored: the spec of a run, its id, its evaluations and its result. No torch."""
