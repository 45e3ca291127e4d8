"""All that needs a GPU, in one command with no network: `make gpu-check`. docs/gpu.md has the method."""
