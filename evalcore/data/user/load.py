"""Load a user's data: from its `DatasetConfig` to a task and its splits."""

import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from evalcore.data.kind import Kind, kind_named, kind_of
from evalcore.data.kind_reader import reader_named
from evalcore.data.kind_scorer import scorer_of
from evalcore.data.readers.files import read_table
from evalcore.data.readers.hub import download_splits
from evalcore.data.readers.parquet import read_parquet
from evalcore.data.readers.tables import RawTable, normalise_name
from evalcore.data.readers.text import is_code_page
from evalcore.data.readers.values import as_text, read_strings
from evalcore.data.task import Task
from evalcore.data.user.columns import KNOWN_NAMES, NO_COLUMN, holds_sentences, unused_columns, used_columns
from evalcore.data.user.config import HUB, DatasetConfig
from evalcore.data.user.cutting import HOW_TO_CUT, needs_a_cut, with_cut_split, with_folds, with_time_split
from evalcore.data.user.examples import as_examples
from evalcore.data.user.guess import guess_config
from evalcore.data.user.origins import others_of
from evalcore.data.user.preparing import PreparedRows, prepare_rows
from evalcore.data.user.skipping import labelled_tables
from evalcore.data.user.split_column import guess_split_column, has_folds, read_folds, split_tables
from evalcore.errors import EvalcoreError, Message, field_path, suggest_name
from evalcore.notes import Note, texts_of
from evalcore.system.paths import expand_home, require_hub_name
from evalcore.system.processes import in_subprocess

_WEIGHTS = re.compile(r"(sample|example|instance|row)?weights?")


@dataclass(frozen=True)
class LoadedData(PreparedRows):
    columns: DatasetConfig
    """The config, with every guess filled in."""
    whole: pd.DataFrame
    """The training file's rows, before any are cut off or left out as copies."""
    encoding: str | None
    """The encoding of the training file, if it is text."""
    is_cut: bool
    """Whether evalcore cut its validation split."""

    @property
    def remarks(self) -> list[str]:
        return texts_of([*self.notes, *self.task.notes], "launch", "data")

    @property
    def warnings(self) -> list[str]:
        return texts_of(self.notes, "warning")


def read_tables(source: DatasetConfig) -> dict[str, RawTable]:
    if source.is_hub:
        return _hub_tables(source)
    named = (
        source.text,
        source.text2,
        source.label,
        source.group,
        source.sentence,
        source.split_column,
        source.time_column,
        *source.options,
    )
    options = ([*KNOWN_NAMES, *filter(None, named)], source.sheet, source.header, source.encoding)
    return {split: as_examples(read_table(expand_home(file), *options), source) for split, file in source.files.items()}


def _hub_tables(source: DatasetConfig) -> dict[str, RawTable]:
    with tempfile.TemporaryDirectory() as folder:
        repository = require_hub_name(source.train.removeprefix(HUB))
        try:
            used, notes = in_subprocess(download_splits)(repository, source.validation, source.test, Path(folder))
        except EvalcoreError as error:
            raise EvalcoreError(Message("Cannot use {}: {}", source.train, error)) from error
        tables = {
            split: replace(read_parquet(Path(folder, split)), source=f"{source.train} ({name})")
            for split, name in used.items()
        }
    tables["train"].notes.extend(notes)
    return tables


@dataclass(frozen=True)
class TrainingFile:
    """A recipe's own training rows, as `read_rows` gives them."""

    table: RawTable
    columns: DatasetConfig
    rows: pd.DataFrame
    notes: list[Note]


def read_training_file(
    file: str, name: str, source: DatasetConfig, task_columns: Mapping[str, str | list[str]]
) -> TrainingFile:
    """Read a file as the task's training file is read. Columns of other names are guessed.

    `source` has the task's settings with its kind, and `task_columns` the columns that it was read with.
    """
    of_its_file = dict.fromkeys(("validation", "test", "sheet", "encoding", "text", "text2", "label"))
    source = source.changed(train=file, options=(), **of_its_file)
    table = read_tables(source.changed(text=task_columns.get("text"), label=task_columns.get("label")))["train"]
    for role, named in task_columns.items():
        if all(map(table.find, [named] if isinstance(named, str) else named)):
            source = source.changed(**{role: tuple(named) if role == "options" else named})
    if task_columns and "text2" not in task_columns:
        source = source.changed(text2=NO_COLUMN)
    lacking = [role for role in ("group", "split_column") if not table.find(getattr(source, role) or "")]
    source = source.changed(**{role: None for role in lacking if getattr(source, role) != NO_COLUMN})
    columns = guess_config(table, source)
    columns = columns.changed(split_column=guess_split_column(table, columns))
    tables, skipped = labelled_tables(name, {"train": split_tables({"train": table}, columns)["train"]}, columns)
    table = tables["train"]
    rows = with_group(reader_named(columns.kind or "").read_rows(table, columns), table, columns)
    return TrainingFile(table, columns, rows, [*table.notes, *_encoding_notes(table), *skipped])


def load_user_data(
    name: str, source: DatasetConfig, tables: dict[str, RawTable] | None = None, training_files: Sequence[str] = ()
) -> LoadedData:
    """The task also gets the classes of the `training_files` of its recipes."""
    given = tables or read_tables(source)

    # 1. Work out what the columns mean, and which rows are in which split.
    columns = guess_config(given["train"], source)
    columns = columns.changed(split_column=guess_split_column(given["train"], columns))
    tables, skipped = labelled_tables(name, split_tables(given, columns), columns)
    train = tables["train"]

    # 2. Read the rows into the schema of their kind. What no model sees is kept beside them.
    reader = reader_named(columns.kind or "")
    splits = {split: with_group(reader.read_rows(table, columns), table, columns) for split, table in tables.items()}
    of_recipes = [
        read_training_file(file, name, columns, used_columns(columns.changed(group=None))) for file in training_files
    ]
    task = _task(name, columns, splits, tables, of_recipes).with_notes(*skipped)
    whole = splits["train"]
    others = {split: others_of(table, columns, kind_of(task).also_reads) for split, table in tables.items()}
    notes = [note for table in tables.values() for note in table.notes]
    notes += [Note.of("skewed_classes", task=name)] if task.is_skewed else []
    notes += reader(task).warnings(whole, train)
    notes += [note for table in tables.values() if not source.encoding for note in _encoding_notes(table)]
    notes += _unused_column_notes(train, columns, kind_of(task), has_named_text2=bool(source.text2))
    rows = PreparedRows(task, splits, others, notes)

    # 3. Cut off rows to score if the files have none, and keep their copies out of the training rows.
    folds = read_folds(train, columns.split_column or "") if has_folds(train, columns.split_column) else None
    is_cut = not source.folds and folds is None and needs_a_cut(splits, source)
    if source.time_column:
        is_cut = False
        rows = with_time_split(rows, columns, train)
    elif source.scored_from or source.time_format:
        raise EvalcoreError(Message("{}: {scored_from} and {time_format} need a {time_column}.", name))
    elif is_cut:
        rows = with_cut_split(rows, columns, train.source)
    elif source.folds or folds is not None:
        rows = with_folds(rows, columns, folds)
    else:
        unused = source.model_dump(include=HOW_TO_CUT, exclude_defaults=True)
        rows.notes.extend([Note.of("unused_settings", settings=list(unused))] if unused else [])
    rows = prepare_rows(rows, source.copies)
    others = {split: frame for split, frame in rows.others.items() if split != "train"}
    return LoadedData(rows.task, rows.splits, others, rows.notes, columns, whole, train.encoding, is_cut)


def _unused_column_notes(table: RawTable, columns: DatasetConfig, kind: Kind, has_named_text2: bool) -> list[Note]:
    unused = [column for column in unused_columns(table, columns) if column not in kind.also_reads]
    notes = [Note.of("unused_columns", columns=unused[:20])] if unused else []
    prose = [column for column in unused if holds_sentences(table, column)]
    if prose and not has_named_text2 and "text2" in kind.roles:
        notes.append(Note.of("unused_text", file=table.source, columns=prose))
    weights = [column for column in unused if _WEIGHTS.fullmatch(normalise_name(column))]
    return notes + [Note.of("unused_weights", file=table.source, column=column) for column in weights]


def with_group(rows: pd.DataFrame, table: RawTable, columns: DatasetConfig) -> pd.DataFrame:
    if columns.group in (None, NO_COLUMN):
        return rows
    return rows.assign(group=read_strings(table, table.require_column(columns.group or "")))


def _encoding_notes(table: RawTable) -> list[Note]:
    """Name the code page, with a word from the file by which a person can check it."""
    if not (table.encoding and is_code_page(table.encoding)):
        return []
    cells = (as_text(value) for row in zip(*table.columns.values(), strict=True) for value in row)
    word = next((word for text in cells if not text.isascii() for word in text.split() if not word.isascii()), "")
    return [Note.of("code_page", file=table.source, encoding=table.encoding, word=word[:30])] if word else []


def _task(
    name: str,
    columns: DatasetConfig,
    splits: dict[str, pd.DataFrame],
    tables: dict[str, RawTable],
    of_recipes: list[TrainingFile],
) -> Task:
    splits = dict(splits)
    tables = dict(tables)
    for number, file in enumerate(of_recipes):
        splits[f"train {number}"] = file.rows
        labels = {columns.label: file.table.columns[file.columns.label]} if columns.label and file.columns.label else {}
        tables[f"train {number}"] = replace(file.table, columns=file.table.columns | labels)
    kind = kind_named(columns.kind or "")
    for field in ("label_names", "positive", "separator"):
        if getattr(columns, field) and field not in kind.label_fields:
            raise EvalcoreError(Message("{}: a {} task has no `{}`.", name, columns.kind, field_path(field)))
    symmetric = columns.symmetric and "text2" in splits["train"] and kind.may_be_symmetric
    fields = {"metrics": (), "symmetric": symmetric} | reader_named(columns.kind or "").define(splits, tables, columns)
    task = Task(name=name, title=name, kind=columns.kind, fixed_metric=columns.metric is not None, **fields)
    metrics = task.metrics or scorer_of(task).metric_names
    if columns.metric and columns.metric not in metrics:
        raise EvalcoreError(
            f"The metric '{columns.metric}' does not fit {name}. {suggest_name(columns.metric, metrics)}"
        )
    is_skewed = not columns.metric and kind_of(task).is_skewed(splits["train"])
    first = "macro_f1" if is_skewed else columns.metric
    ordered = tuple(sorted(metrics, key=lambda metric: metric != first))
    return task.model_copy(update={"metrics": ordered, "is_skewed": is_skewed})
