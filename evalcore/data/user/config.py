"""How a study names its own data."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from evalcore.data.task import KindName
from evalcore.errors import EvalcoreError, Message

HUB = "hub:"


class OwnData(BaseModel):
    """Whatever is left out is guessed from the training file."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    train: str = Field(min_length=1)
    """A file, or hub:REPOSITORY[:CONFIG], which brings its own splits."""
    validation: str | None = None
    """A file, or the name of one of the hub's splits. `none` has one cut from the hub's training split."""
    test: str | None = None
    kind: KindName | None = None
    text: str | None = None
    """The column with the text; for a span task the question, and for a choice task the context."""
    text2: str | None = None
    """The second text of a pair; for a span task the context, and for a choice task the question. `none` for none."""
    label: str | None = None
    options: tuple[str, ...] = ()
    """For a choice task: one column of lists, or a column for each option. For multilabel: a column for each label."""
    label_names: tuple[str, ...] = ()
    """What the labels 0, 1, 2 and so on stand for."""
    skip_labels: tuple[str, ...] = ()
    """Rows with one of these labels are left out."""
    keep_labels: tuple[str, ...] = ()
    """Labels such as -1 that are classes here, and do not mark a row as unlabelled."""
    positive: str | None = None
    """Of two classes, the one whose F1 is reported."""
    separator: str | None = Field(None, min_length=1)
    """What stands between a row's labels."""
    group: str | None = None
    """A column, such as a customer, whose rows stay on one side of every split that is cut. `none` for none."""
    sentence: str | None = None
    """In a table with a word on each row, the column that says which sentence it is in."""
    metric: str | None = None
    """One of its kind's, to lead the table."""
    symmetric: bool = False
    """Whether the two texts of a pair can be swapped."""
    validation_share: float = Field(0.2, gt=0, le=0.5)
    """Without a validation file, this share of the rows is cut off."""
    split_seed: int = Field(0, ge=0, lt=2**32)
    split_by: Literal["strata", "hash"] = "strata"
    """By a hash of its text, a row stays on its side when others are added. Strata give each class its exact share."""
    encoding: str | None = None
    sheet: str | None = None
    header: bool = True
    """Without one, the columns are named 1, 2, 3 and so on."""

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            "a".encode(name or "utf-8")
        except (LookupError, ValueError):
            raise ValueError(f"there is no encoding '{name}'. Name one such as utf-8, windows-1250 or gbk.") from None
        return name

    @property
    def files(self) -> dict[str, str]:
        splits = ("train",) if self.is_hub else ("train", "validation", "test")
        return {split: path for split in splits if (path := getattr(self, split))}

    @property
    def is_hub(self) -> bool:
        return self.train.startswith(HUB)

    def changed(self, **fields: Any) -> "OwnData":
        return self.model_copy(update=fields)


class AmbiguousDataError(EvalcoreError):
    """A wrong guess would change a number. Any of `fields` settles it: `advice` says how, and a page offers them."""

    def __init__(self, problem: str, advice: str | Message, *fields: str) -> None:
        super().__init__(Message("{} {}", problem, advice))
        self.problem, self.fields = problem, fields
