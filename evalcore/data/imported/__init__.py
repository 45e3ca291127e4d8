"""Readers for predictions and scores that other tools wrote."""
