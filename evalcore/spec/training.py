"""How a recipe is trained. Each field's docstring is its help text on the Launch page."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from evalcore.spec.base import Real, Spec, Whole
from evalcore.tasks.submission import SUBMITTED_TASKS
from evalcore.tasks.task import Task


class IStar(Spec):
    weight: Real = 0
    """λ in loss + λ (1 − IsoScore*). Above 0 raises isotropy, below 0 lowers it."""
    shrinkage: Real = Field(0.2, ge=0, lt=1)
    """ζ, the reference covariance's share in IsoScore*."""
    layer: Whole | None = Field(None, ge=1)
    """The one layer to regularise, counted from 1. Without it, all layers after the embeddings, pooled."""
    reference_points: Whole = Field(250_000, ge=2)
    """Token states from which the reference covariance is taken before each epoch."""


class CosReg(Spec):
    weight: Real = 0
    """λ on the mean cosine between the last layer's token states."""


class AuxLM(Spec):
    weight: Real = Field(0.5, ge=0)
    """λ on a decoder's language-model loss over the task's own text. Encoders have no such loss, and ignore it."""


OBJECTIVES: dict[str, type[Spec]] = {"istar": IStar, "cosreg": CosReg, "aux_lm": AuxLM}
DEFAULT_LENGTHS = {"classification": 128, "regression": 128, "span": 384, "choice": 512}

# These always enter a run's identity, so that a change of their defaults cannot pass an old run off as a new one.
_ALWAYS = ("learning_rate", "batch_size", "epochs", "max_length", "warmup", "schedule", "weight_decay", "clip")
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
    istar: IStar | None = None
    cosreg: CosReg | None = None
    aux_lm: AuxLM | None = None

    @property
    def trains(self) -> bool:
        return self.epochs > 0 and not (self.geometry_only or self.zero_shot)

    @property
    def scores_own_head(self) -> bool:
        return self.epochs == 0 and not (self.geometry_only or self.zero_shot)

    def fits_threshold(self, task: Task) -> bool:
        return self.zero_shot and task.zero_shot == "acceptability"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name in ("from_scratch", "transfer_layers", "lstm"):
            if not self.trains and getattr(self, name) is not Training.model_fields[name].default:
                raise ValueError(f"{name} draws new weights, which need training.")
        for name in ("istar", "cosreg"):
            if self.freeze_encoder and (term := getattr(self, name)) and term.weight:
                raise ValueError(f"{name} shapes the encoder's states, so it does nothing with freeze_encoder.")
        return self

    def for_task(self, task: Task, longest: int | None = None) -> "Training":
        """These settings with the task's defaults filled in, and whatever has no effect on the run reset."""
        values = self.model_dump()
        values["max_length"] = self.max_length or min(DEFAULT_LENGTHS[task.kind], longest or 10**9)
        values["predict_test"] &= task.name in SUBMITTED_TASKS and not self.geometry_only
        if self.freeze_encoder:
            values["aux_lm"] = None
        if self.lstm or self.from_scratch:
            values |= {"transfer_layers": None, "from_scratch": not self.lstm}
        if task.kind != "span":
            del values["stride"]
        for name in OBJECTIVES:
            if values[name] and not values[name]["weight"]:
                del values[name]
        if not self.scores_own_head or task.kind != "classification":
            del values["head_labels"]
        if not self.trains:
            kept = _WITHOUT_TRAINING + ("max_train_rows",) * self.fits_threshold(task)
            values = {name: values[name] for name in kept if name in values} | {"epochs": 0}
        return Training(**values)

    def identity(self) -> dict[str, Any]:
        """What decides the result. An option left switched off is absent, so that a new one moves no stored run."""
        every = self.model_dump()
        switched_on = self.model_dump(exclude_defaults=True, exclude={"keep_weights"})
        return {name: _canonical(every[name]) for name in (*_ALWAYS, *switched_on)}


def _canonical(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _canonical(item) for name, item in value.items() if item is not None}
    return int(value) if isinstance(value, float) and value.is_integer() else value
