"""Runs as Slurm jobs.

The scheduler packs runs into a `batch`, a folder of the workspace, and its `executor` submits that with sbatch.
On the node an `agent` trains them and answers in files, so a job needs neither the database nor a living scheduler.
"""
