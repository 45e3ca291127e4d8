"""Faster ways to run a training step, and the choice between them."""
