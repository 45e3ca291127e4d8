"""How to prepare inputs for an exported model. It is saved beside the weights, since config.json cannot say it."""

from pydantic import BaseModel

from evalcore.data.task import Task

INPUT_FORMAT_FILE = "evalcore.json"


class InputFormat(BaseModel):
    task: Task
    is_pair: bool | None = None
    """None if it is not known. The input file then decides."""
    columns: dict[str, str | list[str]] = {}
    """The columns of the training file, by role."""
    max_length: int | None = None
    stride: int = 128
    threshold: float | None = None
    keeps_special_tokens: bool = False
