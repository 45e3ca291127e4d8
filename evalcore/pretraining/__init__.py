"""Pre-training a decoder, from its settings to its checkpoints."""
