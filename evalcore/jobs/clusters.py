"""Checking where runs are to go, before anything is queued."""

from evalcore.jobs.cluster.address import cluster_machine
from evalcore.jobs.probing import Machine
from evalcore.jobs.slurm.commands import checked_options, slurm_machine
from evalcore.spec.slurm import Cluster
from evalcore.store.workspace import Workspace


def check_cluster(workspace: Workspace, cluster: Cluster, local: Machine) -> tuple[Cluster, Machine]:
    """The cluster as it is to be stored, and its devices for the time estimate."""
    if cluster.slurm:
        options = checked_options(workspace, cluster.slurm)
        return Cluster(slurm=options), slurm_machine(options, local)
    return cluster, cluster_machine(cluster.ray, local) if cluster.ray else local
