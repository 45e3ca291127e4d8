"""How a study names its own data."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from evalcore.tasks.task import KindName

HUB = "hub:"


class OwnData(BaseModel):
    """Whatever is left out is guessed from the training file."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    train: str = Field(min_length=1)
    """A file, or hub:REPOSITORY[:CONFIG], which brings its own splits."""
    validation: str | None = None
    test: str | None = None
    kind: KindName | None = None
    text: str | None = None
    """The column with the text; for a span task the question, and for a choice task the context."""
    text2: str | None = None
    """The second text of a pair; for a span task the context, and for a choice task the question. `none` for none."""
    label: str | None = None
    options: tuple[str, ...] = ()
    """For a choice task: one column of lists, or a column for each option."""
    metric: str | None = None
    """One of its kind's, to lead the table."""
    symmetric: bool = False
    """Whether the two texts of a pair can be swapped."""
    validation_share: float = Field(0.2, gt=0, le=0.5)
    """Without a validation file, this share of the rows is cut off."""
    split_seed: int = Field(0, ge=0, lt=2**32)
    sheet: str | None = None
    header: bool = True
    """Without one, the columns are named 1, 2, 3 and so on."""

    @property
    def files(self) -> dict[str, str]:
        return {split: path for split in ("train", "validation", "test") if (path := getattr(self, split))}

    def changed(self, **fields: Any) -> "OwnData":
        return self.model_copy(update=fields)
