"""evalcore against transformers' Trainer. Run it with `make bench`; docs/explanation/speed.md has the method."""
