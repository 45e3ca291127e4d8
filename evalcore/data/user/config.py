"""The settings of a task under a study's `data`."""

from datetime import date
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from evalcore.data.task import KindName
from evalcore.errors import EvalcoreError, Message

HUB = "hub:"
CUT = "none"
"""As `validation`, this asks for a split that is cut from the training rows."""
MOST_FOLDS = 20
CopiesChoice = Literal["leave_out", "keep_near", "keep"]


class DatasetConfig(BaseModel):
    """How to read a user's data. Whatever is left out is guessed from the training file."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, use_attribute_docstrings=True)

    train: str = Field(min_length=1)
    """A file, or hub:REPOSITORY[:CONFIG], which brings its own splits."""
    validation: str | None = None
    """A file, or the name of a split on the hub. With `none`, or with no other split, one is cut from `train`."""
    test: str | None = None
    """A file, or the name of a split on the hub. It is not scored if it has no labels."""
    kind: KindName | None = None
    """The shape of the problem."""
    text: str | None = None
    """The text column. For a span task it is the question, and for a choice task the context."""
    text2: str | None = None
    """The second text of a pair, or `none`. For a span task it is the context, and for a choice task the question."""
    label: str | None = None
    """The column of labels, scores, answers or tags."""
    options: tuple[str, ...] = ()
    """For a choice task: one column of lists, or a column for each option. For multilabel: a column for each label."""
    label_names: tuple[str, ...] = ()
    """What the labels 0, 1, 2 and so on stand for."""
    skip_labels: tuple[str, ...] = ()
    """Rows with one of these labels are left out."""
    keep_labels: tuple[str, ...] = ()
    """Labels that are classes of their own: -1 where it does not mean "unlabelled", 1.10 beside 1.1, or a new one."""
    positive: str | None = None
    """For two classes: the one whose F1 is reported."""
    separator: str | None = Field(None, min_length=1)
    """The separator between a row's labels."""
    group: str | None = None
    """A column such as a customer id, or `none`. Rows that share its value stay on one side of every split that is cut.
    """
    split_column: str | None = None
    """A column of the training file that holds train, validation and test, or the numbers of folds. Or `none`."""
    copies: CopiesChoice | None = None
    """Training rows that copy or nearly copy a scored row are left out. `keep_near` keeps the latter, `keep` all."""
    sentence: str | None = None
    """For a table with a word on each row: the column that says which sentence a word is in."""
    metric: str | None = None
    """The metric that leads the table."""
    symmetric: bool = False
    """Whether the two texts of a pair can be swapped."""
    folds: int | None = Field(None, ge=2, le=MOST_FOLDS)
    """Score every row by cross-validation with this many folds, instead of cutting off a validation split."""
    validation_share: float = Field(0.2, gt=0, le=0.5)
    """The share of rows that is cut off for validation, if there is no validation file."""
    split_seed: int = Field(0, ge=0, lt=2**32)
    """The seed of the validation split or the folds that are cut."""
    split_by: Literal["strata", "hash"] = "strata"
    """`strata` gives each class its exact share. With `hash`, a row stays on its side when other rows are added."""
    time_column: str | None = None
    """A column of dates, or of numbers in the order of time. The latest rows are cut off for validation."""
    scored_from: str | None = None
    """With `time_column`: the first day that is scored, as in 2026-09-01. It takes the place of `validation_share`."""
    time_format: str | None = None
    """The format of those dates, as in %d/%m/%Y. It is needed only if nothing in them says which number is the day."""
    encoding: str | None = None
    """The encoding of a text file, such as `windows-1250` or `gbk`."""
    sheet: str | None = None
    """The sheet of a workbook."""
    header: bool = True
    """With `false`, the columns are named 1, 2, 3 and so on."""

    @field_validator("scored_from", mode="before")
    @classmethod
    def _date_as_text(cls, value: Any) -> Any:
        return value.isoformat() if isinstance(value, date) else value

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
        paths = {split: getattr(self, split) for split in splits}
        return {split: path for split, path in paths.items() if path and (split, path) != ("validation", CUT)}

    @property
    def is_hub(self) -> bool:
        return self.train.startswith(HUB)

    def changed(self, **fields: Any) -> "DatasetConfig":
        return self.model_copy(update=fields)


class AmbiguousDataError(EvalcoreError):
    """The data could be read in two ways, and a wrong guess would change a number.

    Setting any of `fields` resolves it. A terminal prints `advice`, and a page offers the choices.
    """

    def __init__(self, problem: str, advice: str | Message, *fields: str) -> None:
        super().__init__(Message("{} {}", problem, advice))
        self.problem = problem
        self.fields = fields
