"""From one split's predictions to its entries in a run's result. This needs no torch."""

import pandas as pd

from evalcore.spec.run import SplitResult
from evalcore.tasks.kind import kind_of
from evalcore.tasks.task import Task


def split_results(
    task: Task, split: str, predictions: pd.DataFrame, fingerprint: str, subset: str
) -> dict[str, SplitResult]:
    """The split itself, and each of its parts."""
    parts = {f"{split}:{part}": rows for part, rows in predictions.groupby("part")} if task.parts else {}
    return {
        name: SplitResult(
            metrics=kind_of(task).score(rows),
            collapsed=kind_of(task).is_collapsed(rows),
            rows=len(rows),
            fingerprint=fingerprint,
            subset=subset,
        )
        for name, rows in ({split: predictions} | parts).items()
    }
