"""From a study's description of its own data to a task and its splits."""

import string
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from evalcore.errors import EvalcoreError, suggest
from evalcore.paths import expanded, hub_name
from evalcore.processes import ask
from evalcore.tasks.own.guess import KNOWN_NAMES, guess
from evalcore.tasks.own.rows import to_rows
from evalcore.tasks.own.source import HUB, OwnData
from evalcore.tasks.own.splitting import held_out, shared_rows
from evalcore.tasks.own.tables import RawTable, read_parquet, read_table
from evalcore.tasks.own.values import in_order
from evalcore.tasks.task import Task

MAX_CLASSES = 1000
_METRICS = {
    "classification": ("accuracy", "macro_f1", "matthews", "f1"),
    "regression": ("spearman", "pearson"),
    "span": ("f1", "em"),
    "choice": ("accuracy",),
}


@dataclass(frozen=True)
class Loaded:
    task: Task
    columns: OwnData
    """With every guess filled in."""
    whole: pd.DataFrame
    """The training file's rows, before any validation split is cut from them."""
    splits: dict[str, pd.DataFrame]
    notes: list[str]
    warnings: list[str]


def read_tables(source: OwnData) -> dict[str, RawTable]:
    known = [*KNOWN_NAMES, *filter(None, (source.text, source.text2, source.label)), *source.options]
    if not source.train.startswith(HUB):
        return {s: read_table(expanded(f), known, source.sheet, source.header) for s, f in source.files.items()}
    if len(source.files) > 1:
        raise EvalcoreError(f"{source.train} brings its own splits, so leave out `validation` and `test`.")
    with tempfile.TemporaryDirectory() as folder:
        try:
            files = ask("evalcore.tasks.own.hub", {"name": hub_name(source.train.removeprefix(HUB)), "folder": folder})
        except EvalcoreError as error:
            raise EvalcoreError(f"Cannot use {source.train}: {error}") from error
        return {s: replace(read_parquet(Path(f)), source=f"{source.train} ({s})") for s, f in files.items()}


def load_own(name: str, source: OwnData, tables: dict[str, RawTable] | None = None) -> Loaded:
    tables = tables or read_tables(source)
    columns = guess(tables["train"], source)
    splits = {split: to_rows(table, columns) for split, table in tables.items()}
    task = _task(name, columns, splits, tables)
    if task.kind == "classification":
        ids = {label: index for index, label in enumerate(task.labels)}
        splits = {split: rows.assign(label=rows["label"].map(ids)) for split, rows in splits.items()}
    whole, notes, warnings = splits["train"], [note for table in tables.values() for note in table.notes], []
    if task.kind == "classification" and (lone := whole["label"].drop_duplicates(keep=False).tolist()):
        where = tables["train"].where(whole["label"].tolist().index(lone[0]))
        warnings.append(f"{where}: no other row has the label '{task.labels[lone[0]][:40]}'. Is it a slip?")
    if "validation" not in splits:
        held = held_out(whole, task.kind, source.validation_share, source.split_seed)
        splits |= {"train": whole[~held].reset_index(drop=True), "validation": whole[held].reset_index(drop=True)}
    caveats = []
    for split, table in tables.items():
        if split != "train" and len(shared := shared_rows(splits["train"], splits[split])):
            caveats.append(
                f"{len(shared):,} of the {len(splits[split]):,} {split} rows of {name} are also training rows."
            )
            warnings.append(f"{caveats[-1]} That flatters the score. The first is {table.where(shared[0])}.")
    rows = {split: len(own) for split, own in splits.items()}
    return Loaded(
        task.model_copy(update={"rows": rows, "caveat": " ".join(caveats)}), columns, whole, splits, notes, warnings
    )


def _task(name: str, columns: OwnData, splits: dict[str, pd.DataFrame], tables: dict[str, RawTable]) -> Task:
    assert columns.kind is not None
    kind, train = columns.kind, splits["train"]
    labels: tuple[str, ...] = ()
    if kind == "classification":
        labels = _classes(splits, tables, columns)
    elif kind == "choice":
        labels = tuple(string.ascii_uppercase[: len(train["options"][0])])
        for split, rows in splits.items():
            if len(rows["options"][0]) != len(labels):
                raise EvalcoreError(f"{tables[split].source} has other than the training rows' {len(labels)} options.")
    metrics = [own for own in _METRICS[kind] if own != "f1" or kind == "span" or len(labels) == 2]
    if columns.metric and columns.metric not in metrics:
        raise EvalcoreError(f"The metric '{columns.metric}' does not fit {name}. {suggest('', metrics)}")
    return Task(
        name=name,
        title=name,
        kind=kind,
        labels=labels,
        metrics=tuple(sorted(metrics, key=lambda metric: metric != columns.metric)),
        fixed_metric=columns.metric is not None,
        symmetric=columns.symmetric and "text2" in train and kind in ("classification", "regression"),
        unanswerable=kind == "span" and any((rows["label"] < 0).any() for rows in splits.values()),
        zero_shot="choice"
        if kind == "choice"
        else "sentiment"
        if labels == ("negative", "positive") and "text2" not in train
        else None,
    )


def _classes(splits: dict[str, pd.DataFrame], tables: dict[str, RawTable], columns: OwnData) -> tuple[str, ...]:
    labels = in_order(set(splits["train"]["label"]))
    if not 2 <= len(labels) <= MAX_CLASSES:
        raise EvalcoreError(
            f"{tables['train'].source}: '{columns.label}' has {len(labels):,} different values, and a classification "
            f"takes 2 to {MAX_CLASSES:,}. Name another column with `label`, or another `kind`."
        )
    for split, rows in splits.items():
        for index, label in rows["label"][~rows["label"].isin(labels)].items():
            raise EvalcoreError(
                f"{tables[split].where(index)}: the label '{label[:40]}' is in no training row. "
                f"{suggest(label, labels[:30])}"
            )
    return labels
