"""What to run: frozen, validated descriptions of studies and runs."""
