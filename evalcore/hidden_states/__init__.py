"""Measures of a cloud of hidden states, as pure functions of tensors."""
