"""From a study's description of its own data to a task and its splits."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from evalcore.errors import EvalcoreError, suggest
from evalcore.paths import expanded, hub_name
from evalcore.processes import ask
from evalcore.tasks.kind import kind_named
from evalcore.tasks.own.columns import KNOWN_NAMES, holds_sentences, unused_columns
from evalcore.tasks.own.files import read_table
from evalcore.tasks.own.guess import guess
from evalcore.tasks.own.parquet import read_parquet
from evalcore.tasks.own.source import HUB, OwnData
from evalcore.tasks.own.splitting import held_out, shared_rows
from evalcore.tasks.own.tables import RawTable, is_blank
from evalcore.tasks.own.values import as_text, class_name
from evalcore.tasks.task import Task
from evalcore.tasks.text import is_a_guess

_MOST_OTHERS, _LONGEST_VALUE = 50, 100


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
    encoding: str | None
    """The training file's, if it is text."""
    others: dict[str, pd.DataFrame]
    """By scored split: the columns that are not used, as text."""


def read_tables(source: OwnData) -> dict[str, RawTable]:
    known = [*KNOWN_NAMES, *filter(None, (source.text, source.text2, source.label)), *source.options]
    if not source.train.startswith(HUB):
        options = (known, source.sheet, source.header, source.encoding)
        return {split: read_table(expanded(file), *options) for split, file in source.files.items()}
    if len(source.files) > 1:
        raise EvalcoreError(f"{source.train} brings its own splits, so leave out `validation` and `test`.")
    with tempfile.TemporaryDirectory() as folder:
        try:
            files = ask("evalcore.tasks.own.hub", {"name": hub_name(source.train.removeprefix(HUB)), "folder": folder})
        except EvalcoreError as error:
            raise EvalcoreError(f"Cannot use {source.train}: {error}") from error
        return {s: replace(read_parquet(Path(f)), source=f"{source.train} ({s})") for s, f in files.items()}


def load_own(name: str, source: OwnData, tables: dict[str, RawTable] | None = None) -> Loaded:
    given = tables or read_tables(source)
    columns = guess(given["train"], source)
    kind = kind_named(columns.kind or "")
    tables = {split: _without_skipped(table, columns) for split, table in given.items()}
    splits = {split: kind.read_rows(table, columns) for split, table in tables.items()}
    task = _task(name, columns, splits, tables)
    whole, notes = splits["train"], [note for table in tables.values() for note in table.notes]
    warnings = [warning for table in tables.values() for warning in table.warnings]
    warnings += kind(task).warnings(whole, tables["train"])
    if not source.encoding:
        warnings += filter(None, map(_encoding_warning, tables.values()))
    if unused := [column for column in unused_columns(tables["train"], columns) if column not in kind.also_reads]:
        texts = [column for column in unused if holds_sentences(tables["train"], column)]
        if texts and not source.text2 and "text2" in kind.roles:
            warnings.append(
                f"{tables['train'].source}: the text in {', '.join(texts)} is not used. Name the columns to use "
                "with `text` and `text2`, or set `text2: none`."
            )
        notes.append(f"Columns that are not used: {', '.join(unused[:20])}.")
    others = {split: _others(table, columns, kind.also_reads) for split, table in tables.items() if split != "train"}
    if "validation" not in splits:
        held = held_out(whole, kind(task), source)
        others["validation"] = _others(tables["train"], columns, kind.also_reads)[held].reset_index(drop=True)
        splits |= {"train": whole[~held].reset_index(drop=True), "validation": whole[held].reset_index(drop=True)}
        if held.sum() < 2:
            warnings.append(
                f"The validation split of {name} has fewer than 2 rows, since there are too few different "
                f"{'contexts' if kind.context_column else 'texts'} to cut one. Give it a validation file."
            )
    caveats = [task.caveat] if task.caveat else []
    for split, table in tables.items():
        if skipped := len(given[split].places) - len(table.places):
            labels = " or ".join(source.skip_labels)
            caveats.append(f"{skipped:,} rows labelled {labels} are left out of the {split} file of {name}.")
        if split != "train" and len(shared := shared_rows(splits["train"], splits[split])):
            caveats.append(
                f"{len(shared):,} of the {len(splits[split]):,} {split} rows of {name} are also training rows."
            )
            warnings.append(f"{caveats[-1]} That flatters the score. The first is {table.where(shared[0])}.")
    task = task.model_copy(
        update={"rows": {split: len(frame) for split, frame in splits.items()}, "caveat": " ".join(caveats)}
    )
    return Loaded(
        task,
        columns,
        whole,
        splits,
        notes,
        warnings,
        tables["train"].encoding,
        {split: frame for split, frame in others.items() if len(frame.columns)},
    )


def _others(table: RawTable, columns: OwnData, also_read: tuple[str, ...]) -> pd.DataFrame:
    def text(value: object) -> str:
        return "" if is_blank(value) else as_text(value).strip()[:_LONGEST_VALUE].encode(errors="replace").decode()

    used = {table.find(name) for name in (columns.text, columns.text2, columns.label, *columns.options) if name}
    names = [name for name in unused_columns(table, columns) if name not in (*used, *also_read)][:_MOST_OTHERS]
    return pd.DataFrame({name: list(map(text, table.columns[name])) for name in names}, range(len(table.places)))


def _without_skipped(table: RawTable, columns: OwnData) -> RawTable:
    """A copy, which has no warnings yet."""
    if not columns.skip_labels:
        return replace(table, warnings=[])
    skipped = set(map(class_name, columns.skip_labels))
    labels = ("" if is_blank(label) else as_text(label) for label in table.columns[table.need(columns.label or "")])
    kept = [index for index, label in enumerate(labels) if class_name(label) not in skipped]
    values = {name: [column[index] for index in kept] for name, column in table.columns.items()}
    return replace(table, columns=values, places=[table.places[index] for index in kept], warnings=[])


def _encoding_warning(table: RawTable) -> str:
    """A person can check a guess on a word that depends on it."""
    if not (table.encoding and is_a_guess(table.encoding)):
        return ""
    texts = (as_text(value) for row in zip(*table.columns.values(), strict=True) for value in row)
    word = next((word for text in texts if not text.isascii() for word in text.split() if not word.isascii()), "")
    return word and (
        f"{table.source} is read as {table.encoding}, with words such as '{word[:30]}'. "
        "If that is garbled, name its `encoding`."
    )


def _task(name: str, columns: OwnData, splits: dict[str, pd.DataFrame], tables: dict[str, RawTable]) -> Task:
    kind = kind_named(columns.kind or "")
    if columns.label_names and not kind.has_label_names:
        raise EvalcoreError(f"{name}: a {columns.kind} task has no `label_names`.")
    symmetric = columns.symmetric and "text2" in splits["train"] and kind.may_be_symmetric
    fields = {"metrics": (), "symmetric": symmetric} | kind.define(splits, tables, columns)
    task = Task(name=name, title=name, kind=columns.kind, fixed_metric=columns.metric is not None, **fields)
    metrics = task.metrics or kind(task).metric_names
    if columns.metric and columns.metric not in metrics:
        raise EvalcoreError(f"The metric '{columns.metric}' does not fit {name}. {suggest(columns.metric, metrics)}")
    return task.model_copy(update={"metrics": tuple(sorted(metrics, key=lambda metric: metric != columns.metric))})
