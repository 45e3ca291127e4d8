"""A real Slurm of two nodes on this machine: Debian's slurm-wlm and munge. Its GPUs are simulated ones."""

import getpass
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.simulated import gpus
from tests.support import free_port, until

NODES = {
    "a": ("a100", {"name": "NVIDIA A100-SXM4-40GB"}),
    "b": ("t4", {"name": "Tesla T4", "capability": [7, 5]}),
}
"""Each has one CPU and two GPUs of this type. The partitions `low` and `high` have node a, and `gpu` has both."""


def slurm_says(*command):
    plain = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))}
    return subprocess.run(command, capture_output=True, text=True, env=plain).stdout.strip()


def jobs(fields="%T"):
    return slurm_says("squeue", "--noheader", f"--format={fields}").splitlines()


def _configure(folder, more):
    nodes, gres_lines = [], []
    for node, (gpu_type, gpu) in NODES.items():
        nodes.append(
            f"NodeName={node} NodeHostname={platform.node()} NodeAddr=127.0.0.1 Port={free_port()} CPUs=1 "
            f"RealMemory=8000 Gres=gpu:{gpu_type}:2 Features={gpu_type}"
        )
        gres_lines.append(f"NodeName={node} Name=gpu Type={gpu_type} File={folder}/{node}-gpu[0-1]")
        for index in range(2):
            (folder / f"{node}-gpu{index}").symlink_to("/dev/null")
        gpus.write(folder / f"{node}.json", gpu, gpu)
    (folder / "gres.conf").write_text("\n".join(gres_lines) + "\n")
    node_lines = "\n".join(nodes)
    (folder / "slurm.conf").write_text(f"""
        ClusterName=test
        SlurmctldHost={platform.node().partition(".")[0]}(127.0.0.1)
        SlurmctldPort={free_port()}
        CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
        SlurmUser={getpass.getuser()}
        AuthInfo=socket={folder}/munge,cred_expire=10
        StateSaveLocation={folder}/state
        SlurmdSpoolDir={folder}/spool-%n
        SlurmctldPidFile={folder}/ctld.pid
        SlurmdPidFile={folder}/%n.pid
        ProctrackType=proctrack/linuxproc
        TaskPlugin=task/none
        MpiDefault=none
        GresTypes=gpu
        SelectType=select/cons_tres
        SelectTypeParameters=CR_CPU
        SlurmdParameters=config_overrides
        SchedulerParameters=sched_interval=2,batch_sched_delay=0
        PreemptType=preempt/partition_prio
        PreemptMode=REQUEUE
        KillWait=10
        ReturnToService=2
        {more}
        {node_lines}
        PartitionName=low Nodes=a Default=YES PriorityTier=1
        PartitionName=high Nodes=a PriorityTier=2
        PartitionName=gpu Nodes=a,b MaxTime=300
        """)


def describe_gpus(node, *described):
    """Change what is wrong with each of a node's two GPUs."""
    path = Path(os.environ["SLURM_CONF"]).with_name(f"{node}.json")
    gpus.write(path, *(NODES[node][1] | gpu for gpu in described))


@contextmanager
def running_slurm(monkeypatch, more=""):
    """Yields the set-up line with which a job sees the simulated GPUs of its node."""
    if not all(map(shutil.which, ("slurmctld", "slurmd", "munged"))) or os.geteuid():
        pytest.skip("This needs slurm-wlm and munge, and root to start them.")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)
        (folder / "key").write_bytes(os.urandom(128))
        (folder / "key").chmod(0o600)
        _configure(folder, more)
        monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        munge = [f"--{name}={folder}/{file}" for name, file in [("socket", "munge"), ("key-file", "key")]]
        munge += [f"--{name}-file={folder}/munge.{name}" for name in ("pid", "log", "seed")]
        daemons = [["munged", "--foreground", "--force", *munge], ["slurmctld", "-D"]]
        for command in [*daemons, *(["slurmd", "-D", "-N", node] for node in NODES)]:
            process = subprocess.Popen(command, cwd=folder)
            stack.callback(process.wait)
            stack.callback(process.terminate)
            until((folder / "munge").exists)
        until(lambda: slurm_says("sinfo", "--noheader", "--format=%T") == "idle", 60)
        path = shlex.quote(gpus.environment()["PYTHONPATH"])
        try:
            yield f"export EVALCORE_DEVICE=sim PYTHONPATH={path} {gpus.VARIABLE}={folder}/$SLURMD_NODENAME.json"
        finally:
            slurm_says("scancel", "--me")
            until(lambda: not jobs())


@pytest.fixture
def slurm(monkeypatch):
    with running_slurm(monkeypatch) as gpu_setup:
        yield gpu_setup
