"""What a task is, apart from where its rows come from."""

from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel, ConfigDict

from evalcore import registry

if TYPE_CHECKING:
    KindName = str
else:
    KindName = Literal[tuple(registry.KINDS)]


class Task(BaseModel):
    """A task's rows are frames with the columns `text`, `text2` (for a pair) and `label`. A kind may add more."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    title: str
    kind: KindName
    metrics: tuple[str, ...]
    """The metrics that papers report. The first judges collapse and picks the best epoch."""
    fixed_metric: bool = False
    """Whether the first metric is the user's choice, which no protocol overrules."""
    labels: tuple[str, ...] = ()
    """Class names, in the order of their ids."""
    spellings: dict[str, str] = {}
    """How the user writes each class, where that is not its name."""
    source_labels: tuple[str, ...] | None = None
    """The classes that the source's ids 0, 1, 2 … stand for. Empty if it has no order, and None if it is `labels`."""
    separator: str | None = None
    """What stands between a row's labels in the user's files, if they have said."""
    positive: int | None = 1
    """Of two classes, the index of the one whose F1 is reported. None if nothing says which."""
    score_scale: tuple[float, float] | None = None
    """The mean and standard deviation of a user's training scores. A network learns them standardised."""
    has_groups: bool = False
    """Whether its rows have a `group`."""
    splits_words: bool = False
    """Whether evalcore cut the texts into words, since their entities came as character offsets."""
    score_range: tuple[float, float] | None = None
    rows: dict[str, int] = {}
    """The official row count of each labelled split, by which a subset is noticed."""
    symmetric: bool = False
    """Whether the two texts of a pair can be swapped."""
    unanswerable: bool = False
    """Whether a question may have no answer."""
    by_characters: bool = False
    """Whether answers are compared character by character, since their script has no spaces."""
    caveat: str = ""
    """Said beneath every table that shows the task."""
    parts: tuple[str, ...] = ()
    """Values of the rows' column `part`. Each is also scored by itself, as the split `test:middle` is."""
    zero_shot: Literal["choice", "sentiment", "acceptability"] | None = None
    """The rule by which a language model can answer with no fine-tuning."""

    @property
    def main_split(self) -> str:
        """Validation, unless the task has none."""
        return "test" if self.rows and "validation" not in self.rows else "validation"

    def spelling(self, label: str) -> str:
        return self.spellings.get(label, label)

    @property
    def spelt_labels(self) -> tuple[str, ...]:
        return tuple(map(self.spelling, self.labels))
