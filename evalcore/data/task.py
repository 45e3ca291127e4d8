"""A task's schema: what its columns and labels mean, apart from where its rows come from."""

from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, ConfigDict, model_validator

from evalcore import registry
from evalcore.data.readers.values import spellings_that_may_differ
from evalcore.notes import Note

if TYPE_CHECKING:
    KindName = str
else:
    KindName = Literal[tuple(registry.KINDS)]

SPLIT_NAMES = ("train", "validation", "test", "holdout", "mismatched")
"""The splits that a task itself may have. Any other is an evaluation set."""
SYNTHETIC = Note.of("synthetic")


class Task(BaseModel):
    """A task's schema. Its rows are frames with `text`, `text2` for a pair, and `label`. A kind may add columns."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    title: str
    kind: KindName
    metrics: tuple[str, ...]
    """The metrics that papers report. The first also picks the best epoch."""
    fixed_metric: bool = False
    """Whether the user chose the first metric. No protocol then overrides it."""
    is_skewed: bool = False
    """Whether one class is so common that macro F1 became the first metric, in place of accuracy."""
    labels: tuple[str, ...] = ()
    """Class names, in the order of their ids."""
    spellings: dict[str, str] = {}
    """How the user spells each class, if that differs from its normalised name."""
    source_labels: tuple[str, ...] | None = None
    """The classes that the source's ids 0, 1, 2 … stand for. Empty if it has no order. None if the same as `labels`."""
    separator: str | None = None
    """The separator between a row's labels in the user's files, if they named one."""
    positive: int | None = 1
    """For two classes: the index of the one whose F1 is reported. None if nothing says which."""
    score_scale: tuple[float, float] | None = None
    """The mean and standard deviation of a user's training scores. The network learns standardised scores."""
    has_groups: bool = False
    """Whether its rows have a `group`."""
    splits_words: bool = False
    """Whether evalcore split the texts into words, because their entities came as character offsets."""
    tags_every_word: bool = False
    """Whether each word has a class of its own, as with parts of speech, instead of a place in an entity."""
    score_range: tuple[float, float] | None = None
    rows: dict[str, int] = {}
    """The official row count of each labelled split. Fewer rows are marked as a subset."""
    symmetric: bool = False
    """Whether the two texts of a pair can be swapped."""
    unanswerable: bool = False
    """Whether a question may have no answer."""
    by_characters: bool = False
    """Whether answers are compared by character, because their script has no spaces."""
    notes: tuple[Note, ...] = ()
    """They are shown beneath every table that has the task."""
    parts: tuple[str, ...] = ()
    """The values of the rows' `part` column. Each is also scored as a split of its own, such as `test:middle`."""
    zero_shot: Literal["choice", "sentiment", "acceptability"] | None = None
    """The GPT-1 paper's rule by which a language model answers without fine-tuning."""
    headline_metrics: int | None = None
    """How many of its metrics a table shows. Defaults to its kind's number."""
    max_length: int | None = None
    """The default number of tokens in an input. Defaults to its kind's."""
    folds: int = 0
    """For cross-validation: the number of folds. Both splits then have all rows, and `validation` has their `fold`."""
    merged_labels: dict[str, str] = {}
    """For an evaluation set with other classes than its task: its class for each of the task's that it lacks."""
    scored_from: str = ""
    """Under a split by time: the time of the first scored row. No run trains on a row from then on."""
    edited_split: str = ""
    """For a perturbed set: the split of its task whose rows it has."""

    @model_validator(mode="before")
    @classmethod
    def _from_a_caveat(cls, fields: Any) -> Any:
        """Until workspace format 6, a task had one finished text in place of its notes."""
        if not (isinstance(fields, dict) and "caveat" in fields):
            return fields
        fields = dict(fields)
        text = fields.pop("caveat")
        note = SYNTHETIC if text == SYNTHETIC.text else Note.of("earlier_caveat", text=text)
        return fields | {"notes": (note,) if text else ()}

    @property
    def metric_if_balanced(self) -> str:
        """Return the first metric as it would be without `is_skewed`. That changes only what is shown and picked."""
        return "accuracy" if self.is_skewed else self.metrics[0]

    def with_notes(self, *notes: Note) -> "Task":
        return self.model_copy(update={"notes": tuple(dict.fromkeys([*self.notes, *notes]))})

    def has_note(self, code: str) -> bool:
        return any(note.code == code for note in self.notes)

    @property
    def main_split(self) -> str:
        """Return `validation`, or `test` if the task has no validation split."""
        return "test" if self.rows and "validation" not in self.rows else "validation"

    @property
    def positive_class(self) -> int:
        return 1 if self.positive is None else self.positive

    @property
    def labels_as_written(self) -> tuple[str, ...]:
        """Return the classes that only their spelling tells apart, such as 1.1 and 1.10."""
        return tuple(label for alike in spellings_that_may_differ(self.labels) for label in alike)

    def spelling(self, label: str) -> str:
        return self.spellings.get(label, label)

    @property
    def spelt_labels(self) -> tuple[str, ...]:
        return tuple(map(self.spelling, self.labels))
