"""An evaluation: one run's predictions on one further set of rows."""

import hashlib
import json
from typing import Any

import pandas as pd
from pydantic import model_validator

from evalcore.config.base import Spec
from evalcore.data.dataset import Dataset

KEY_PREFIX = "set-"


class Evaluation(Spec):
    """What to score. It is no part of a run's id, so one more of these moves no run and no score.

    Studies share runs, and may give one name to different rows. So a run stores each evaluation under its `key`, and a
    study gives it its name when it is read.
    """

    data: Dataset
    """It has one split, with the name that the study gave the set."""
    max_length: int | None = None
    """The length at which its rows are read, if they need more than the run's."""

    @model_validator(mode="before")
    @classmethod
    def _stored_as_a_dataset(cls, fields: Any) -> Any:
        """Until workspace format 6, a stored spec had only the data."""
        return {"data": fields} if isinstance(fields, dict) and "fingerprint" in fields else fields

    @classmethod
    def takes(cls, name: Any, value: Any) -> bool:
        return True  # `extra="forbid"` refuses unknown fields, after the conversion above.

    @property
    def name(self) -> str:
        return next(iter(self.data.rows))

    @property
    def rows_identity(self) -> list[Any]:
        return [self.data.fingerprint, list(self.data.task.labels), self.data.task.merged_labels]

    @property
    def key(self) -> str:
        """Return the name of its split in a run's files. With the run's id, this identifies the evaluation."""
        decisive = json.dumps([self.rows_identity, self.max_length], sort_keys=True)
        return KEY_PREFIX + hashlib.sha256(decisive.encode()).hexdigest()[:20]

    def read(self) -> pd.DataFrame:
        return self.data.read(self.name)
