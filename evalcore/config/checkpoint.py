"""A model pinned to one revision, and what is known about it before its weights are loaded."""

import hashlib
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from pydantic import Field

from evalcore.config.base import Spec
from evalcore.config.training import Training
from evalcore.data.kind import kind_of
from evalcore.data.task import Task
from evalcore.errors import EvalcoreError, Message, field_path

TRUST_VARIABLE = "EVALCORE_ALLOW_UNSAFE_MODELS"
WEIGHT_PATTERNS = ("model*.safetensors", "pytorch_model*.bin")
TFIDF = "tfidf"
"""The `model` of a linear model on TF-IDF features."""
IMPORTED = "imported:"
"""The start of a `model` whose predictions were made elsewhere. The path of the files follows it."""
SCORES = f"{IMPORTED}scores:"
"""Like `IMPORTED`, for scores without predictions."""
PRETRAINED = "pretrained:"
"""`pretrained:NAME` is a pre-training's last checkpoint, and `pretrained:NAME@STEP` an earlier one."""
UNLIMITED = 1_000_000
"""The `max_length` of a model that has no limit."""
ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_WEIGHTS = "adapter_model.safetensors"
_TOKENIZER_PATTERNS = ("tokenizer*", "vocab*", "merges.txt", "*.model", "*.codes", "*_tokens*.json")
# The files that transformers and peft read. Logs and optimizer state do not change a model's identity.
_MODEL_PATTERNS = (*WEIGHT_PATTERNS, "config.json", "*.index.json", ADAPTER_CONFIG, "adapter_model.*")


class Checkpoint(Spec):
    source: str
    """A hub id, or an absolute path."""
    revision: str
    """The hub's commit, or a hash of the folder's content."""
    local: bool
    trusted: bool = False
    """Whether its own code may run, and whether its pickles may be loaded unchecked."""
    copy_at: str | None = Field(None, exclude=True)
    """Where a cluster's node has copied the folder."""
    has_adapter: bool = False
    base: "Checkpoint | None" = None
    """The base model of an adapter that was saved alone."""
    tokenizer: "Checkpoint | None" = None
    """The tokenizer's source, if it is not saved with the model."""
    is_tokenizer: bool = False
    """Whether only its tokenizer is used."""
    other_files_digest: str = ""
    """For a folder: a hash of the files that say how to use its model, such as its chat template and its pooling."""
    is_kept_by_a_run: bool = Field(False, exclude=True)
    """Whether it is the weights of another run, which the user may delete."""

    @property
    def is_on_hub(self) -> bool:
        return not self.local and self != LINEAR_MODEL

    @property
    def location(self) -> str:
        return self.copy_at or self.source

    @property
    def parts(self) -> list["Checkpoint"]:
        """Return this checkpoint, its base model and its tokenizer."""
        return [self, *(part for other in (self.base, self.tokenizer) if other for part in other.parts)]

    @property
    def identity(self) -> str:
        revisions = [part.revision for part in self.parts]
        return hashlib.sha256(" ".join(revisions).encode()).hexdigest()[:40] if revisions[1:] else self.revision

    @property
    def other_files(self) -> str:
        """Unlike `identity`, these decide only some runs: a prompt directly, and others through their `pooling`."""
        return "".join(part.other_files_digest for part in self.parts)

    def _has_changed(self) -> bool:
        folder = Path(self.location)
        if self.other_files_digest and other_files_digest(folder) != self.other_files_digest:
            return True
        return folder_revision(folder, self.is_tokenizer) != self.revision

    def verify(self) -> None:
        for part in self.parts:
            if part.local and part._has_changed():
                raise EvalcoreError(
                    f"The model in {part.source} has changed or moved since the study was launched. "
                    "Put it back, or launch the study again to use the new one."
                )


LINEAR_MODEL = Checkpoint(source=TFIDF, revision="tfidf-1", local=False)
"""Raise its revision with any change to its features or its fitting."""


class ModelFacts(Spec):
    family: str
    causal: bool = False
    is_encoder_decoder: bool = False
    replaces_stock_class: bool = False
    kinds: tuple[str, ...]
    """The kinds of task for which it can be fine-tuned."""
    head: str | None
    """The auto class of its trained head, if it has one."""
    head_labels: tuple[str, ...]
    pooling: str | None = None
    """For a sentence-transformers model: how it pools a text into one vector."""
    max_length: int
    layers: int
    width: int
    vocabulary: int
    parameters: int
    parameters_per_token: int
    """The weights that each token is multiplied by. Embeddings are left out, and a shared layer counts once per use."""

    def fit(self, task: Task, written: Training) -> Training:
        """Return the settings for a run of this model on a task. Refuse settings that are certain to fail."""
        training = written.for_task(task, self)
        for setting in ("prompt", "zero_shot", "lstm"):
            if getattr(training, setting) and not self.causal:
                raise EvalcoreError(
                    Message("{} is for decoders, and a {} model is an encoder.", field_path(setting), self.family)
                )
        if training.probe and not -self.layers - 1 <= training.probe.layer <= self.layers:
            raise EvalcoreError(
                Message("it has {} layers, and {probe} asks for {}.", self.layers, training.probe.layer)
            )
        if (training.transfer_layers or 0) > self.layers:
            raise EvalcoreError(
                Message("it has {} layers, and {transfer_layers} is {}.", self.layers, training.transfer_layers)
            )
        if self.is_encoder_decoder and (training.transfer_layers is not None or training.layer_decay < 1):
            raise EvalcoreError(
                Message("{transfer_layers} and {layer_decay} are for one stack of layers, and it has two.")
            )
        kind = kind_of(task)
        if training.pooling and self.causal:
            raise EvalcoreError(f"pooling is for encoders, and a {self.family} model is read at its last token.")
        has_head = self.head in (kind.auto_class, *kind.also_scores)
        if task.kind not in self.kinds and not (training.mode == "own_head" and self.head in kind.also_scores):
            cause = "it is a decoder" if self.causal else "transformers has no such head for it"
            raise EvalcoreError(f"a {self.family} model cannot be used for {task.title}, a {task.kind} task: {cause}.")
        if (training.max_length or 0) > self.max_length:
            raise EvalcoreError(
                Message("it takes at most {} tokens, and {max_length} is {}.", self.max_length, training.max_length)
            )
        if training.mode == "own_head":
            if not has_head:
                raise EvalcoreError(f"it has no trained head to score on {task.title}. Set epochs to 1 or more.")
            if self.head == kind.auto_class:
                kind.head_order(self.head_labels, training.head_labels)
        return training

    def sequences_per_example(self, task: Task) -> int:
        return 2 if self.causal and task.symmetric else kind_of(task).sequences_per_example

    def is_small_run(self, task: Task, training: Training) -> bool:
        """Return whether a run is too small to keep several cores busy, and needs at most about 1.5 GB on a CPU."""
        length = training.max_length or self.max_length
        states = training.batch_size * self.sequences_per_example(task) * length * self.layers * self.width
        memory = 16 * self.parameters + states * (80 + length / 4)
        return self.parameters_per_token <= 12e6 and memory <= 1.5e9


def tokenizer_files(folder: Path) -> set[Path]:
    return {path for pattern in _TOKENIZER_PATTERNS for path in folder.glob(pattern) if path.is_file()}


def model_files(folder: Path, only_tokenizer: bool = False) -> list[Path]:
    config = folder / "config.json"
    has_code = config.is_file() and b'"auto_map"' in config.read_bytes()
    patterns = [*(() if only_tokenizer else _MODEL_PATTERNS), *(["*.py"] if has_code else [])]
    return sorted(
        {path for pattern in patterns for path in folder.glob(pattern) if path.is_file()} | tokenizer_files(folder)
    )


def other_model_files(folder: Path) -> list[Path]:
    """Return a folder's chat templates, and the settings of each part of a sentence-transformers model."""
    patterns = ("*.jinja", "chat_template*", "*chat_templates/*", "modules.json", "*sentence*.json", "[0-9]*_*/*")
    return sorted({path for pattern in patterns for path in folder.glob(pattern) if path.is_file()})


def other_files_digest(folder: Path) -> str:
    files = other_model_files(folder)
    names_and_digests = (path.relative_to(folder).as_posix().encode() + file_digest(path) for path in files)
    return hashlib.sha256(b"".join(names_and_digests)).hexdigest()[:20] if files else ""


def folder_revision(folder: Path, only_tokenizer: bool = False) -> str:
    digest = hashlib.sha256()
    for path in model_files(folder, only_tokenizer):
        digest.update(path.name.encode() + file_digest(path))
    return digest.hexdigest()[:40]


def is_adapter_folder(folder: Path) -> bool:
    return (folder / ADAPTER_CONFIG).is_file()


def trained_checkpoint(folder: Path, started_from: Checkpoint) -> Checkpoint:
    """Return the weights that a run kept. If they are an adapter, the run's own checkpoint is its base."""
    has_adapter = is_adapter_folder(folder)
    return Checkpoint(
        source=str(folder),
        revision=folder_revision(folder),
        local=True,
        trusted=started_from.trusted,
        has_adapter=has_adapter,
        base=started_from if has_adapter else None,
        is_kept_by_a_run=True,
    )


def file_digest(path: Path) -> bytes:
    stat = path.stat()
    return _file_digest(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


@lru_cache(maxsize=256)
def _file_digest(path: Path, *_stamp: int) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


@dataclass(frozen=True)
class TextFacts:
    """Facts about a task's texts under one model's tokenizer."""

    special_tokens: list[str]
    """The special tokens that appear in the texts, and that the model reads as tokens."""
    max_length: int
    cut_share: float
    """For a user's task: the share of rows that are longer than `max_length`."""
    has_uneven_labels: bool
    set_lengths: dict[str, int] = field(default_factory=dict)
    """For each evaluation set whose rows need more than `max_length`: the length at which they are read."""
    set_cut_shares: dict[str, float] = field(default_factory=dict)
