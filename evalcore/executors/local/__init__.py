"""Run jobs on this machine's CPU and GPUs."""
