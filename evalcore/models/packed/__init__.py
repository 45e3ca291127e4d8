"""Run a stock model's layers without padding. `packing.py` explains how."""
