"""The parts of the `evalcore` command that have outgrown `cli.py`."""
