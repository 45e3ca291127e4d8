"""Read the samples that lm-evaluation-harness writes with --log_samples."""

from typing import Any

import numpy as np
import pandas as pd

from evalcore.data.kind import Kind
from evalcore.data.kind_reader import reader_of
from evalcore.data.readers import values
from evalcore.data.readers.tables import RawTable
from evalcore.errors import EvalcoreError, one_line


def are_samples(table: RawTable) -> bool:
    return {"doc_id", "filtered_resps"} <= table.columns.keys()


def read_predictions(table: RawTable, kind: Kind, rows: pd.DataFrame) -> list[Any]:
    """Return the predictions in the split's order, by `doc_id`. A run on several GPUs writes them in another order."""
    numbers = values.read_numbers(table, "doc_id")
    if sorted(numbers) != list(range(len(rows))):
        raise EvalcoreError(
            f"{table.source} must have one sample for each of the split's {len(rows):,} rows, and has "
            f"{len(numbers):,} for {len(set(numbers)):,}. Run it on the whole split, with one filter."
        )
    table = table.rows(np.argsort(numbers).tolist())
    try:
        responses = table.columns["filtered_resps"]
        if all(len(row) == 1 and isinstance(row[0], str) for row in responses):  # generated text
            generated = RawTable(table.source, {"answer": [row[0] for row in responses]}, table.places)
            return reader_of(kind.task).read_predictions(generated, "answer")
        if not kind.has_one_class:
            raise EvalcoreError(f"{table.source} has choices, and {kind.task.title} is a {kind.task.kind} task.")
        return _chosen_classes(table, rows["label"].to_numpy(), len(kind.task.labels), "options" in rows)
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise EvalcoreError(f"{table.source} is not as lm-evaluation-harness writes it: {one_line(error)}") from error


def _chosen_classes(table: RawTable, labels: np.ndarray, classes: int, has_options: bool) -> list[int]:
    """Pick the choice with the highest log-likelihood, as its `acc` does. The true labels map choices to classes."""
    responses = table.columns["filtered_resps"]
    chosen = np.array([np.argmax([float(choice[0]) for choice in row[:classes]]) for row in responses])
    targets = [] if has_options else [_target(table, index) for index in range(len(labels))]
    class_of = dict(zip(targets, labels.tolist(), strict=False)) or {index: index for index in range(classes)}
    unseen = set(range(classes)) - class_of.keys()
    if len(unseen) == 1:
        class_of[min(unseen)] = min(set(range(classes)) - set(class_of.values()))
    predicted = np.array([class_of.get(choice, -1) for choice in chosen])
    is_odd = predicted < 0
    if targets:
        is_odd |= np.array([class_of[target] for target in targets]) != labels
    if "acc" in table.columns:
        is_odd |= (predicted == labels) != np.array(table.columns["acc"], float).astype(bool)
    if is_odd.any():
        raise EvalcoreError(
            f"{table.where(int(is_odd.argmax()))}: its target is not the label of the split's row. Was it run on the "
            "same split, in the same order?"
        )
    return predicted.tolist()


def _target(table: RawTable, index: int) -> int:
    """Return the index of the correct choice. The file gives either the index or the text."""
    target = str(table.columns["target"][index]).strip()
    if target.isdecimal():
        return int(target)
    requests = table.columns["arguments"][index]
    texts = [pair["arg_1"] for pair in requests.values()] if isinstance(requests, dict) else [p[1] for p in requests]
    return [text.strip() for text in texts].index(target)
