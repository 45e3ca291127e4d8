"""What to ask of Slurm."""

import re
from typing import Annotated, Any

from pydantic import Field, field_validator

from evalcore.spec.base import Checked, Whole

SLURM = "slurm:"
"""Starts the `cluster` of a run that goes there. The options follow."""
_Word = Annotated[str, Field(pattern=r"^[\w.,+-]{1,200}$")]


class Slurm(Checked):
    partition: _Word | None = None
    account: _Word | None = None
    gpus: Whole = Field(1, ge=0, le=64)
    """For each job, as are the next three."""
    cpus: Whole = Field(4, ge=1, le=1024)
    memory: Annotated[Whole, Field(ge=1)] | None = None
    """In GB."""
    time: Whole = Field(240, ge=2)
    """In minutes."""
    max_jobs: Whole = Field(8, ge=1, le=1000)
    """How many may be submitted at once."""

    @field_validator("time", mode="before")
    @classmethod
    def _minutes(cls, value: Any) -> Any:
        """As sbatch reads it, to which 4:30 is four and a half minutes."""
        if not isinstance(value, str) or value.strip().isdecimal():
            return value
        if not (found := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)", value.strip())):
            raise ValueError(f"should be minutes, or [DAYS-]HOURS:MINUTES:SECONDS as in 4:00:00, not '{value}'.")
        days, hours, minutes, seconds = (int(part or 0) for part in found.groups())
        return (24 * days + hours) * 60 + minutes + (seconds > 0)

    @property
    def cluster(self) -> str:
        return SLURM + self.model_dump_json()

    @classmethod
    def of_cluster(cls, cluster: str) -> "Slurm":
        return cls.model_validate_json(cluster.removeprefix(SLURM))
