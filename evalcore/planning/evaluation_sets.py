"""Read the sets of a study's `evaluate_on` into the schema of their task."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from evalcore.config.evaluation_sets import EvaluationSet
from evalcore.data import sources
from evalcore.data.dataset import Dataset, store_dataset
from evalcore.data.kind import kind_of
from evalcore.data.kind_reader import reader_of
from evalcore.data.readers.tables import RawTable
from evalcore.data.readers.values import class_name
from evalcore.data.user.columns import NO_COLUMN
from evalcore.data.user.guess import guess_config
from evalcore.data.user.load import other_columns_of, read_tables, with_group
from evalcore.data.user.skipping import labelled_tables
from evalcore.data.user.splitting import input_keys
from evalcore.errors import EvalcoreError, Message


def load_evaluation_sets(
    sets: Mapping[str, EvaluationSet], trained_on: Dataset, data_dir: Path | None
) -> dict[str, Dataset]:
    """Read each set and store its rows beside the task's. Its one split has the set's name."""
    found = {name: _load(name, settings, trained_on, data_dir) for name, settings in sets.items()}
    kind = kind_of(trained_on.task)
    seen = set(input_keys(trained_on.read("train"), kind)) if found else set()
    for name, data in found.items():
        shared = input_keys(data.read(name), kind).isin(seen).sum()
        if shared:
            overlap = f"{shared:,} of the {data.rows[name]:,} rows of {name} are also training rows."
            task = data.task.model_copy(update={"caveat": f"{data.task.caveat} {overlap}".strip()})
            found[name] = data.model_copy(update={"task": task})
    return found


def _load(name: str, settings: EvaluationSet, trained_on: Dataset, data_dir: Path | None) -> Dataset:
    try:
        if not trained_on.rows:
            raise EvalcoreError("its task has only imported scores.")
        if settings.file:
            return _load_file(name, settings, trained_on)
        return _load_built_in(name, settings, trained_on, data_dir)
    except EvalcoreError as error:
        raise EvalcoreError(Message("Cannot score {} on '{}': {}", trained_on.task.title, name, error)) from error


def _load_built_in(name: str, settings: EvaluationSet, trained_on: Dataset, data_dir: Path | None) -> Dataset:
    whole = sources.load_built_in_task(name, data_dir, trained_on.root)
    task = whole.task
    split = whole.task.main_split
    if task.kind != trained_on.task.kind:
        raise EvalcoreError(f"it is a {task.kind} task, not a {trained_on.task.kind} task.")
    rows = whole.read(split).drop(columns=["part", "question"], errors="ignore")
    if kind_of(task).draws_by_class:
        rows["label"] = [class_name(task.labels[label]) for label in rows["label"]]
    known = set(map(class_name, trained_on.task.labels))
    renamed = {label: merged for label, merged in task.merged_labels.items() if class_name(label) in known}
    table = RawTable(
        task.title, {"label": rows["label"].tolist()}, [f"row {number + 1}" for number in range(len(rows))]
    )
    found = _store(name, rows, table, settings.labels or renamed, trained_on, whole.source, [task.caveat])
    about = {"title": task.title, "rows": {name: task.rows.get(split, len(rows))}}
    return found.model_copy(update={"task": found.task.model_copy(update=about)})


def _load_file(name: str, settings: EvaluationSet, trained_on: Dataset) -> Dataset:
    task = trained_on.task
    source = settings.as_dataset_config(task.kind)
    table = read_tables(source)["train"]
    for role, named in trained_on.columns.items():
        names = [named] if isinstance(named, str) else named
        if not getattr(source, role) and all(map(table.find, names)):
            source = source.changed(**{role: tuple(names) if role == "options" else named})
    if "text2" not in trained_on.read(task.main_split):
        source = source.changed(text2=source.text2 or NO_COLUMN)
    columns = guess_config(table, source.changed(separator=source.separator or task.separator))
    tables, caveats = labelled_tables(name, {"train": table}, columns)
    table = tables["train"]
    rows = with_group(reader_of(task).read_rows(table, columns), table, columns)
    found = _store(name, rows, table, settings.labels, trained_on, str(settings.file), caveats)
    about: dict[str, object] = {"notes": tuple(table.notes), "warnings": tuple(table.warnings)}
    others = other_columns_of(table, columns, kind_of(task).also_reads)
    if len(others.columns):
        about["other_columns"] = {name: list(others)}
        about["others_fingerprint"] = store_dataset(task, {name: others}, "", trained_on.root).fingerprint
    return found.model_copy(update=about)


def _store(
    name: str,
    rows: pd.DataFrame,
    table: RawTable,
    renamed: dict[str, str],
    trained_on: Dataset,
    source: str,
    caveats: list[str],
) -> Dataset:
    if ("text2" in rows) != ("text2" in trained_on.read(trained_on.task.main_split)):
        has, wants = ("two texts", "one") if "text2" in rows else ("one text", "two")
        raise EvalcoreError(Message("it has {} in a row, and the task has {}. Name them with `{text2}`.", has, wants))
    if len(rows) < 2:
        raise EvalcoreError("it has fewer than 2 rows.")
    task, rows = reader_of(trained_on.task).fit_evaluation_set(rows, table, renamed)
    about: dict[str, object] = {"title": name, "rows": {name: len(rows)}, "caveat": " ".join(filter(None, caveats))}
    about |= {"has_groups": "group" in rows, "parts": (), "folds": 0}
    about["metrics"] = tuple(metric for metric in task.metrics if metric != "question_em")
    return store_dataset(task.model_copy(update=about), {name: rows}, source, trained_on.root)
