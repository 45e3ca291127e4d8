"""How a recipe is trained. Each field's docstring is its help text on the Launch page."""

import math
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, ConfigDict, Field, TypeAdapter, model_validator

from evalcore import registry
from evalcore.config.base import Integer, Number, Spec, TextWithSpaces
from evalcore.config.method_info import built_in_method, built_in_methods
from evalcore.config.setting_groups import Probe, Prompt, WantedPrecision
from evalcore.data.catalogue import CATALOGUE
from evalcore.data.kind import kind_of
from evalcore.data.readers.frames import is_table, write_frames_to_files
from evalcore.data.submission import SUBMITTED_TASKS
from evalcore.data.task import Task
from evalcore.errors import Message, SpecError, field_path
from evalcore.system import device_cache

if TYPE_CHECKING:
    from evalcore.config.model_facts import ModelFacts

RUN_PREFIX = "run:"
"""In a setting of a user's method, this names another recipe. The method gets the folder of its trained weights."""
FEW_SHOT_STEPS = 200
_PROMPT_LENGTH = 4096


def _class_weights(value: Any) -> Any:
    if value is None or value == "balanced":
        return value
    if not isinstance(value, Mapping) or not value:
        raise ValueError("should be balanced, or weights by class as in {rare: 5}.")
    return TypeAdapter(dict[str, Annotated[Number, Field(gt=0, allow_inf_nan=False)]]).validate_python(
        {str(label): weight for label, weight in value.items()}
    )


def _as_file(value: Any) -> Any:
    if is_table(value):
        return write_frames_to_files({"train": value}, device_cache.cache_folder() / "frames")["train"]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


TrainingFile = Annotated[Annotated[str, Field(min_length=1)] | None, BeforeValidator(_as_file)]
TRAINING_FILES = ("train", "extra_train")
CHOOSE_THE_INPUTS = ("tokenizer", "start_from", "share_start", *TRAINING_FILES)
"""The planner turns these into a run's model, parent and rows, so its own settings lack them."""
ClassWeights = Annotated[Any, BeforeValidator(_class_weights)]
InitialWeights = Literal["checkpoint", "scratch", "lstm"]
KIND_SETTINGS = ("stride", "head_labels", "label_smoothing", "class_weights")
"""The settings that apply only to the kinds of task that list them."""

# The first release put these in a run's id even at their defaults. Adding to them would change stored ids.
_ALWAYS = ("learning_rate", "batch_size", "epochs", "max_length", "warmup", "schedule", "weight_decay", "clip")
_ALWAYS_OF_METHODS = ("istar.shrinkage", "istar.reference_points", "aux_lm.weight")
_WITHOUT_TRAINING = (
    "epochs",
    "max_length",
    "stride",
    "max_eval_rows",
    "head_labels",
    "prefix",
    "geometry_only",
    "zero_shot",
    "predict_test",
    "precision",
)
SCORING_SETTINGS = ("max_length", "max_eval_rows", "predict_test", "precision", "tokenizer")
PROMPT_SETTINGS = ("prompt", "shots", *TRAINING_FILES, *SCORING_SETTINGS)
LINEAR_SETTINGS = (
    *TRAINING_FILES,
    "max_train_rows",
    "max_eval_rows",
    "shots",
    "holdout",
    "class_weights",
    "pick_threshold",
    "predict_test",
    "keep_weights",
)
PROBE_SETTINGS = ("probe", "prefix", "max_length", "tokenizer", *LINEAR_SETTINGS)


def _threshold_goal(value: Any) -> Any:
    if isinstance(value, Mapping | WantedPrecision):
        return WantedPrecision.model_validate(value)
    return TypeAdapter(bool).validate_python(value)


def _true_for_defaults(value: Any) -> Any:
    return {"true": {}, "false": None}.get(str(value).lower(), value)


def _template_alone(value: Any) -> Any:
    return {"template": value} if isinstance(value, str) else value


def may_be_a_method(name: Any, value: Any) -> bool:
    return isinstance(name, str) and "." not in name and name != "model" and isinstance(value, Mapping | None)


class Training(Spec):
    """The settings as a user writes them, for any type of run. `run_settings.py` has them once they are parsed.

    Each method in use is an extra field, which holds that method's settings. Those of a user's method are not
    validated here. A launch does that, once it has read the method's code.
    """

    model_config = ConfigDict(extra="allow")

    learning_rate: Number = Field(2e-5, gt=0, le=1)
    """AdamW's peak learning rate."""
    batch_size: Integer = Field(32, ge=1)
    """Examples in one forward pass."""
    gradient_accumulation: Integer = Field(1, ge=1)
    """Batches in one optimizer step."""
    epochs: Integer = Field(3, ge=0, le=1000)
    """Passes over the training rows. With shots, the default makes 200 steps. 0 scores the checkpoint's own head."""
    max_length: Integer | None = Field(None, ge=8)
    """Tokens in one input. Defaults to 128 (span 384, choice 512), or more if your own texts need it."""
    warmup: Number = Field(0, ge=0, lt=1)
    """Share of the steps over which the learning rate rises from 0."""
    schedule: Literal["linear", "cosine", "constant"] = "linear"
    """How the learning rate falls after the warm-up: linear, cosine or constant."""
    weight_decay: Number = Field(0, ge=0)
    """AdamW's decay, on everything but biases and normalisation."""
    adam_beta1: Number = Field(0.9, ge=0, lt=1)
    """AdamW's decay rate for the mean of the gradient."""
    adam_beta2: Number = Field(0.999, ge=0, lt=1)
    """AdamW's decay rate for the mean of the squared gradient."""
    adam_epsilon: Number = Field(1e-8, gt=0)
    """The term that AdamW adds to its denominator."""
    dropout: Number | None = Field(None, ge=0, lt=1)
    """Every dropout rate of the model and its head. Defaults to the checkpoint's."""
    label_smoothing: Number = Field(0, ge=0, lt=1)
    """Share of the target that is spread over all classes or options."""
    class_weights: ClassWeights = None
    """balanced, for weights inverse to how often each class occurs; or weights by class, as in {rare: 5}."""
    clip: Number = Field(1, ge=0)
    """Largest gradient norm. 0 turns clipping off."""
    layer_decay: Number = Field(1, gt=0, le=1)
    """Factor on the learning rate for each layer further from the head. 1 turns it off."""
    freeze_encoder: bool = False
    """Train the head only."""
    pooling: Literal["head", "mean", "first", "last"] | None = None
    """What an encoder's head reads. Defaults to head, or on your own data to a sentence-transformers model's own."""
    prefix: TextWithSpaces | None = None
    """Text to put before each text, as "query: " for E5. Defaults to a sentence-transformers model's own prompt."""
    train: TrainingFile = None
    """A file of training rows, in place of the task's. The scored rows stay the task's."""
    extra_train: TrainingFile = None
    """A file of more training rows, on top of the others."""
    max_train_rows: Integer | None = Field(None, ge=1)
    """Train on a random subset of this size, the same for every seed."""
    max_eval_rows: Integer | None = Field(None, ge=2)
    """Score a random subset of this size, the same for every seed."""
    shots: Integer | None = Field(None, ge=0)
    """Train on this many rows of each class, or show them in a prompt. Each seed draws its own, for all recipes."""
    holdout: Number = Field(0, ge=0, le=0.5)
    """Share of the training rows set aside for picking the best epoch or the best point of a sweep."""
    pick_epoch: Literal["last", "best"] = "last"
    """Report the last epoch, or the best: on the holdout if there is one, else on the validation split."""
    pick_threshold: Annotated[bool | WantedPrecision, BeforeValidator(_threshold_goal)] = False
    """For two classes or several labels: pick the threshold on the holdout. true, or as in {precision: 0.9}."""
    stride: Integer = Field(128, ge=0)
    """Tokens shared by neighbouring windows of a span task."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """auto trains in mixed precision on a CUDA GPU, and does all else in fp32. fp32 and bf16 force one throughout."""
    gradient_checkpointing: bool = False
    """Compute each layer again in the backward pass: the same gradients in far less memory, and a third more time."""
    quantize: Literal["4bit"] | None = None
    """With LoRA: 4bit holds the frozen linear layers in 4 bits, as QLoRA does. It needs bitsandbytes."""
    keep_weights: bool = False
    """Save the final model in a folder that stock transformers loads, or with LoRA its adapter and head for peft."""
    predict_test: bool = False
    """Also predict GLUE's unlabelled test sets, for a submission to its leaderboard."""
    tokenizer: str | None = None
    """A hub id or a folder, for a model that was saved without its tokenizer."""
    head_labels: dict[str, str] | None = None
    """With 0 epochs: the task's label for each of the head's, where their names differ."""
    geometry_only: bool = False
    """Measure the model's geometry, with no training and no score."""
    probe: Annotated[Probe | None, BeforeValidator(_true_for_defaults)] = None
    """Fit a linear model to frozen states instead of fine-tuning. true, or as in {layer: -1, pooling: mean}."""
    prompt: Annotated[Prompt | None, BeforeValidator(_template_alone)] = None
    """Ask a decoder instead of training it: a template with {text}, or {template: ..., labels: {class: word}}."""
    zero_shot: bool = False
    """Ask a decoder with the GPT-1 paper's prompts. Tasks for which it has none are left out."""
    from_scratch: bool = False
    """Take the model's architecture and tokenizer, and none of its weights."""
    transfer_layers: Integer | None = Field(None, ge=0)
    """Keep the embeddings and this many layers of the checkpoint, and initialise the other layers at random."""
    lstm: bool = False
    """Replace a decoder by a new one-layer LSTM of the same width and vocabulary."""
    start_from: str | None = None
    """Start from weights that this study trains first: a task such as mnli, a recipe, or `RECIPE on TASK`."""
    share_start: bool = False
    """Start every seed from one parent run, instead of one each. A verdict is then about that checkpoint alone."""

    @classmethod
    def valid_names(cls) -> list[str]:
        return [*cls.model_fields, *registry.METHODS]

    @classmethod
    def takes(cls, name: Any, value: Any) -> bool:
        return name in cls.valid_names() or may_be_a_method(name, value)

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
        unset = {name for name, value in data.items() if value is None and name not in cls.model_fields}
        return {name: value for name, value in data.items() if name not in {*registry.METHODS, *unset}} | checked

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        ways = [name for name in ("probe", "prompt", "zero_shot", "geometry_only") if getattr(self, name)]
        if len(ways) > 1 and (self.probe or self.prompt):
            raise SpecError(Message("{} and {} cannot both be set.", *map(field_path, ways[:2])))
        if self.shots and self.max_train_rows:
            raise SpecError(Message("{shots} and {max_train_rows} both choose the training rows. Set one."))
        if len(self.run_references) + bool(self.start_from) > 1:
            raise SpecError(Message("a run can wait for only one other, through {start_from} or a method's setting."))
        for name in ("from_scratch", "transfer_layers", "lstm"):
            if not self.trains and getattr(self, name) is not Training.model_fields[name].default:
                raise ValueError(f"{name} draws new weights, which need training.")
        if self.prompt and not self.shots and (self.train or self.extra_train):
            raise SpecError(Message("a {prompt} reads training rows only for its {shots}, and it has none."))
        if self.start_from and not self.trains:
            raise SpecError(Message("{start_from} is for a run that trains."))
        if self.quantize and self.trains and any(self.new_weights):
            raise SpecError(Message("{quantize} is for a checkpoint's own weights, and this recipe draws new ones."))
        self._idle_methods(None)
        return self

    @property
    def methods(self) -> dict[str, dict[str, Any]]:
        return self.model_extra or {}

    @property
    def run_references(self) -> dict[tuple[str, str], str]:
        """Return the recipes that the settings of methods name, by method and setting."""
        return {
            (method, name): value.removeprefix(RUN_PREFIX).strip()
            for method, values in self.methods.items()
            for name, value in values.items()
            if isinstance(value, str) and value.startswith(RUN_PREFIX)
        }

    @property
    def _built_in(self) -> dict[str, dict[str, Any]]:
        return {name: values for name, values in self.methods.items() if name in registry.METHODS}

    @property
    def _has_flag_of_a_type(self) -> bool:
        return bool(self.geometry_only or self.zero_shot or self.probe or self.prompt)

    @property
    def initial_weights(self) -> InitialWeights:
        if self.lstm:
            return "lstm"
        return "scratch" if self.from_scratch else "checkpoint"

    @property
    def new_weights(self) -> tuple[bool, bool, bool]:
        """Return which of the settings that discard pretrained weights are in use."""
        return self.from_scratch, self.lstm, self.transfer_layers is not None

    @property
    def trains(self) -> bool:
        return bool(self.epochs) and not self._has_flag_of_a_type

    @property
    def measures_geometry(self) -> bool:
        """Return whether a transformer's geometry is measured. A prompt has to ask for it."""
        return self.prompt is None or self.prompt.geometry

    def fits_threshold(self, task: Task) -> bool:
        return self.zero_shot and task.zero_shot == "acceptability"

    @property
    def wanted_precision(self) -> float | None:
        return self.pick_threshold.precision if isinstance(self.pick_threshold, WantedPrecision) else None

    def _idle_methods(self, model: "ModelFacts | None") -> set[str]:
        methods = {name: built_in_method(name).create(values) for name, values in self._built_in.items()}
        return {name for name, method in methods.items() if not method.applies(self, model)}

    def _pooling(self, task: Task, model: "ModelFacts | None") -> str | None:
        """Return the pooling to use, or None for the stock head. Built-in tasks default to that, as their papers do."""
        if self.pooling or not model or not model.pooling or task.name in CATALOGUE:
            return None if self.pooling == "head" else self.pooling
        if model.causal and model.pooling == "last":
            return None
        if model.causal or model.pooling not in ("mean", "first", "last"):
            raise SpecError(
                Message(
                    "its own pooling is {}, which evalcore cannot follow. Say what its head is to "
                    "read, with `{pooling}: head`{}.",
                    model.pooling,
                    "" if model.causal else ", mean, first or last",
                )
            )
        return model.pooling

    def _probe(self, model: "ModelFacts | None") -> Probe | None:
        """Return the probe, with the model's defaults filled in."""
        if not (self.probe and model):
            return self.probe
        pooling = self.probe.pooling or model.pooling or "mean"
        if pooling not in ("mean", "first", "last"):
            raise SpecError(Message("its own pooling is {}. Give {probe} a pooling: mean, first or last.", pooling))
        pairs = self.probe.pairs or ("apart" if model.pooling else "together")
        is_its_own_vector = pooling == model.pooling and self.probe.layer in (-1, model.layers)
        if self.probe.modules and not is_its_own_vector:
            raise SpecError(
                Message("{probe}: `modules` follow a sentence-transformers model's last layer and pooling.")
            )
        modules = model.has_sentence_modules and is_its_own_vector and self.probe.modules is not False
        return Probe(layer=self.probe.layer, pooling=pooling, pairs=pairs, modules=modules or None)

    def _prefix(self, task: Task, model: "ModelFacts | None") -> str | None:
        """A model's own prefix applies wherever its own pooling or its own head does."""
        if kind_of(task).has_windows or self.zero_shot:
            return None
        if self.prefix is not None or model is None:
            return self.prefix or None
        is_read_its_way = task.name not in CATALOGUE if self.trains else not self.geometry_only
        return (model.prefix if is_read_its_way else None) or None

    def _few_shot_epochs(self, task: Task) -> int:
        """Return the default epochs with `shots`. Three passes over a few rows would be too few steps to learn."""
        rows = (self.shots or 1) * (len(task.labels) if kind_of(task).draws_by_class else 1)
        steps = math.ceil(rows / (self.batch_size * self.gradient_accumulation))
        return max(math.ceil(FEW_SHOT_STEPS / steps), self.epochs)

    @property
    def may_take_half_precision(self) -> bool:
        """Return whether it computes in half precision on some device. Under `auto`, only training does."""
        return self.precision == "bf16" or (self.precision == "auto" and self.trains)

    def for_task(self, task: Task, model: "ModelFacts | None" = None) -> "Training":
        """Return these settings with the task's defaults filled in, and with those that have no effect reset."""
        kind = kind_of(task)
        idle = self._idle_methods(model if self.trains else None) | (set(KIND_SETTINGS) - set(kind.settings))
        values = self.model_dump(exclude={*idle, *CHOOSE_THE_INPUTS})
        usual_length = _PROMPT_LENGTH if self.prompt else task.max_length or kind.max_length
        values["max_length"] = self.max_length or min(usual_length, model.max_length if model else 10**9)
        if self.probe and model and model.sentence_length and not self.max_length:
            values["max_length"] = min(values["max_length"], model.sentence_length)
        values["probe"] = self._probe(model)
        values["prefix"] = self._prefix(task, model)
        values["shots"] = self.shots or None
        if self.shots == 0 and (self.trains or self.probe):
            raise SpecError(Message("{shots}: 0 leaves nothing to train on. It is for a {prompt}."))
        if self.quantize and not (self.trains and "lora" in self.methods):
            raise SpecError(Message("{quantize} is for a recipe that trains with {lora}."))
        if self.shots and "epochs" not in self.model_fields_set:
            values["epochs"] = self._few_shot_epochs(task)
        if not kind.has_threshold:
            values.pop("pick_threshold", None)
        elif self.wanted_precision and (task.positive is None or not kind.has_one_class):
            raise SpecError(
                Message("{pick_threshold}: a precision needs two classes, of which one is named as {positive}.")
            )
        values["predict_test"] &= task.name in SUBMITTED_TASKS and not self.geometry_only
        values["pooling"] = self._pooling(task, model) if self.trains and not kind.has_windows else None
        if self.initial_weights != "checkpoint":
            values |= {"transfer_layers": None, "from_scratch": self.initial_weights == "scratch"}
        if values.get("class_weights") and (self.trains or self.probe):
            # This refuses a class that the task does not have.
            kind.class_weights(self.class_weights, np.arange(len(task.labels)))
        if self.trains or self._has_flag_of_a_type:
            values["head_labels"] = None
        if not self.trains:
            usual = (*_WITHOUT_TRAINING, "max_train_rows") if self.fits_threshold(task) else _WITHOUT_TRAINING
            kept = PROBE_SETTINGS if self.probe else PROMPT_SETTINGS if self.prompt else usual
            values = {name: values[name] for name in kept if name in values} | {"epochs": 0}
        return Training(**values)

    def identity(self) -> dict[str, Any]:
        """Return the settings that decide the result. Defaults are left out, so a new setting changes no stored id."""
        found = {name: getattr(self, name) for name in _ALWAYS}
        found |= self.model_dump(exclude_defaults=True, exclude={"keep_weights", "tokenizer", "gradient_checkpointing"})
        for method, values in self._built_in.items():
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
