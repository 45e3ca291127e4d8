"""Run jobs on a Ray cluster, with no shared disk.

The scheduler's `executor` talks to a `bridge` process, which is Ray's driver. A cluster that hangs or disappears thus
cannot take the scheduler with it. The bridge has a `node` actor for each run, and that actor has an ordinary worker in
a workspace of its own.
"""
