"""A user's methods and metrics: copying, loading and checking their code."""
