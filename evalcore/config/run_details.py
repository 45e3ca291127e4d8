"""What each type of run records beside its scores. What all types record is in `runs/result.py`."""

from pydantic import BaseModel, ConfigDict


class RunDetails(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class TransformerDetails(RunDetails):
    geometry: dict[str, dict[str, float | None]] = {}
    """The last layer's measures in the model that was scored, for `all` tokens and for the `pooled` one."""
    has_states: bool = False
    """Whether it kept a sample of its states. If not, an earlier evalcore measured it, and its geometry is outdated."""


class FineTuneDetails(TransformerDetails):
    epoch: int = 0
    """The epoch whose scores are reported."""
    epoch_picked_on: str | None = None
    """The split on which that epoch was the best. None if it is simply the last."""
    objectives: dict[str, float] = {}
    """The `weight` of each method that has one."""
    reference_points: int | None = None
    """How many token states I-STAR's last reference covariance had."""
    trained_parameters: int | None = None
    micro_batch: int | None = None
    """The examples in one forward pass, if the run ran out of memory and had to split its batches."""


class PromptDetails(TransformerDetails):
    label_tokens: dict[str, int] = {}
    """The number of tokens in each label."""
    uses_chat_template: bool = False
    chat_date: str = ""
    """The date that a chat template was given as today's. Thinking was then turned off too."""
    calibrated: bool = False
    """Whether each label's score on an empty text was subtracted."""


class ProbeDetails(TransformerDetails):
    pooling: str | None = None


class LinearDetails(RunDetails):
    is_one_vs_rest: bool = False
    """Whether it fitted one class at a time."""


class ImportDetails(RunDetails):
    files: list[str] = []
    """The files that the run was read from."""
    reader_version: int = 0


class ImportedScoresDetails(ImportDetails):
    seed_is_known: bool = False
    epoch_picked_on: str | None = None
    """The split on which the scores' epoch was the best, if the file says so."""
