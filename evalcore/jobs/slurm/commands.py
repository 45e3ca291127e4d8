"""Asking Slurm itself."""

import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass

from evalcore.errors import EvalcoreError, one_line
from evalcore.hardware import TYPICAL_GPU_FLOPS
from evalcore.jobs.probing import Machine
from evalcore.jobs.slurm.batch import Batch
from evalcore.spec.slurm import Slurm
from evalcore.store.workspace import Workspace

_MOST_TIME_LIMITS = 100
_ALIVE = ("PENDING", "RUNNING", "COMPLETING", "CONFIGURING", "SUSPENDED", "REQUEUE", "RESIZING", "SIGNALING", "STOPPED")


@dataclass(frozen=True)
class Listed:
    id: str
    state: str
    reason: str

    @property
    def is_alive(self) -> bool:
        return self.state.startswith(_ALIVE)


def _run(*command: str) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=60, check=False)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise EvalcoreError(f"Slurm does not answer: {one_line(error)}") from error
    if done.returncode:
        raise EvalcoreError(f"Slurm refuses it: {' '.join(done.stderr.split())}")
    return done.stdout


def _resources(options: Slurm) -> dict[str, str | int]:
    """By the names of sbatch's options."""
    asked = {
        "partition": options.partition,
        "account": options.account,
        "time": options.time,
        "cpus_per_task": options.cpus,
        "gres": options.gpus and f"gpu:{options.gpus}",
        "mem": options.memory and f"{options.memory}G",
    }
    return {name: value for name, value in asked.items() if value}


def slurm_machine(options: Slurm, local: Machine) -> Machine:
    """Refuses what Slurm would, before anything is queued."""
    if not shutil.which("sbatch"):
        raise EvalcoreError("This machine has no sbatch. Launch from one of the cluster's login nodes.")
    if importlib.util.find_spec("submitit") is None:
        raise EvalcoreError("Slurm needs submitit. Install it with: pip install submitit")
    flags = (f"--{name.replace('_', '-')}={value}" for name, value in _resources(options).items())
    _run("sbatch", "--test-only", *flags, "--wrap=true")
    devices = (["cuda"] * options.gpus or ["cpu"]) * options.max_jobs
    rates = local.flops if local.devices[0] == "cpu" else dict.fromkeys(TYPICAL_GPU_FLOPS, 2e11)
    return Machine(devices, TYPICAL_GPU_FLOPS if options.gpus else rates, local.threads, cluster=options.cluster)


def submit(workspace: Workspace, batch: Batch, options: Slurm) -> None:
    import submitit

    from evalcore.jobs.slurm.agent import Agent

    python = f"{shlex.quote(sys.executable)} -P"
    executor = submitit.SlurmExecutor(batch.folder, max_num_timeout=_MOST_TIME_LIMITS, python=python)
    # Or a node whose GPU torch cannot use would spend the allocation on its CPU.
    needs_gpu = options.gpus and not os.environ.get("EVALCORE_DEVICE")
    executor.update_parameters(
        job_name=batch.name,
        signal_delay_s=min(120, 15 * options.time),
        stderr_to_stdout=True,
        setup=["export EVALCORE_DEVICE=cuda"] if needs_gpu else [],
        srun_args=[f"--cpus-per-task={options.cpus}"],
        additional_parameters={"requeue": True},
        **_resources(options),
    )
    configuration = {name: value for name, value in os.environ.items() if name.startswith("SLURM_CONF")}
    try:
        with submitit.helpers.clean_env():  # the scheduler may itself be in a job
            os.environ.update(configuration)
            executor.submit(Agent(str(workspace.root), str(batch.folder)))
    except RuntimeError as error:
        raise EvalcoreError(" ".join(str(error).split())[-300:]) from error


def listed() -> dict[str, Listed]:
    """The user's jobs by name, those that have just ended too."""
    lines = _run("squeue", "--me", "--all", "--noheader", "--states=all", "--format=%i|%T|%r|%j").splitlines()
    return {name: Listed(*fields) for *fields, name in (line.split("|", 3) for line in lines if line.count("|") > 2)}


def cancel(batch: Batch) -> None:
    _run("scancel", f"--name={batch.name}")
