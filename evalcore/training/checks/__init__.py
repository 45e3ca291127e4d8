"""Checks that a model, a device or a method gives the right numbers, made before training starts."""
