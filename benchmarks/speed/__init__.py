"""evalcore against transformers' Trainer. Run it with `make bench`; docs/speed.md has the method."""
