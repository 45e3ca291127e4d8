"""From one split's predictions to its entries in a run's result. This needs no torch."""

import pandas as pd

from evalcore.spec.run import SplitResult
from evalcore.tasks.metrics import collapsed, score
from evalcore.tasks.task import Task


def split_results(
    task: Task, split: str, predictions: pd.DataFrame, fingerprint: str, subset: str
) -> dict[str, SplitResult]:
    """The split itself, and each of its parts."""
    parts = {f"{split}:{part}": own for part, own in predictions.groupby("part")} if task.parts else {}
    return {
        name: SplitResult(
            metrics=score(task, own),
            collapsed=collapsed(task, own),
            rows=len(own),
            fingerprint=fingerprint,
            subset=subset,
        )
        for name, own in ({split: predictions} | parts).items()
    }
