"""Generative pre-training of a decoder."""
