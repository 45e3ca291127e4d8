"""Read the sets of a study's `evaluate_on` into the schema of their task."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd

from evalcore.config.evaluation_sets import EvaluationSet
from evalcore.data import sources
from evalcore.data.catalogue import CATALOGUE
from evalcore.data.dataset import RESULTS_VERSION, Dataset, store_dataset
from evalcore.data.kind import kind_of
from evalcore.data.kind_reader import reader_of
from evalcore.data.readers.tables import RawTable, numbered_places
from evalcore.data.readers.values import class_name
from evalcore.data.user.columns import NO_COLUMN, used_columns
from evalcore.data.user.config import CopiesChoice
from evalcore.data.user.copies import find_copies
from evalcore.data.user.guess import guess_config
from evalcore.data.user.load import read_tables, with_group
from evalcore.data.user.origins import others_of
from evalcore.data.user.skipping import labelled_tables
from evalcore.errors import EvalcoreError, Message
from evalcore.notes import Note


def load_evaluation_set(
    name: str, settings: EvaluationSet, trained_on: Dataset, data_dir: Path | None, copies: CopiesChoice | None
) -> Dataset:
    """Read a set and store its rows beside the task's. Its one split has the set's name. `copies` is the task's."""
    try:
        if not trained_on.rows:
            raise EvalcoreError("its task has only imported scores.")
        if settings.file:
            data = _load_file(name, settings, trained_on)
        else:
            data = _load_built_in(name, settings, trained_on, data_dir)
        return without_training_rows(data, settings, trained_on, copies)
    except EvalcoreError as error:
        raise EvalcoreError(Message("Cannot score {} on '{}': {}", trained_on.task.title, name, error)) from error


def without_training_rows(
    data: Dataset, settings: EvaluationSet, trained_on: Dataset, copies: CopiesChoice | None
) -> Dataset:
    """Leave out the rows of a set that copy a training row. To leave out the training rows would change every run."""
    (name,) = data.rows
    rows = data.read(name)
    is_official = not settings.file and trained_on.task.name in CATALOGUE
    choice = settings.copies or copies
    near = choice != "keep_near" and not is_official
    is_copied = find_copies(trained_on.read("train"), rows, kind_of(trained_on.task), near).is_copied
    data = data.model_copy(update={"reader_version": RESULTS_VERSION})
    if not is_copied.any() or trained_on.task.has_note("only_scored_rows"):
        return data
    counts = {"count": is_copied.sum(), "total": len(rows), "name": name}
    if choice == "keep" or (is_official and not choice):
        return data.model_copy(update={"task": data.task.with_notes(Note.of("set_copies_kept", **counts))})
    if (~is_copied).sum() < 2:
        raise EvalcoreError(
            Message("its rows are training rows, or nearly so. To score them all the same, give it `{copies}: keep`.")
        )

    task = data.task.with_notes(Note.of("set_copies_left_out", **counts))
    if settings.file:
        task = task.model_copy(update={"rows": {name: int((~is_copied).sum())}})
    shorter = store_dataset(task, {name: rows[~is_copied].reset_index(drop=True)}, data.source, trained_on.root)
    others = {name: data.others.read(name)[~is_copied].reset_index(drop=True)} if data.other_columns else {}
    return sources.with_others(sources.read_like(shorter, data), others)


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
    table = RawTable(task.title, {"label": rows["label"].tolist()}, numbered_places("row", len(rows)))
    found = _store(name, rows, table, settings.labels or renamed, trained_on, whole.source, task.notes)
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
    source = source.changed(keep_labels=(*source.keep_labels, *task.labels_as_written))
    columns = guess_config(table, source.changed(separator=source.separator or task.separator))
    tables, skipped = labelled_tables(name, {"train": table}, columns)
    table = tables["train"]
    rows = with_group(reader_of(task).read_rows(table, columns), table, columns)
    data = _store(name, rows, table, settings.labels, trained_on, str(settings.file), skipped)
    data = data.model_copy(update={"notes": tuple(table.notes), "columns": used_columns(columns.changed(group=None))})
    return sources.with_others(data, {name: others_of(table, columns, kind_of(task).also_reads)})


def _store(
    name: str,
    rows: pd.DataFrame,
    table: RawTable,
    renamed: Mapping[str, str],
    trained_on: Dataset,
    source: str,
    notes: Iterable[Note],
) -> Dataset:
    if ("text2" in rows) != ("text2" in trained_on.read(trained_on.task.main_split)):
        has, wants = ("two texts", "one") if "text2" in rows else ("one text", "two")
        raise EvalcoreError(Message("it has {} in a row, and the task has {}. Name them with `{text2}`.", has, wants))
    if len(rows) < 2:
        raise EvalcoreError("it has fewer than 2 rows.")
    task, rows = reader_of(trained_on.task).fit_evaluation_set(rows, table, renamed)
    about: dict[str, object] = {"title": name, "rows": {name: len(rows)}, "notes": tuple(notes)}
    about |= {"has_groups": "group" in rows, "parts": (), "folds": 0}
    about["metrics"] = tuple(metric for metric in task.metrics if metric != "question_em")
    return store_dataset(task.model_copy(update=about), {name: rows}, source, trained_on.root)
