"""Rows from the Hugging Face hub. Runs as its own process, because `datasets` imports torch."""

from pathlib import Path
from typing import Any

import datasets
import pandas as pd

from evalcore.errors import EvalcoreError
from evalcore.processes import answer
from evalcore.tasks.catalogue import Entry, Hub, find
from evalcore.tasks.choice_files import choice_frame
from evalcore.tasks.dataset import freeze
from evalcore.tasks.labels import parse_labels
from evalcore.tasks.squad_file import span_frame


def download(question: dict[str, Any]) -> Any:
    entry = find(question["task"])
    hub = entry.hub
    assert hub is not None
    if "test_set" in question:
        config, split = question["test_set"]
        rows = datasets.load_dataset(hub.repository, config, split=split).sort("idx").to_dict()
        return [rows[name] for name in hub.columns[:-1]]
    loaded = datasets.load_dataset(hub.repository, hub.config)
    # Only the labelled splits: GLUE's other test splits carry the label −1.
    splits = {split: _frame(entry, hub, loaded[hub.splits.get(split, split)], split) for split in entry.task.rows}
    return freeze(entry.task, splits, f"hub: {hub.repository}", Path(question["root"])).model_dump(mode="json")


def _frame(entry: Entry, hub: Hub, rows: Any, split: str) -> pd.DataFrame:
    source = f"{hub.repository} ({split})"
    if entry.task.kind == "choice":
        placed = ((f"{source}, row {number}", row) for number, row in enumerate(rows.to_list(), start=1))
        return choice_frame(placed, entry.task, source)
    table = rows.to_dict()
    *texts, labels = (table[name] for name in hub.columns)
    if entry.task.kind == "span":
        questions = zip(*texts, (a["text"] for a in labels), (a["answer_start"] for a in labels), strict=True)
        return span_frame(questions, entry.task, source)
    if any(text is None for column in texts for text in column):
        raise EvalcoreError(f"{source} has a row without text.")
    # The hub stores scores as float32. Six decimals give back the published figure, as read from a folder.
    values = [f"{label:.6f}" if entry.task.kind == "regression" else str(label) for label in labels]
    frame = pd.DataFrame(dict(zip(("text", "text2"), texts, strict=False)))
    return frame.assign(label=parse_labels(entry.task, values, range(1, len(values) + 1), source))


if __name__ == "__main__":
    answer(download)
