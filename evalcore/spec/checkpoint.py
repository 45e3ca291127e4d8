"""A model pinned to one revision, and what is known about it before its weights are loaded."""

import hashlib
from functools import lru_cache
from pathlib import Path

from pydantic import Field

from evalcore.errors import EvalcoreError
from evalcore.spec.base import Spec
from evalcore.spec.training import Training
from evalcore.tasks.kind import kind_of
from evalcore.tasks.task import Task

TRUST_VARIABLE = "EVALCORE_ALLOW_UNSAFE_MODELS"
WEIGHT_PATTERNS = ("model*.safetensors", "pytorch_model*.bin")
# What transformers reads. Logs, optimizer state and notes beside them do not make it another model.
_MODEL_PATTERNS = (
    *WEIGHT_PATTERNS,
    "config.json",
    "*.index.json",
    "tokenizer*",
    "vocab*",
    "merges.txt",
    "*.model",
    "*.codes",
    "*_tokens*.json",
)


class Checkpoint(Spec):
    source: str
    """A hub id, or an absolute path."""
    revision: str
    """The hub's commit, or a hash of the folder's content."""
    local: bool
    trusted: bool = False
    """Whether its own code may run, and its pickles be loaded unchecked."""
    copy_at: str | None = Field(None, exclude=True)
    """Where a cluster's node has put the folder."""

    @property
    def location(self) -> str:
        return self.copy_at or self.source

    def verify(self) -> None:
        if self.local and folder_revision(Path(self.location)) != self.revision:
            raise EvalcoreError(
                f"The model in {self.source} has changed or moved since the study was launched. "
                "Put it back, or launch the study again to use the new one."
            )


class ModelFacts(Spec):
    family: str
    causal: bool = False
    replaces_stock_class: bool = False
    kinds: tuple[str, ...]
    """The kinds of task for which it can be fine-tuned."""
    head: str | None
    """A kind's `head`, when the checkpoint has such a trained one."""
    head_labels: tuple[str, ...]
    max_length: int
    layers: int
    width: int
    vocabulary: int
    parameters: int
    parameters_per_token: int
    """Weights that each token is multiplied by: no embeddings, and a shared layer once per use."""

    def fit(self, task: Task, written: Training) -> Training:
        """The settings of a run of this model. One that is certain to fail is refused, in words about the model."""
        try:
            training = written.for_task(task, self)
        except ValueError as error:
            raise EvalcoreError(str(error)) from error
        if not self.causal and (training.zero_shot or training.initial_weights == "lstm"):
            raise EvalcoreError(f"zero_shot and lstm are for decoders, and a {self.family} model is an encoder.")
        if (training.transfer_layers or 0) > self.layers:
            raise EvalcoreError(f"it has {self.layers} layers, and transfer_layers is {training.transfer_layers}.")
        if task.kind not in self.kinds:
            raise EvalcoreError(f"a {self.family} model cannot be used for {task.title}, a {task.kind} task.")
        if (training.max_length or 0) > self.max_length:
            raise EvalcoreError(f"it takes at most {self.max_length} tokens, and max_length is {training.max_length}.")
        if training.mode == "own_head":
            if self.head != kind_of(task).head:
                raise EvalcoreError(f"it has no trained head to score on {task.title}. Set epochs to 1 or more.")
            kind_of(task).head_order(self.head_labels, training.head_labels)
        return training

    def sequences_per_example(self, task: Task) -> int:
        return 2 if self.causal and task.symmetric else kind_of(task).sequences_per_example

    def run_memory(self, task: Task, training: Training) -> int:
        """About how many bytes a run needs if every sequence is as long as it may be."""
        length = training.max_length or self.max_length
        states = training.batch_size * self.sequences_per_example(task) * length * self.layers * self.width
        return int(16 * self.parameters + states * (80 + length / 4))

    def is_small_run(self, task: Task, training: Training) -> bool:
        """Whether its products are too small to keep several cores busy, and it needs no more than about 1.5 GB."""
        return self.parameters_per_token <= 12e6 and self.run_memory(task, training) <= 1.5e9


def model_files(folder: Path) -> list[Path]:
    config = folder / "config.json"
    has_code = config.is_file() and b'"auto_map"' in config.read_bytes()
    patterns = (*_MODEL_PATTERNS, "*.py") if has_code else _MODEL_PATTERNS
    return sorted({path for pattern in patterns for path in folder.glob(pattern) if path.is_file()})


def folder_revision(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in model_files(folder):
        digest.update(path.name.encode() + file_digest(path))
    return digest.hexdigest()[:40]


def file_digest(path: Path) -> bytes:
    stat = path.stat()
    return _file_digest(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


@lru_cache(maxsize=256)
def _file_digest(path: Path, *_stamp: int) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
