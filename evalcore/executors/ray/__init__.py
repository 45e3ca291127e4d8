"""Runs on a Ray cluster, with no shared disk.

The scheduler's `executor` talks to a `bridge` process, which is Ray's driver, so that a cluster that hangs or goes
away cannot take the scheduler along. The bridge has a `node` actor for each run, and that has an ordinary worker in a
workspace of its own.
"""
