"""Run jobs through Slurm.

The scheduler packs runs into a `batch`, which is a folder in the workspace, and its `executor` submits that with
sbatch. On the node, an `agent` trains the runs and answers through files. So a job needs neither the database nor a
living scheduler.
"""
