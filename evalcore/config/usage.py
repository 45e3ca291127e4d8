"""How to feed an exported model. A stock model folder cannot say this, so it is saved beside the weights."""

from pydantic import BaseModel

from evalcore.data.task import Task

USAGE_FILE = "evalcore.json"


class Usage(BaseModel):
    task: Task
    is_pair: bool | None = None
    """None where it is not known, and the file decides."""
    columns: dict[str, str | list[str]] = {}
    """By role: those of the training file."""
    max_length: int | None = None
    stride: int = 128
    threshold: float | None = None
    keeps_special_tokens: bool = False
