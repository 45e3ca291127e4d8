"""Where runs go, and what to ask of Slurm."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from evalcore.config.base import Integer, PublicSpec
from evalcore.errors import EvalcoreError, Message, SpecError

SLURM = "slurm:"
"""The prefix of a job's `cluster` if it goes to Slurm. The options follow, as JSON."""
_Word = Annotated[str, Field(pattern=r"^[\w.,+-]{1,200}$")]
_SET_BY_EVALCORE = "job-name output error open-mode signal nodes ntasks ntasks-per-node array wrap wait test-only quiet"


class Slurm(PublicSpec):
    """What to ask of Slurm for each job."""

    partition: _Word | None = None
    account: _Word | None = None
    qos: _Word | None = None
    constraint: Annotated[str, Field(pattern=r"^[^\s]{1,500}$")] | None = None
    reservation: _Word | None = None
    gpus: Integer = Field(1, ge=0, le=64)
    """GPUs for each job."""
    gpu_type: _Word | None = None
    """A type of GPU, as the cluster's GRES names it."""
    cpus: Integer = Field(4, ge=1, le=1024)
    """CPUs for each job."""
    memory: Annotated[Integer, Field(ge=1)] | None = None
    """Memory for each job, in GB."""
    time: Integer = Field(240, ge=2)
    """Time limit for each job, in minutes."""
    max_jobs: Integer = Field(8, ge=1, le=1000)
    """How many jobs may be submitted at once."""
    setup: tuple[str, ...] = ()
    """Shell lines that each job runs first, such as `module load cuda`."""
    sbatch: tuple[str, ...] = ()
    """Any other options of sbatch, such as `--exclude=node07`."""
    variables: dict[str, str] | None = None
    """The SBATCH_* and hub variables at the launch. None until the launch has checked these options."""

    @field_validator("time", mode="before")
    @classmethod
    def _minutes(cls, value: Any) -> Any:
        """Parse a time limit. MM:SS is refused, because sbatch reads 4:30 as four and a half minutes."""
        if not isinstance(value, str) or value.strip().isdecimal():
            return value
        found = re.fullmatch(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)", value.strip())
        if not found:
            raise ValueError(f"should be minutes, or [DAYS-]HOURS:MINUTES:SECONDS as in 4:00:00, not '{value}'.")
        days, hours, minutes, seconds = (int(part or 0) for part in found.groups())
        return (24 * days + hours) * 60 + minutes + (seconds > 0)

    @field_validator("setup", mode="before")
    @classmethod
    def _lines(cls, value: Any) -> Any:
        return value.splitlines() if isinstance(value, str) else value

    @field_validator("sbatch", mode="before")
    @classmethod
    def _long_options(cls, value: Any) -> Any:
        """Split text into options as a shell would. It may be pasted from a job script."""
        flags = shlex.split(value.replace("#SBATCH", ""), comments=True) if isinstance(value, str) else value
        for flag in flags:
            found = re.fullmatch(r"--([a-z][a-z-]*)(=.*)?", str(flag))
            if not found:
                raise ValueError(f"write each option as --name or --name=value, not '{flag}'.")
            if found[1] in _SET_BY_EVALCORE.split():
                raise ValueError(f"evalcore sets --{found[1]} itself, to follow its jobs. Leave it out.")
        return flags

    @model_validator(mode="after")
    def _type_needs_gpus(self) -> Self:
        if self.gpu_type and not self.gpus:
            raise SpecError(Message("{gpu_type}: it needs at least one GPU for each job."))
        return self

    @property
    def sbatch_names(self) -> list[str]:
        return [flag.removeprefix("--").partition("=")[0] for flag in self.sbatch]

    @property
    def cluster(self) -> str:
        return SLURM + self.model_dump_json()

    @classmethod
    def of_cluster(cls, cluster: str) -> "Slurm":
        return cls.model_validate_json(cluster.removeprefix(SLURM))


@dataclass(frozen=True)
class Cluster:
    """A Ray cluster's address, or options for Slurm. With neither, runs stay on this machine."""

    ray: str = ""
    slurm: Slurm | None = None

    def __post_init__(self) -> None:
        if self.ray and self.slurm:
            raise EvalcoreError("Runs go to Ray or to Slurm, not to both.")

    @classmethod
    def of(cls, ray: str, slurm: Mapping[str, Any] | None) -> "Cluster":
        return cls(ray, None if slurm is None else Slurm(**slurm))


THIS_MACHINE = Cluster()
