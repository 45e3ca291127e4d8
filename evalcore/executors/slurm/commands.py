"""Call sbatch, squeue, scontrol and scancel."""

import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from evalcore.config.cluster import Slurm
from evalcore.errors import EvalcoreError, one_line
from evalcore.executors.slurm.batch import Batch
from evalcore.executors.slurm.submission import job_script, plain_environment, sbatch_command, with_launch_variables
from evalcore.store.workspace import Workspace

_FINAL_STATES = {
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
}
"""A job in any other state may still run. That includes states that a later Slurm adds."""

# Slurm's commands exit with 1 for every error, so only their text tells errors apart.
_NO_ANSWER = re.compile("does not answer|Unable to contact|Socket timed out|Zero Bytes|standby mode|Rate limit")
_BUSY = re.compile("temporarily|queue full|nodes are busy|Required node not available|MaxJobCount|Submit")
_LASTING_REASON = re.compile(
    r"Partition(TimeLimit|Config)|(QOS|Account)NotAllowed|DependencyNeverSatisfied"
    r"|(QOS|Assoc)Max\w*Per(Job|Node)(Limit)?|QOSMin\w*"
)
"""PartitionNodeLimit is not among them, because Slurm also gives it while a partition's nodes are drained."""
_OWN_JOB_LIMIT = re.compile("QOSMaxSubmitJobPerUserLimit|AssocMaxSubmitJobLimit")


@dataclass(frozen=True)
class SlurmJob:
    id: str
    state: str
    reason: str
    partitions: str = ""

    @property
    def has_ended(self) -> bool:
        return self.state in _FINAL_STATES

    @property
    def can_never_start(self) -> bool:
        """Detect a job that is over a limit. By default Slurm accepts such a job, and lets it wait for ever.

        A job with several partitions is never counted, because its reason may apply to only one of them.
        """
        return self.state == "PENDING" and "," not in self.partitions and bool(_LASTING_REASON.fullmatch(self.reason))


def _run(options: Slurm, command: list[str], script: str = "") -> str:
    variables = (options.variables or {}) if command[0] == "sbatch" else {}
    try:
        done = subprocess.run(
            command,
            input=script,
            env=plain_environment() | variables,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=60,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise EvalcoreError(f"Slurm does not answer: {one_line(error)}") from error
    if done.returncode:
        raise EvalcoreError(f"Slurm refuses it: {' '.join(done.stderr.split())}")
    return done.stdout


def _sbatch(workspace: Workspace, options: Slurm, folder: Path, *more: str) -> str:
    return _run(options, [*sbatch_command(options, folder), *more], job_script(options, workspace.root, folder))


def _is_busy(options: Slurm, refusal: EvalcoreError) -> bool:
    if _OWN_JOB_LIMIT.search(str(refusal)):  # If the user has no job at all, the limit is 0 and waiting will not help.
        try:
            return bool(list_jobs(options))
        except EvalcoreError:
            return True
    return bool(_BUSY.search(str(refusal)))


def may_pass_later(options: Slurm, refusal: EvalcoreError) -> bool:
    return bool(_NO_ANSWER.search(str(refusal))) or _is_busy(options, refusal)


def checked_options(workspace: Workspace, options: Slurm) -> Slurm:
    """Refuse options that Slurm would refuse, before anything is queued.

    A stored study's options were already checked.
    """
    if not shutil.which("sbatch"):
        raise EvalcoreError("This machine has no sbatch. Launch from one of the cluster's login nodes.")
    if options.variables is None:
        options = with_launch_variables(options)
        try:
            _sbatch(workspace, options, workspace.slurm / "evalcore-check", "--test-only")
        except EvalcoreError as refusal:
            if not _is_busy(options, refusal):
                raise
    return options


def submit(workspace: Workspace, batch: Batch, options: Slurm) -> str:
    """Submit a batch. Return the job's id, or '' if a site's wrapper of sbatch does not print it."""
    printed = re.search(r"^(\d+)(;.*)?$", _sbatch(workspace, options, batch.folder), re.MULTILINE)
    return printed[1] if printed else ""


def _clusters(options: Slurm) -> list[str]:
    """Return the option that points Slurm's other commands at the cluster that sbatch chose."""
    variables = options.variables or {}
    named = [f"--clusters={variables[name]}" for name in ("SLURM_CLUSTERS", "SBATCH_CLUSTERS") if name in variables]
    return [*named, *(flag for flag in options.sbatch if flag.startswith("--clusters="))][-1:]


def list_jobs(options: Slurm) -> dict[str, SlurmJob]:
    """Return the user's jobs by name, including those that have just ended."""
    squeue = ["squeue", *_clusters(options), "--me", "--all", "--noheader", "--states=all", "--format=%i|%T|%r|%P|%j"]
    rows = [line.split("|", 4) for line in _run(options, squeue).splitlines() if line.count("|") > 3]
    return {name: SlurmJob(*fields) for *fields, name in rows if fields[1] != "REVOKED"}


def is_forgotten(options: Slurm, job_id: str) -> bool:
    """Ask the controller whether it has forgotten a job, as it does some minutes after the job ends.

    A job missing from squeue proves nothing, because some sites answer squeue from a cache.
    """
    if not job_id or "," in "".join(_clusters(options)):  # scontrol needs an id, and can ask only one cluster.
        return True
    try:
        _run(options, ["scontrol", *_clusters(options), "show", "job", job_id])
    except EvalcoreError as error:
        return "Invalid job id" in str(error)
    return False


def cancel(batch: Batch, options: Slurm) -> None:
    _run(options, ["scancel", *_clusters(options), f"--name={batch.name}"])
