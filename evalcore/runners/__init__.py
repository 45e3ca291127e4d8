"""Runners turn a run into predictions. They import torch, so only a worker or a subprocess imports them."""
