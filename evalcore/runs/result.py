"""What is stored about a finished run."""

import builtins
from collections.abc import Container
from typing import Any, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SerializeAsAny,
    SerializerFunctionWrapHandler,
    ValidationInfo,
    field_validator,
    model_serializer,
    model_validator,
)

from evalcore.config.recipe_types import Prompted
from evalcore.config.run_details import (
    FineTuneDetails,
    ImportedScoresDetails,
    PromptDetails,
    RunDetails,
    TransformerDetails,
)
from evalcore.config.run_type import RunType, run_type_tagged, run_types

_MIN_CORRELATION = 10
"""In points. On many rows, even a nearly constant run can be clearly above 0."""
_MIN_STANDARD_ERRORS = 3
_Details = TypeVar("_Details", bound=RunDetails)


class SplitResult(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", serialize_by_alias=True)

    metrics: dict[str, float]
    is_trivial: bool = Field(alias="collapsed")
    """Whether the predictions are constant, or score no better than always giving the most common answer."""
    rows: int
    fingerprint: str
    """A hash of the rows that were scored. Two runs are comparable only if it is the same."""
    subset: str = ""
    """How these rows differ from the official split, if they do."""
    answers_without_label: int = 0
    """How many imported answers name no class. They count as wrong."""

    @property
    def collapsed(self) -> bool:
        """Return whether the predictions say nothing about the labels.

        On skewed classes a useful model can be less accurate than the most common answer, so a clear correlation with
        the labels overrules that.
        """
        correlation = self.metrics.get("matthews", self.metrics.get("spearman", 0)) if self.rows else 0
        is_clear = correlation >= _MIN_CORRELATION and correlation / 100 * self.rows**0.5 >= _MIN_STANDARD_ERRORS
        return correlation < 0 or (self.is_trivial and not is_clear)


class Cost(BaseModel):
    model_config = ConfigDict(extra="forbid")

    parameters: int
    size: int
    """The size of the saved weights, in bytes."""
    training_seconds: float | None
    examples_per_second: float
    latency: float | None = None
    """The seconds from one text to its prediction, with no batch."""
    device: str
    """Times are comparable only on the same device."""
    is_timed_alone: bool = False
    """Whether no other run was working on that device while the two speeds were timed."""
    is_trained_alone: bool = False
    """The same, for the training."""


class EarlierDevice(BaseModel):
    """A kind of device that a job trained on before it resumed on another."""

    model_config = ConfigDict(extra="forbid")

    hardware: str
    device: str
    precision: str
    until_step: int


class Provenance(BaseModel):
    """How a result came about. A field is stored only if it was recorded, so older results lack the newer ones."""

    model_config = ConfigDict(extra="forbid")

    versions: dict[str, str] = {}
    """By library."""
    commit: str = ""
    code: str = ""
    """A digest of the source that trains and scores."""
    device: str = ""
    hardware: str = ""
    threads: int = 0
    precision: str = ""
    scoring_precision: str = ""
    precision_fallback: str = ""
    """Why the run trained in fp32, where `precision: auto` would have taken half precision."""
    checkpointed_after_oom: bool = False
    """Whether it took gradient checkpointing because it had run out of memory."""
    earlier_devices: list[EarlierDevice] = []
    model: str = ""
    revision: str = ""
    data: str = ""
    fingerprint: str = ""
    """The fingerprint of the task's rows."""
    rows: dict[str, int] = {}
    """The number of rows used, by split."""
    max_length: int | None = None
    truncated: dict[str, float] = {}
    """The share of rows that were cut to `max_length`, by split."""
    path: str = ""
    """The execution path, such as `packed+graphed`."""
    attention: str = ""
    fallback: str = ""
    """Why the run left the path that it was asked for or began on."""
    threshold: float | None = None
    """The probability above which a label or the positive class applies, if it was picked on the holdout."""
    misses_precision: bool = False
    """Whether no threshold reached the wanted precision on the holdout."""
    prefix: str | None = None

    @model_serializer(mode="wrap")
    def _recorded_fields(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {name: value for name, value in serialize(self).items() if name in self.model_fields_set}


_TYPES_BY_FLAG = {
    "scores_only": "imported scores",
    "imported": "imported predictions",
    "linear": "linear",
    "probed": "probe",
    "prompted": "prompt",
    "zero_shot": "zero-shot",
    "trained": "fine-tuned",
}
"""Until workspace format 6, a result had these flags in place of its type. The first that is set decides."""


def _from_flat_result(stored: dict[str, Any]) -> dict[str, Any]:
    """Convert a result from before each type had its details. Those lay in the result itself, or in its provenance."""
    tag = RunResult._known_type(stored.get("type") or _tag_from_flags(stored))
    provenance = stored["provenance"]
    own_fields = run_type_tagged(tag).details.model_fields
    return _only(stored, RunResult.model_fields) | {
        "type": tag,
        "provenance": _only(provenance, Provenance.model_fields),
        "details": _only(provenance | stored, own_fields),
    }


def _tag_from_flags(stored: dict[str, Any]) -> str:
    tag = next((tag for flag, tag in _TYPES_BY_FLAG.items() if stored.get(flag)), "own head")
    if not stored.get("splits"):
        return {"own head": "geometry", "zero-shot": "zero-shot geometry"}.get(tag, tag)
    return tag


def _only(values: dict[str, Any], names: Container[str]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name in names}


class RunResult(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    type: str
    """The `tag` of its type of run."""
    splits: dict[str, SplitResult]
    """Those of imported scores have no rows and no fingerprint."""
    shots: int | None = None
    train_subset: str = ""
    has_weights: bool = False
    cost: Cost | None = None
    seconds: float = 0
    details: SerializeAsAny[RunDetails]
    """What only its type of run records. `RunType.details` names the class."""
    provenance: Provenance

    @model_validator(mode="before")
    @classmethod
    def _from_earlier_formats(cls, fields: Any) -> Any:
        is_flat = isinstance(fields, dict) and "details" not in fields and ("trained" in fields or "epoch" in fields)
        return _from_flat_result(fields) if is_flat else fields

    @field_validator("type")
    @classmethod
    def _known_type(cls, tag: str) -> str:
        if tag not in {run_type.tag for run_type in run_types()}:
            raise ValueError(f"there is no type of run '{tag}'.")
        return tag

    @field_validator("details", mode="before")
    @classmethod
    def _details_of_its_type(cls, details: Any, info: ValidationInfo) -> Any:
        if "type" not in info.data:  # That has an error of its own.
            return details
        return run_type_tagged(info.data["type"]).details.model_validate(details)

    def details_as(self, details_class: builtins.type[_Details]) -> _Details:
        """Return the details, for code that knows the type of run."""
        assert isinstance(self.details, details_class)
        return self.details

    @property
    def epoch_picked_on(self) -> str | None:
        """Return the split on which the reported epoch was the best, if one was picked."""
        if isinstance(self.details, FineTuneDetails | ImportedScoresDetails):
            return self.details.epoch_picked_on
        return None

    @property
    def micro_batch(self) -> int | None:
        return self.details.micro_batch if isinstance(self.details, FineTuneDetails) else None

    @property
    def has_geometry(self) -> bool:
        if self.type == Prompted().tag:  # Only if it was asked for.
            return bool(self.details_as(PromptDetails).geometry)
        return self.run_type.uses_transformer

    @property
    def has_outdated_geometry(self) -> bool:
        return self.has_geometry and not self.details_as(TransformerDetails).has_states

    @property
    def ran_out_of_memory(self) -> bool:
        return bool(self.micro_batch) or self.provenance.checkpointed_after_oom

    @property
    def is_seeded(self) -> bool:
        """Return whether another seed would give another result."""
        return self.run_type.is_fine_tuned or self.run_type.is_imported or bool(self.shots)

    @property
    def run_type(self) -> RunType:
        return run_type_tagged(self.type)
