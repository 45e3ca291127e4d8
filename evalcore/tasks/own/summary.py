"""What would be read from a user's data, for them to check."""

from typing import Any

import pandas as pd

from evalcore.tasks.own.guess import NO_COLUMN
from evalcore.tasks.own.load import Loaded
from evalcore.tasks.own.source import OwnData
from evalcore.tasks.task import Task

FIRST_ROWS = 5


def label_counts(task: Task, rows: pd.DataFrame) -> dict[str, int]:
    """Empty for a regression."""
    if task.kind == "span":
        return {"answerable": int((rows["label"] >= 0).sum()), "unanswerable": int((rows["label"] < 0).sum())}
    return {name: int((rows["label"] == index).sum()) for index, name in enumerate(task.labels)}


def readable(task: Task, rows: pd.DataFrame) -> pd.DataFrame:
    if task.kind == "span":
        return rows.drop(columns="label")
    return rows.assign(label=[task.labels[label] for label in rows["label"]]) if task.labels else rows


def used_columns(columns: OwnData) -> dict[str, Any]:
    named = {role: getattr(columns, role) for role in ("text", "text2", "label", "options")}
    return {role: name for role, name in named.items() if name and name != NO_COLUMN}


def summarise(loaded: Loaded) -> dict[str, Any]:
    task, columns, whole = loaded.task, loaded.columns, loaded.whole
    summary = {
        "kind": task.kind,
        "columns": used_columns(columns),
        "rows": len(whole),
        "labels": label_counts(task, whole),
    }
    if task.kind == "regression":
        summary["scores"] = whole["label"].agg(["min", "mean", "max"]).round(9).to_dict()
    first_rows = readable(task, whole[:FIRST_ROWS]).to_dict("records")
    return summary | {"splits": task.rows, "first_rows": first_rows, "warnings": loaded.warnings}
