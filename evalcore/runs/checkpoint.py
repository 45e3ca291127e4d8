"""A model pinned to one revision: a commit on the hub, or the hash of a folder's files."""

import hashlib
from functools import lru_cache
from pathlib import Path

from pydantic import Field

from evalcore.config.base import Spec
from evalcore.config.model_names import ADAPTER_CONFIG, TFIDF
from evalcore.errors import EvalcoreError

TRUST_VARIABLE = "EVALCORE_ALLOW_UNSAFE_MODELS"
WEIGHT_PATTERNS = ("model*.safetensors", "pytorch_model*.bin")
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
