"""Where runs execute: local worker processes, a Ray cluster or Slurm jobs."""
