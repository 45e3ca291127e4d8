"""What a task is, apart from where its rows come from."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Kind = Literal["classification", "regression", "span"]


class Task(BaseModel):
    """A task's rows are frames with the columns `text`, `text2` (for a pair) and `label`.

    A span task has the question in `text`, the context in `text2`, the first answer's character offset in `label`
    (−1 for no answer) and every gold answer in `answers`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    title: str
    kind: Kind
    metrics: tuple[str, ...]
    """The metrics that papers report. The first judges collapse and picks the best epoch."""
    labels: tuple[str, ...] = ()
    """Class names, in the order of their ids."""
    score_range: tuple[float, float] | None = None
    rows: dict[str, int] = {}
    """The official row count of each labelled split, by which a subset is noticed."""
    symmetric: bool = False
    """Whether the two texts of a pair can be swapped."""
    unanswerable: bool = False
    """Whether a question may have no answer."""
    caveat: str = ""
    """Said beneath every table that shows the task."""
