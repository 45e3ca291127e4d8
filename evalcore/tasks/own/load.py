"""From a study's description of its own data to a task and its splits."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from evalcore.errors import EvalcoreError, suggest
from evalcore.paths import expanded, hub_name
from evalcore.processes import ask
from evalcore.tasks.kind import kind_named, kind_of
from evalcore.tasks.own.columns import KNOWN_NAMES
from evalcore.tasks.own.guess import guess
from evalcore.tasks.own.source import HUB, OwnData
from evalcore.tasks.own.splitting import held_out, shared_rows
from evalcore.tasks.own.tables import RawTable, read_parquet, read_table
from evalcore.tasks.task import Task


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
    splits = {split: kind_named(columns.kind or "").read_rows(table, columns) for split, table in tables.items()}
    task = _task(name, columns, splits, tables)
    whole, notes = splits["train"], [note for table in tables.values() for note in table.notes]
    warnings = kind_of(task).warnings(whole, tables["train"])
    if "validation" not in splits:
        held = held_out(whole, kind_of(task), source.validation_share, source.split_seed)
        splits |= {"train": whole[~held].reset_index(drop=True), "validation": whole[held].reset_index(drop=True)}
    caveats = []
    for split, table in tables.items():
        if split != "train" and len(shared := shared_rows(splits["train"], splits[split])):
            caveats.append(
                f"{len(shared):,} of the {len(splits[split]):,} {split} rows of {name} are also training rows."
            )
            warnings.append(f"{caveats[-1]} That flatters the score. The first is {table.where(shared[0])}.")
    rows = {split: len(frame) for split, frame in splits.items()}
    return Loaded(
        task.model_copy(update={"rows": rows, "caveat": " ".join(caveats)}), columns, whole, splits, notes, warnings
    )


def _task(name: str, columns: OwnData, splits: dict[str, pd.DataFrame], tables: dict[str, RawTable]) -> Task:
    kind = kind_named(columns.kind or "")
    symmetric = columns.symmetric and "text2" in splits["train"] and kind.may_be_symmetric
    fields = {"metrics": (), "symmetric": symmetric} | kind.define(splits, tables, columns)
    task = Task(name=name, title=name, kind=columns.kind, fixed_metric=columns.metric is not None, **fields)
    metrics = task.metrics or kind(task).metric_names
    if columns.metric and columns.metric not in metrics:
        raise EvalcoreError(f"The metric '{columns.metric}' does not fit {name}. {suggest(columns.metric, metrics)}")
    return task.model_copy(update={"metrics": tuple(sorted(metrics, key=lambda metric: metric != columns.metric))})
