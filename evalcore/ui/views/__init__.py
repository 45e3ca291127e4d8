"""The parts of every page except Launch."""
