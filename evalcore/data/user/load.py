"""Load a user's data: from its `DatasetConfig` to a task and its splits."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from evalcore.data.kind import kind_named, kind_of
from evalcore.data.kind_reader import reader_named
from evalcore.data.kind_scorer import scorer_of
from evalcore.data.readers.files import read_table
from evalcore.data.readers.hub import download_splits
from evalcore.data.readers.parquet import read_parquet
from evalcore.data.readers.tables import RawTable
from evalcore.data.readers.text import is_code_page
from evalcore.data.readers.values import as_text, read_strings, short_text
from evalcore.data.task import Task
from evalcore.data.user.columns import KNOWN_NAMES, NO_COLUMN, holds_sentences, unused_columns
from evalcore.data.user.config import HUB, DatasetConfig
from evalcore.data.user.examples import as_examples
from evalcore.data.user.guess import guess_config
from evalcore.data.user.skipping import labelled_tables
from evalcore.data.user.splitting import fold_numbers, holdout_mask, shared_rows
from evalcore.errors import EvalcoreError, Message, field_path, suggest_name
from evalcore.system.paths import expand_home, require_hub_name
from evalcore.system.processes import in_subprocess

_MAX_UNUSED_COLUMNS = 50
FEW_VALIDATION_ROWS = 200
"""Below this, cross-validation is offered."""


@dataclass(frozen=True)
class LoadedData:
    task: Task
    columns: DatasetConfig
    """The config, with every guess filled in."""
    whole: pd.DataFrame
    """The training file's rows, before any validation split is cut from them."""
    splits: dict[str, pd.DataFrame]
    notes: list[str]
    warnings: list[str]
    encoding: str | None
    """The encoding of the training file, if it is text."""
    others: dict[str, pd.DataFrame]
    """The unused columns as text, by scored split."""


def read_tables(source: DatasetConfig) -> dict[str, RawTable]:
    if source.is_hub:
        return _hub_tables(source)
    named = (source.text, source.text2, source.label, source.group, source.sentence, *source.options)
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


def load_user_data(name: str, source: DatasetConfig, tables: dict[str, RawTable] | None = None) -> LoadedData:
    given = tables or read_tables(source)
    columns = guess_config(given["train"], source)
    kind = kind_named(columns.kind or "")
    reader = reader_named(columns.kind or "")
    tables, caveats = labelled_tables(name, given, columns)
    splits = {split: with_group(reader.read_rows(table, columns), table, columns) for split, table in tables.items()}
    task = _task(name, columns, splits, tables)
    whole = splits["train"]
    notes = [note for table in tables.values() for note in table.notes]
    warnings = [warning for table in tables.values() for warning in table.warnings]
    warnings += reader(task).warnings(whole, tables["train"])
    if not source.encoding:
        notes += filter(None, map(_encoding_note, tables.values()))
    unused = [column for column in unused_columns(tables["train"], columns) if column not in kind.also_reads]
    if unused:
        prose = [column for column in unused if holds_sentences(tables["train"], column)]
        if prose and not source.text2 and "text2" in kind.roles:
            warnings.append(
                f"{tables['train'].source}: the text in {', '.join(prose)} is not used. Name the columns to use "
                "as the text and the second text, or set the second text to none."
            )
        notes.append(f"Columns that are not used: {', '.join(unused[:20])}.")
    others = {
        split: other_columns_of(table, columns, kind.also_reads) for split, table in tables.items() if split != "train"
    }
    if source.folds:
        splits["validation"] = whole.assign(fold=_folds(name, whole, task, source, has_split="validation" in splits))
        others["validation"] = other_columns_of(tables["train"], columns, kind.also_reads)
    elif "validation" not in splits:
        held = holdout_mask(whole, kind_of(task), source.validation_share, source.split_seed, source.split_by)
        others["validation"] = other_columns_of(tables["train"], columns, kind.also_reads)[held].reset_index(drop=True)
        splits |= {"train": whole[~held].reset_index(drop=True), "validation": whole[held].reset_index(drop=True)}
        if "group" in whole and min(held.sum(), (~held).sum()) < 2:
            raise EvalcoreError(
                Message(
                    "{}: '{}' has too few groups to cut a validation split. Give a validation file, "
                    "or set `{group}: none`.",
                    tables["train"].source,
                    columns.group,
                )
            )
        if 2 <= held.sum() < FEW_VALIDATION_ROWS:
            notes.append(
                f"Only {held.sum()} rows of {name} are scored, which settles only large gaps. With 5 folds of "
                f"cross-validation all {len(whole):,} count, for five times the training."
            )
        if held.sum() < 2:
            warnings.append(
                f"The validation split of {name} has fewer than 2 rows, since there are too few different "
                f"{'contexts' if kind.context_column else 'texts'} to cut one. Give it a validation file."
            )
    for split in list(tables)[1:]:
        rows = splits[split]
        train = splits["train"]
        if source.files.get(split) == source.train:  # That is harmless for predictions that were made elsewhere.
            caveats.append(
                f"{name} has one file for training and for scoring, so a model trained here has seen every row."
            )
            warnings.append(caveats[-1])
            continue
        shared = shared_rows(train, rows, kind_of(task))
        if len(shared):
            caveats.append(f"{len(shared):,} of the {len(rows):,} {split} rows of {name} are also training rows.")
            warnings.append(f"{caveats[-1]} That flatters the score. The first is {tables[split].where(shared[0])}.")
        if "group" in rows:
            count = rows["group"].isin(set(train["group"])).sum()
            if count:
                caveats.append(
                    f"{count:,} of the {len(rows):,} {split} rows of {name} share a group with training rows."
                )
    about = {
        "rows": {split: len(frame) for split, frame in splits.items()},
        "caveat": " ".join(filter(None, [task.caveat, *caveats])),
        "has_groups": "group" in whole,
        "folds": source.folds or 0,
        "score_scale": score_scale(splits["train"]) if kind.is_continuous else None,
    }
    return LoadedData(
        task.model_copy(update=about),
        columns,
        whole,
        splits,
        notes,
        warnings,
        tables["train"].encoding,
        {split: frame for split, frame in others.items() if len(frame.columns)},
    )


def _folds(name: str, rows: pd.DataFrame, task: Task, source: DatasetConfig, has_split: bool) -> np.ndarray:
    changed = source.model_dump(include={"validation_share", "split_by"}, exclude_defaults=True)
    unused = ["validation"] if has_split else list(changed)
    if unused:
        raise EvalcoreError(
            Message("{}: {folds} take the place of a validation split, so leave out `{}`.", name, field_path(unused[0]))
        )
    numbers = fold_numbers(rows, kind_of(task), source.folds or 0, source.split_seed)
    groups = len(set(numbers))
    if groups < (source.folds or 0):
        raise EvalcoreError(
            Message("{}: {folds} is {}, and it has only {} groups or texts.", name, source.folds, groups)
        )
    return numbers


def score_scale(train: pd.DataFrame) -> tuple[float, float]:
    scores = train["label"].to_numpy(float)
    return float(scores.mean()), float(scores.std()) or 1.0


def with_group(rows: pd.DataFrame, table: RawTable, columns: DatasetConfig) -> pd.DataFrame:
    if columns.group in (None, NO_COLUMN):
        return rows
    return rows.assign(group=read_strings(table, table.require_column(columns.group or "")))


def other_columns_of(table: RawTable, columns: DatasetConfig, also_read: tuple[str, ...]) -> pd.DataFrame:
    """Return the columns that no model sees. They are used to slice scores and to match imported predictions."""
    used = {table.find(name) for name in (columns.text, columns.text2, columns.label, *columns.options) if name}
    found = {}
    for name in [name for name in table.columns if name not in (*used, *also_read)][:_MAX_UNUSED_COLUMNS]:
        names = {str(index): label for index, label in enumerate(table.label_names.get(name, ()))}
        found[name] = [names.get(text, text) for text in map(short_text, table.columns[name])]
    return pd.DataFrame(found, range(len(table.places)))


def _encoding_note(table: RawTable) -> str:
    """Name the code page, with a word from the file by which a person can check it."""
    if not (table.encoding and is_code_page(table.encoding)):
        return ""
    cells = (as_text(value) for row in zip(*table.columns.values(), strict=True) for value in row)
    word = next((word for text in cells if not text.isascii() for word in text.split() if not word.isascii()), "")
    return word and f"{table.source} is read as {table.encoding}, with words such as '{word[:30]}'."


def _task(name: str, columns: DatasetConfig, splits: dict[str, pd.DataFrame], tables: dict[str, RawTable]) -> Task:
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
    return task.model_copy(update={"metrics": tuple(sorted(metrics, key=lambda metric: metric != columns.metric))})
