"""The training loop and what it needs: devices, optimizers, methods, saved state and evaluation."""
