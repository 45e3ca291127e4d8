"""All that needs a GPU, in one command with no network: `make gpu-check`. docs/how-to/check-a-gpu.md has the method."""
