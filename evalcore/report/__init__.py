"""Figures, sentences and exports."""
