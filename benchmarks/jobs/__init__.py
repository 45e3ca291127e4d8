"""Whole commands against the scripts that they replace. docs/explanation/speed.md has the method."""
