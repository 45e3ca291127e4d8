"""One run: what goes in, its identity, and what comes out."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    field_validator,
    model_serializer,
    model_validator,
)

from evalcore.config.base import Spec
from evalcore.config.checkpoint import Checkpoint
from evalcore.config.code import CopiedCode, MethodCode, SettingFile, replace_paths
from evalcore.config.evaluation import Evaluation
from evalcore.config.method_info import MethodInfo, built_in_methods
from evalcore.config.run_type import RunType, run_type_of, run_type_tagged, run_types
from evalcore.config.training import RUN_PREFIX, Training
from evalcore.data.catalogue import CATALOGUE
from evalcore.data.dataset import Dataset

RESULT_FILE = "result.json"
SPEC_FILE = "spec.json"
WEIGHTS_FOLDER = "weights"
METRIC_PREFIX = "metric-"


class RunSpec(Spec):
    model: Checkpoint
    data: Dataset
    training: Training
    seed: int
    test_sets: Dataset | None = None
    """The unlabelled test sets, if `predict_test` is set."""
    small: bool = False
    """Whether it uses one thread, and shares the CPU with other small runs."""
    memory: int = 0
    """Its estimated GPU memory in bytes. This decides whether it may share a GPU, until its use has been measured."""
    methods: dict[str, MethodCode] = {}
    """The code of the user's methods among `training.methods`."""
    metrics: dict[str, CopiedCode] = {}
    """The code of the user's metrics. They are computed from the predictions, so they are not part of the id."""
    replaces_stock_class: bool = False
    """Whether the model brings its own class for a family that transformers also has."""
    keeps_special_tokens: bool = False
    """Whether some rows contain special tokens that must be read as tokens, not as text."""
    calibrates_labels: bool = False
    """Whether zero-shot sentiment is calibrated, because its labels have unequal numbers of tokens."""
    has_copies: bool = False
    """Whether some training rows are duplicates or share a group. A holdout keeps those together."""
    files: dict[str, SettingFile] = {}
    """The files that the settings of the user's methods name, by the path as it was written."""
    start_from: str | None = None
    """The id of the run that it waits for. Its weights replace the checkpoint's, or go to a method that names it."""
    source_model: Checkpoint | None = None
    """The checkpoint of the run that a method names. If that run keeps only an adapter, this is its base."""
    evaluation_sets: dict[str, Evaluation] = {}
    """Further rows to score, by the name of their split in the run's files. They are not part of the id."""
    sets_in_id: dict[str, Any] = {}
    """Until workspace format 6, a run's id held its evaluation sets. Such a run keeps its id through this."""
    trained_as: str | None = Field(None, pattern="^[0-9a-f]{20}$")
    """Set to its own id if it has finished, and is queued only for more evaluations. Kept weights can make those."""
    earlier_folder: Path | None = Field(None, exclude=True)
    """While it runs: its folder with those weights."""
    fold: int | None = Field(None, exclude=True)
    """While it runs under cross-validation: the fold that is scored, and not trained on."""
    source_folder: Path | None = Field(None, exclude=True)
    """While it runs: the folder of the run that a method names."""

    @model_validator(mode="before")
    @classmethod
    def _keep_an_earlier_id(cls, fields: Any) -> Any:
        sets = fields.get("evaluation_sets", {}) if isinstance(fields, dict) else {}
        earlier = {name: data for name, data in sets.items() if isinstance(data, dict) and "fingerprint" in data}
        if not earlier:
            return fields
        return fields | {"sets_in_id": {name: Evaluation(data=data).rows_identity for name, data in earlier.items()}}

    @property
    def run_type(self) -> RunType:
        return run_type_of(self.model.source, self.training)

    @property
    def copied_folders(self) -> set[str]:
        """Return the folders of its copied rows, code and setting files."""
        parts = (self.data, self.test_sets, *self.methods.values(), *self.metrics.values(), *self.files.values())
        sets = (evaluation.data for evaluation in self.evaluation_sets.values())
        return {part.fingerprint for part in (*parts, *sets) if part}

    @property
    def needs_model_on_all_rows(self) -> bool:
        """Under cross-validation: return whether it also trains a model on all rows."""
        return bool(self.evaluation_sets or self.training.keep_weights or "test" in self.data.rows)

    @property
    def trainings(self) -> int:
        """Return how many models it trains, which is more than one under cross-validation."""
        return self.data.task.folds + self.needs_model_on_all_rows if self.data.task.folds else 1

    def with_settings(self, **settings: object) -> "RunSpec":
        return self.model_copy(update={"training": self.training.model_copy(update=settings)})

    @property
    def method_infos(self) -> dict[str, MethodInfo]:
        known = built_in_methods() | {name: code.info for name, code in self.methods.items()}
        return {name: known[name] for name in self.training.methods}

    @property
    def uses_language_model(self) -> bool:
        is_prompted = bool(self.training.zero_shot or self.training.prompt)
        return is_prompted or any(info.needs_language_model for info in self.method_infos.values())

    @property
    def editing_methods(self) -> list[str]:
        """Return the user's methods that get hold of the model, and so may change or unfreeze any weight."""
        return [name for name, code in self.methods.items() if "edit" in code.info.hooks]

    @property
    def has_frozen_base(self) -> bool:
        """Return whether the checkpoint's weights stay as they are for the whole run."""
        settings = self.training
        if not settings.trains:
            return True
        is_frozen = settings.freeze_encoder or "lora" in settings.methods
        return is_frozen and not any(settings.new_weights) and not self.editing_methods

    @property
    def whole_batch_methods(self) -> list[str]:
        """Return the titles of the methods whose loss would change if a batch were split."""
        return [info.title for info in self.method_infos.values() if info.needs_whole_batch]

    @property
    def id(self) -> str:
        """Return a hash of everything that decides the result. Names, paths and the device are left out."""
        task = self.data.task
        decisive: dict[str, Any] = {
            "model": self.model.identity,
            "data": self.data.fingerprint,
            "kind": task.kind,
            "labels": task.labels,
            "training": self.training.identity(),
            "seed": self.seed,
        }
        if self.methods:
            settings, contents = decisive["training"], {path: file.content for path, file in self.files.items()}
            for method, name in self.training.run_references:  # The run's id stands for the recipe's name.
                contents[self.training.methods[method][name]] = RUN_PREFIX
            decisive["methods"] = [
                [code.identity, code.info.changed(replace_paths(settings.pop(name), contents))]
                for name, code in self.methods.items()
            ]
        if self.replaces_stock_class:
            decisive["replaces_stock_class"] = True
        if self.keeps_special_tokens:
            decisive["keeps_special_tokens"] = True
        if self.calibrates_labels:
            decisive["calibrates_labels"] = True
        if self.has_copies and self.training.holdout:
            decisive["holdout_keeps_copies"] = True
        if task.score_scale and self.run_type.is_fine_tuned:
            decisive["standardised"] = True
        if self.start_from:
            decisive["start_from"] = self.start_from
        if self.sets_in_id:
            decisive["evaluation_sets"] = self.sets_in_id
        if self.training.prompt and self.model.other_files:  # Only a prompt reads these. They hold the chat template.
            decisive["other_files"] = self.model.other_files
        if self.test_sets:
            decisive["test_sets"] = self.test_sets.fingerprint
        # A user's task never shares a run with a built-in task, because only that is checked against official row
        # counts.
        if task.name not in CATALOGUE:
            decisive["own"] = {"metric": task.metrics[0], "symmetric": task.symmetric}
        if task.positive == 0:
            decisive["positive"] = 0
        if task.by_characters:
            decisive["by_characters"] = True
        return hashlib.sha256(json.dumps(decisive, sort_keys=True).encode()).hexdigest()[:20]


class SplitResult(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    metrics: dict[str, float]
    collapsed: bool
    rows: int
    fingerprint: str
    """A hash of the rows that were scored. Two runs are comparable only if it is the same."""
    subset: str = ""
    """How these rows differ from the official split, if they do."""
    answers_without_label: int = 0
    """How many imported answers name no class. They count as wrong."""


class Cost(BaseModel):
    parameters: int
    size: int
    """The size of the saved weights, in bytes."""
    training_seconds: float | None
    examples_per_second: float
    latency: float | None = None
    """The seconds from one text to its prediction, with no batch."""
    device: str
    """Times are comparable only on the same device."""


class EarlierDevice(BaseModel):
    """A kind of device that a job trained on before it resumed on another."""

    hardware: str
    device: str
    precision: str
    until_step: int


class Provenance(BaseModel):
    """How a result came about. A field is stored only if it was recorded, so older results lack the newer ones."""

    model_config = ConfigDict(extra="allow")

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
    label_tokens: dict[str, int] = {}
    """For a prompt: the number of tokens in each label."""
    uses_chat_template: bool = False
    chat_date: str = ""
    """The date that a chat template was given as today's. Thinking was then turned off too."""
    pooling: str | None = None
    """How a probe pooled the states."""
    calibrated: bool = False
    files: list[str] = []
    """The files that an imported run was read from."""
    seed_is_known: bool = False
    reader_version: int = 0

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


class RunResult(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    type: str
    """The `tag` of its type of run."""
    splits: dict[str, SplitResult]
    """Those of imported scores have no rows and no fingerprint."""
    shots: int | None = None
    train_subset: str = ""
    epoch: int = 0
    epoch_picked_on: str | None = None
    geometry: dict[str, dict[str, float | None]] = {}
    """The last layer's measures at the reported epoch, for `all` tokens and for the `pooled` one."""
    objectives: dict[str, float] = {}
    """The `weight` of each method that has one."""
    trained_parameters: int | None = None
    has_weights: bool = False
    micro_batch: int | None = None
    """The examples in one forward pass, if the run ran out of memory and had to split its batches."""
    cost: Cost | None = None
    seconds: float = 0
    provenance: Provenance

    @model_validator(mode="before")
    @classmethod
    def _from_flags(cls, fields: Any) -> Any:
        if not isinstance(fields, dict) or "type" in fields or "trained" not in fields:
            return fields
        tag = next((tag for flag, tag in _TYPES_BY_FLAG.items() if fields.get(flag)), "own head")
        if not fields.get("splits"):
            tag = {"own head": "geometry", "zero-shot": "zero-shot geometry"}.get(tag, tag)
        return {name: value for name, value in fields.items() if name in cls.model_fields} | {"type": tag}

    @field_validator("type")
    @classmethod
    def _known_type(cls, tag: str) -> str:
        if tag not in {run_type.tag for run_type in run_types()}:
            raise ValueError(f"there is no type of run '{tag}'.")
        return tag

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


@dataclass(frozen=True)
class Progress:
    phase: str
    fraction: float
    curve: list[dict[str, float]] = field(default_factory=list)
    """The loss curve so far: `step`, `epoch`, `loss` and each method's term."""


Report = Callable[[Progress], None]
Predict = Callable[[pd.DataFrame, int | None], tuple[pd.DataFrame, float]]
"""Takes rows, and a `max_length` in place of the run's. Returns their predictions, and the share that was cut."""


@dataclass(frozen=True)
class RunContext:
    """Where and how a runner works. None of it changes the run's id."""

    report: Report = lambda progress: None
    device: str = "cpu"
    state_file: Path | None = None
    """A long run saves its state here now and then, and resumes from what it finds here."""
    oom_count: int = 0
    """How often the run has run out of memory. `config/out_of_memory.py` says what it does about that."""
    finished_folds: tuple[bytes, ...] = ()
    """Under cross-validation: the outputs of the earlier folds, which are saved with the state."""


@dataclass(frozen=True)
class RunOutput:
    """What a runner hands to the scoring stage."""

    rows: dict[str, pd.DataFrame]
    """The rows that the run used, by split."""
    predictions: dict[str, pd.DataFrame]
    """By split, with one row for each example."""
    provenance: Provenance
    details: dict[str, Any] = field(default_factory=dict)
    """The fields of `RunResult` that only this type of run has."""
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    """Further tables to store, such as `curve` and `geometry`."""
    save_weights: Callable[[Path], None] | None = None
    heartbeat: Callable[[str], None] = lambda phase: None
    """Reports that the run is alive, and what it is doing."""
    predict: Predict | None = None
    """Predicts new rows with the model that was scored, through any method's hooks. Valid until `save_weights`."""
