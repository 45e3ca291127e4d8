"""How a recipe is trained. Each field's docstring is its help text on the Launch page."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from evalcore import registry
from evalcore.spec.base import Real, Spec, Whole
from evalcore.spec.method_info import built_in_method, built_in_methods
from evalcore.tasks.kind import kind_of
from evalcore.tasks.submission import SUBMITTED_TASKS
from evalcore.tasks.task import Task

if TYPE_CHECKING:
    from evalcore.spec.checkpoint import ModelFacts

Mode = Literal["fine_tune", "own_head", "zero_shot", "geometry"]
InitialWeights = Literal["checkpoint", "scratch", "lstm"]
KIND_SETTINGS = ("stride", "head_labels")
"""Those that apply only where a task's kind lists them."""

# The first release put these in a run's identity also at their defaults. No other setting ever joins them.
_ALWAYS = ("learning_rate", "batch_size", "epochs", "max_length", "warmup", "schedule", "weight_decay", "clip")
_ALWAYS_OF_METHODS = ("istar.shrinkage", "istar.reference_points", "aux_lm.weight")
_WITHOUT_TRAINING = (
    "epochs",
    "max_length",
    "stride",
    "max_eval_rows",
    "head_labels",
    "geometry_only",
    "zero_shot",
    "predict_test",
    "precision",
)


class Training(Spec):
    """Beside these fields stands each method in use, by name, with its settings."""

    model_config = ConfigDict(extra="allow")

    learning_rate: Real = Field(2e-5, gt=0, le=1)
    """AdamW's peak learning rate."""
    batch_size: Whole = Field(32, ge=1)
    """Examples in one forward pass."""
    gradient_accumulation: Whole = Field(1, ge=1)
    """Batches in one optimizer step."""
    epochs: Whole = Field(3, ge=0, le=1000)
    """Passes over the training rows. 0 scores the checkpoint's own head, with no training."""
    max_length: Whole | None = Field(None, ge=8)
    """Tokens in one input. Without it, 128; for span tasks 384 and for choice 512; or all that the model takes."""
    warmup: Real = Field(0, ge=0, lt=1)
    """Share of the steps over which the learning rate rises from 0."""
    schedule: Literal["linear", "cosine", "constant"] = "linear"
    """How the learning rate falls after the warm-up: linear, cosine or constant."""
    weight_decay: Real = Field(0, ge=0)
    """AdamW's decay, on everything but biases and normalisation."""
    clip: Real = Field(1, ge=0)
    """Largest gradient norm. 0 turns clipping off."""
    layer_decay: Real = Field(1, gt=0, le=1)
    """Factor on the learning rate for each layer further from the head. 1 turns it off."""
    freeze_encoder: bool = False
    """Train the head only."""
    max_train_rows: Whole | None = Field(None, ge=1)
    """Train on a random subset of this size, the same for every seed."""
    max_eval_rows: Whole | None = Field(None, ge=2)
    """Score a random subset of this size, the same for every seed."""
    holdout: Real = Field(0, ge=0, le=0.5)
    """Share of the training rows set aside for picking the best epoch or the best point of a sweep."""
    pick_epoch: Literal["last", "best"] = "last"
    """Report the last epoch, or the best: on the holdout if there is one, else on the validation split."""
    stride: Whole = Field(128, ge=0)
    """Tokens shared by neighbouring windows of a span task."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """auto trains in mixed precision on a CUDA GPU, and does all else in fp32; fp32 and bf16 force one throughout."""
    keep_weights: bool = False
    """Save the final model, in a folder that stock transformers loads."""
    predict_test: bool = False
    """Also predict GLUE's unlabelled test sets, for a submission to its leaderboard."""
    head_labels: dict[str, str] | None = None
    """With 0 epochs: the task's label for each of the head's, where their names differ."""
    geometry_only: bool = False
    """Measure the model's geometry, with no training and no score."""
    zero_shot: bool = False
    """Score a decoder by its language model alone, with no training. Tasks that have no such rule are left out."""
    from_scratch: bool = False
    """Take the model's architecture and tokenizer, and none of its weights."""
    transfer_layers: Whole | None = Field(None, ge=0)
    """Take the embeddings and this many layers from the checkpoint, and draw the others anew."""
    lstm: bool = False
    """Train a new one-layer LSTM of a decoder's width and vocabulary, in the decoder's place."""

    @classmethod
    def valid_names(cls) -> list[str]:
        return [*cls.model_fields, *registry.METHODS]

    @model_validator(mode="before")
    @classmethod
    def _check_methods(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        checked = {
            name: info.checked(name, data[name])
            for name, info in built_in_methods().items()
            if data.get(name) is not None
        }
        return {name: value for name, value in data.items() if name not in registry.METHODS} | checked

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name in ("from_scratch", "transfer_layers", "lstm"):
            if not self.trains and getattr(self, name) is not Training.model_fields[name].default:
                raise ValueError(f"{name} draws new weights, which need training.")
        self._idle_methods(None)
        return self

    @property
    def methods(self) -> dict[str, dict[str, Any]]:
        return self.model_extra or {}

    @property
    def mode(self) -> Mode:
        if self.geometry_only:
            return "geometry"
        if self.zero_shot:
            return "zero_shot"
        return "fine_tune" if self.epochs else "own_head"

    @property
    def initial_weights(self) -> InitialWeights:
        if self.lstm:
            return "lstm"
        return "scratch" if self.from_scratch else "checkpoint"

    @property
    def trains(self) -> bool:
        return self.mode == "fine_tune"

    @property
    def uses_language_model(self) -> bool:
        return self.zero_shot or any(built_in_methods()[name].needs_language_model for name in self.methods)

    def fits_threshold(self, task: Task) -> bool:
        return self.zero_shot and task.zero_shot == "acceptability"

    def _idle_methods(self, model: "ModelFacts | None") -> set[str]:
        methods = {name: built_in_method(name).create(values) for name, values in self.methods.items()}
        return {name for name, method in methods.items() if not method.applies(self, model)}

    def for_task(self, task: Task, model: "ModelFacts | None" = None) -> "Training":
        """These settings with the task's defaults filled in, and whatever has no effect on the run reset."""
        kind = kind_of(task)
        idle = self._idle_methods(model if self.trains else None) | (set(KIND_SETTINGS) - set(kind.settings))
        values = self.model_dump(exclude=idle)
        values["max_length"] = self.max_length or min(kind.max_length, model.max_length if model else 10**9)
        values["predict_test"] &= task.name in SUBMITTED_TASKS and self.mode != "geometry"
        if self.initial_weights != "checkpoint":
            values |= {"transfer_layers": None, "from_scratch": self.initial_weights == "scratch"}
        if self.mode != "own_head":
            values["head_labels"] = None
        if not self.trains:
            kept = [*_WITHOUT_TRAINING, "max_train_rows"] if self.fits_threshold(task) else _WITHOUT_TRAINING
            values = {name: values[name] for name in kept if name in values} | {"epochs": 0}
        return Training(**values)

    def identity(self) -> dict[str, Any]:
        """What decides the result. A setting at its default is absent, so that a new one moves no stored run."""
        found = {name: getattr(self, name) for name in _ALWAYS}
        found |= self.model_dump(exclude_defaults=True, exclude={"keep_weights"})
        for method, values in self.methods.items():
            changed = built_in_methods()[method].changed(values)
            found[method] = {
                name: value
                for name, value in values.items()
                if name in changed or f"{method}.{name}" in _ALWAYS_OF_METHODS
            }
        return {name: _canonical(value) for name, value in found.items()}


def _canonical(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _canonical(item) for name, item in value.items()}
    return int(value) if isinstance(value, float) and value.is_integer() else value
