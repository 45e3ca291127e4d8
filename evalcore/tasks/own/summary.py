"""What would be read from a user's data, for them to check."""

from typing import Any

from evalcore.tasks.kind import kind_of
from evalcore.tasks.own.columns import used_columns
from evalcore.tasks.own.load import Loaded

FIRST_ROWS = 5


def summarise(loaded: Loaded) -> dict[str, Any]:
    task, columns, whole = loaded.task, loaded.columns, loaded.whole
    kind = kind_of(task)
    summary = {
        "kind": task.kind,
        "encoding": loaded.encoding,
        "columns": used_columns(columns),
        "rows": len(whole),
        "labels": kind.label_counts(whole),
    }
    if task.kind == "classification" and len(task.labels) == 2 and task.positive is not None:
        summary["positive"] = task.spelt_labels[task.positive]
    if kind.is_continuous:
        summary["scores"] = whole["label"].agg(["min", "mean", "max"]).round(9).to_dict()
    first_rows = kind.readable(whole[:FIRST_ROWS]).to_dict("records")
    return summary | {"splits": task.rows, "first_rows": first_rows, "warnings": loaded.warnings}
