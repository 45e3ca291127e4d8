"""Charts, sentences and exports."""
