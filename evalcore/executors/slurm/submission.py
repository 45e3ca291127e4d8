"""The sbatch call that starts a job. A launch checks this same call with --test-only."""

import os
import shlex
from collections.abc import Collection
from pathlib import Path

from evalcore.config.cluster import Slurm
from evalcore.executors.slurm import agent
from evalcore.system.processes import IMPORT_ROOT, module_command

_SLURM_PREFIXES = ("SLURM_", "SLURMD_", "SBATCH_", "SRUN_", "SQUEUE_", "SCANCEL_", "SCONTROL_")
_CONNECTION_VARIABLES = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT")
_LAUNCH_VARIABLES = ("SLURM_CLUSTERS", "SLURM_HINT", "HF_HOME", "HF_HUB_CACHE", "HF_HUB_OFFLINE")
_UNUSABLE_VARIABLES = ("SBATCH_ARRAY_INX", "SBATCH_WAIT", "SBATCH_ERROR")
"""These would turn one job into many, block the scheduler, or move the log."""
_OTHER_SPELLINGS = {
    "gpus": ("gres", "gpus", "gpus-per-node", "gpus-per-task", "gpus-per-socket"),
    "cpus": ("cpus-per-task", "cpus-per-gpu"),
    "memory": ("mem", "mem-per-node", "mem-per-cpu", "mem-per-gpu"),
    "time": ("time", "timelimit"),
}
"""For each of our options, the sbatch options and SBATCH_* variables that request the same thing."""


def _option_name(variable: str) -> str:
    return variable.removeprefix("SBATCH_").lower().replace("_", "-")


def _resources_named(names: Collection[str]) -> set[str]:
    return {resource for resource, spellings in _OTHER_SPELLINGS.items() if set(spellings) & set(names)}


def with_launch_variables(options: Slurm) -> Slurm:
    """Record this process's SBATCH_* variables, because the scheduler that submits may have started with others.

    As with sbatch, an option beats a variable. A variable beats one of our defaults.
    """
    given = {"gpus" if name == "gpu_type" else name for name in options.model_fields_set}
    given |= _resources_named(options.sbatch_names)
    variables = {
        name: value
        for name, value in os.environ.items()
        if value and (name.startswith("SBATCH_") or name in _LAUNCH_VARIABLES) and name not in _UNUSABLE_VARIABLES
        if not _resources_named([_option_name(name)]) & given
    }
    return options.model_copy(update={"variables": variables})


def excluding(options: Slurm, nodes: Collection[str]) -> Slurm:
    """Add nodes to those that the user has excluded. sbatch would use only the last of several lists."""
    if not nodes:
        return options
    lists = [(options.variables or {}).get("SBATCH_EXCLUDE", "")]
    lists += [flag.removeprefix("--exclude=") for flag in options.sbatch if flag.startswith("--exclude=")]
    users_list = lists[-1]
    if "/" in users_list:  # sbatch reads it as the name of a file of nodes.
        users_list = ",".join(Path(users_list).read_text().split())
    excluded = ",".join(filter(None, [users_list, *nodes]))
    return options.model_copy(update={"sbatch": (*options.sbatch, f"--exclude={excluded}")})


def plain_environment() -> dict[str, str]:
    """Return the environment without the variables of an enclosing job, or those that filter squeue and scancel."""
    return {
        name: value
        for name, value in os.environ.items()
        if name in _CONNECTION_VARIABLES or not name.startswith(_SLURM_PREFIXES)
    }


def sbatch_command(options: Slurm, folder: Path) -> list[str]:
    """Build the sbatch command. It reads `job_script` from standard input, and names the job after `folder`."""
    elsewhere = _resources_named([*options.sbatch_names, *map(_option_name, options.variables or ())])
    gres = ":".join(str(part) for part in ("gpu", options.gpu_type, options.gpus) if part)
    resources = {
        "gpus": options.gpus and f"--gres={gres}",
        "cpus": f"--cpus-per-task={options.cpus}",
        "memory": options.memory and f"--mem={options.memory}G",
        "time": f"--time={options.time}",
    }
    placement = options.model_dump(include={"partition", "account", "qos", "constraint", "reservation"})
    return [
        "sbatch",
        *(flag for resource, flag in resources.items() if flag and resource not in elsewhere),
        *(f"--{name}={value}" for name, value in placement.items() if value),
        "--requeue",
        *options.sbatch,
        "--nodes=1",
        "--ntasks=1",
        f"--job-name={folder.name}",
        f"--output={str(folder).replace('%', '%%')}/%j_log.out",
        "--open-mode=append",
        f"--signal=USR2@{min(120, 15 * options.time)}",
        "--parsable",
    ]


def job_script(options: Slurm, workspace_root: Path, folder: Path) -> str:
    lines = ["#!/bin/bash"]
    if any("module" in line for line in options.setup):
        lines.append("declare -F module >/dev/null || . /etc/profile")
    lines += ["""trap 'echo "This line of the job failed: $BASH_COMMAND"; exit 1' ERR""", *options.setup, "trap - ERR"]
    if options.gpus:
        # Otherwise a node whose GPU torch cannot use would spend the allocation on its CPU.
        lines.append('case "$EVALCORE_DEVICE" in ""|auto|cpu) export EVALCORE_DEVICE=cuda;; esac')
    else:
        lines.append('[ -n "$SLURM_JOB_GPUS" ] || export EVALCORE_DEVICE=cpu')
    # Write these out, because a cluster may start jobs without the submitter's variables (--export=NONE).
    hub = {name: value for name, value in (options.variables or {}).items() if name.startswith("HF_")}
    lines += [f"export {name}={shlex.quote(value)}" for name, value in hub.items()]
    lines.append(f"export PYTHONPATH={shlex.quote(IMPORT_ROOT)}${{PYTHONPATH:+:$PYTHONPATH}}")
    # Slurm signals job steps but not this script, so the agent runs as a step. Since 22.05 a step must ask for its
    # CPUs.
    srun = "exec srun --export=ALL ${SLURM_CPUS_PER_TASK:+--cpus-per-task=$SLURM_CPUS_PER_TASK}"
    command = module_command(agent.__name__, str(workspace_root), str(folder))
    return "\n".join([*lines, f"{srun} {shlex.join(command)}", ""])
