"""Stock transformers models: loading, input layouts and the forward pass."""
