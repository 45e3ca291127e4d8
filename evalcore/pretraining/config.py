"""The settings, the job and the result of a pre-training."""

import hashlib
import json
import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from evalcore.config.base import Integer, Number, PublicSpec, Spec
from evalcore.config.model_names import PRETRAINED
from evalcore.config.study import Name, Seed
from evalcore.config.study_file import parse_spec
from evalcore.data.readers.text import read_text
from evalcore.errors import EvalcoreError, Message, SpecError, field_path
from evalcore.runs.checkpoint import Checkpoint, file_digest
from evalcore.runs.result import Provenance
from evalcore.system.paths import expand_home

HUB_CORPUS = "hub:"
WORKING_FOLDER = "working"
SAVE_REQUEST = "save-now"
"""A file in the working folder. The job saves its state after its current step, and then removes the file."""

_SIZE_FIELDS = ("layers", "width", "heads", "context", "vocabulary", "batch_size", "learning_rate", "steps")
SIZES: dict[str, dict[str, Any]] = {
    name: dict(zip(_SIZE_FIELDS, values, strict=True))
    for name, values in {
        "tiny": (2, 128, 2, 128, 4096, 16, 1e-3, 600),
        "small": (4, 256, 4, 256, 8192, 32, 8e-4, 5000),
        "medium": (8, 512, 8, 512, 16_384, 32, 6e-4, 50_000),
        "paper": (12, 768, 12, 512, 40_000, 64, 2.5e-4, 1_000_000),
    }.items()
}
_OF_THE_MODEL = ("layers", "width", "heads", "vocabulary", "tokenizer")


def _texts(value: Any) -> Any:
    listed = value if isinstance(value, list | tuple) else [value]
    return [os.fspath(item) if isinstance(item, os.PathLike) else item for item in listed]


class Pretraining(PublicSpec):
    """The settings for pre-training a decoder, or for adapting an encoder. Those that are left out come from `size`.

    Example:
        ```python
        evalcore.pretrain(evalcore.Pretraining(name="books", corpus=["books/"], size="small"))
        ```
    """

    name: Name
    """Recipes name the result `pretrained:NAME`."""
    corpus: Annotated[tuple[Annotated[str, Field(min_length=1)], ...], BeforeValidator(_texts), Field(min_length=1)]
    """Text files, folders of .txt and .md files, or hub:REPOSITORY[:CONFIG[:COLUMN]]. For an encoder, also tables."""
    text_column: str | None = None
    """The column of the tables in the corpus that has the texts. Defaults to a guess."""
    leave_out: Annotated[tuple[Annotated[str, Field(min_length=1)], ...], BeforeValidator(_texts)] = ()
    """Stored studies or study files. The texts that they score are left out of the corpus."""
    architecture: Literal["transformer", "lstm"] = "transformer"
    size: Literal["tiny", "small", "medium", "paper"] = "tiny"
    """Sets the shape, the vocabulary, the batch size, the learning rate and the steps at once."""
    layers: Integer | None = Field(None, ge=1, le=128)
    width: Integer | None = Field(None, ge=8, le=16_384)
    heads: Integer | None = Field(None, ge=1)
    context: Integer | None = Field(None, ge=8, le=131_072)
    """Tokens in one window."""
    vocabulary: Integer | None = Field(None, ge=300, le=500_000)
    """Tokens of the byte-level BPE that is learnt from the corpus."""
    tokenizer: str | None = None
    """A model whose tokenizer to use, instead of learning one."""
    start_from: str | None = None
    """A model to continue from, with its architecture and tokenizer. An encoder learns to fill in masked tokens."""
    clean: bool = True
    """Repair the text with ftfy, and collapse white space."""
    split_words: bool = False
    """Split words with spaCy before BPE, as the paper does."""
    order: Literal["contiguous", "shuffled"] = "contiguous"
    """`shuffled` shuffles the sentences, as in the paper's ablation. Held-out text stays contiguous."""
    steps: Integer | None = Field(None, ge=1)
    batch_size: Integer | None = Field(None, ge=1)
    """Windows in one forward pass."""
    gradient_accumulation: Integer = Field(1, ge=1)
    """Batches in one optimizer step."""
    learning_rate: Number | None = Field(None, gt=0, le=1)
    warmup: Number = Field(0.05, ge=0, lt=1)
    """Share of the steps over which the learning rate rises. It then falls along a cosine."""
    weight_decay: Number = Field(0.01, ge=0)
    holdout: Number = Field(0.05, gt=0, le=0.5)
    """Share of the text that is never trained on, for the perplexity."""
    checkpoints: Integer = Field(4, ge=1, le=100)
    """How many evenly spaced checkpoints to keep, besides the one before the first step."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    seed: Seed = 1

    @field_validator("name")
    @classmethod
    def _no_step_in_it(cls, name: str) -> str:
        if "@" in name:
            raise ValueError("must not contain '@', which marks a checkpoint's step.")
        return name

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        given = [name for name in _OF_THE_MODEL if getattr(self, name) is not None]
        if self.start_from:
            given = given + (["architecture"] if self.architecture != "transformer" else [])
            if given:
                raise SpecError(Message("{}: {start_from} brings its own, so leave it out.", field_path(given[0])))
        if self.tokenizer and self.vocabulary:
            raise SpecError(Message("{vocabulary}: a borrowed tokenizer brings its own, so leave it out."))
        if self.architecture == "transformer" and self.size_setting("width") % self.size_setting("heads"):
            raise SpecError(
                Message(
                    "{width}: {} is not a multiple of the {} heads.",
                    self.size_setting("width"),
                    self.size_setting("heads"),
                )
            )
        return self

    def size_setting(self, name: str) -> Any:
        return getattr(self, name) or SIZES[self.size][name]

    @property
    def checkpoint_steps(self) -> list[int]:
        return sorted({self.size_setting("steps") * index // self.checkpoints for index in range(self.checkpoints + 1)})

    @property
    def tokens_per_step(self) -> int:
        return self.size_setting("context") * self.size_setting("batch_size") * self.gradient_accumulation


class CorpusFile(Spec):
    path: str
    digest: str
    size: int

    def verify(self) -> None:
        if not Path(self.path).is_file() or file_digest(Path(self.path)).hex() != self.digest:
            raise EvalcoreError(f"{self.path} has changed or moved since the launch. Launch again to use it as it is.")


class PretrainSpec(Spec):
    settings: Pretraining
    files: tuple[CorpusFile, ...]
    source: Checkpoint | None = None
    """The model of `start_from`, or of `tokenizer`."""
    is_masked: bool = False
    """Whether that model is an encoder."""

    @property
    def id(self) -> str:
        """Return a hash of the content and the settings. As with a run, names and paths are left out."""
        settings = self.settings
        decisive = settings.model_dump(
            exclude={"name", "corpus", "size", "text_column", "leave_out"}, exclude_defaults=True
        )
        decisive |= {name: settings.size_setting(name) for name in _SIZE_FIELDS}
        decisive |= {
            name: self.source.identity for name in ("tokenizer", "start_from") if self.source and name in decisive
        }
        decisive["corpus"] = [file.digest for file in self.files]
        return hashlib.sha256(json.dumps(decisive, sort_keys=True).encode()).hexdigest()[:20]


class PretrainProvenance(Provenance):
    micro_batch: int | None = None
    """The windows in one forward pass."""


class PretrainResult(BaseModel):
    model_config = ConfigDict(extra="forbid")

    perplexity: dict[int, float]
    """The held-out perplexity at each checkpoint's step."""
    tokens: dict[str, int]
    """The number of `train` and `heldout` tokens."""
    parameters: int
    seconds: float
    provenance: PretrainProvenance


def checkpoint_folder(step: int) -> str:
    return f"step-{step}"


def split_pretrained(model: str) -> tuple[str, int | None] | None:
    """Parse `pretrained:NAME@STEP` into its name and step. Return None for any other model."""
    found = re.fullmatch(rf"{PRETRAINED}(.+?)(?:@([0-9]+))?", model)
    return (found[1], int(found[2]) if found[2] else None) if found else None


def load_pretraining(path: str | Path) -> Pretraining:
    """Read a pre-training's settings. A corpus given by a relative path is looked for beside the file first."""
    path = expand_home(path)
    settings = parse_spec(Pretraining, read_text(path), str(path))

    def beside(files: tuple[str, ...]) -> list[str]:
        return [str(path.parent / file) if (path.parent / file).exists() else file for file in files]

    return Pretraining(
        **settings.model_dump() | {"corpus": beside(settings.corpus), "leave_out": beside(settings.leave_out)}
    )
