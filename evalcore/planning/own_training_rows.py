"""Give a recipe its own training rows, beside the scored rows of its task.

They become a data set of their own. Its scored splits are the task's, so all runs are still paired row by row.
"""

from pathlib import PurePath

import numpy as np
import pandas as pd

from evalcore.data import sources
from evalcore.data.dataset import ORIGIN_COLUMNS, RESULTS_VERSION, Dataset, store_dataset
from evalcore.data.kind import kind_of
from evalcore.data.kind_reader import reader_of
from evalcore.data.user.config import DatasetConfig
from evalcore.data.user.load import TrainingFile, read_training_file
from evalcore.data.user.origins import others_of
from evalcore.data.user.preparing import COPIED_FOLDS, score_scale
from evalcore.data.user.times import is_from, read_times
from evalcore.data.user.versions import are_versions, gold_of, pair_rows
from evalcore.errors import EvalcoreError, Message
from evalcore.notes import Note

_SIMILAR_SIZE = 0.2


def with_own_training_rows(
    data: Dataset, source: DatasetConfig | None, train: str | None, extra: str | None
) -> Dataset:
    """Replace a task's training rows by those of `train`, and add those of `extra`. A built-in task has no `source`."""
    task = data.task
    if not data.rows:
        raise EvalcoreError(f"{task.title} has only imported scores, and so no rows to score.")
    source = (source or DatasetConfig(train=task.name)).changed(kind=task.kind)
    original = data.read("train")[: 0 if task.has_note("only_scored_rows") else None]
    parts = [] if train else [_with_own_fold(original, data)]
    notes: list[Note] = []
    for file in filter(None, (train, extra)):
        rows, of_file = _read(file, data, source, replaces=file == train)
        parts.append(rows)
        notes += of_file
    rows = pd.concat(parts, ignore_index=True)
    if len(rows) < 2:
        raise EvalcoreError(f"{train or extra} has fewer than 2 rows besides those that {task.title} scores.")

    names = [PurePath(train).name if train else "the task's rows", *([PurePath(extra).name] if extra else [])]
    notes.insert(
        0, Note.of("own_training_rows", task=task.title, files=" and ".join(names), **_changes(rows, original, data))
    )
    about = {
        "rows": task.rows | {"train": len(rows)},
        "score_scale": task.score_scale and score_scale(rows),
        "notes": tuple(note for note in task.notes if note.code != "only_scored_rows"),
    }
    splits = {split: rows if split == "train" else data.read(split) for split in data.rows}
    stored = store_dataset(
        task.model_copy(update=about), splits, f"{data.source}; trained on {train or extra}", data.root
    )
    own = {"notes": tuple(notes), "reader_version": RESULTS_VERSION, "is_a_recipes_own": True}
    return sources.read_like(stored, data).model_copy(update=own)


def _with_own_fold(rows: pd.DataFrame, data: Dataset) -> pd.DataFrame:
    """Under cross-validation, each of the task's rows is a copy of a row of its own fold."""
    if not data.task.folds:
        return rows
    return rows.assign(**{COPIED_FOLDS: rows.get(COPIED_FOLDS, 0) | np.left_shift(1, data.read("validation")["fold"])})


def _read(file: str, data: Dataset, source: DatasetConfig, replaces: bool) -> tuple[pd.DataFrame, list[Note]]:
    """Return a file's rows in the task's schema, without those that would give a scored row away."""
    task = data.task
    kind = kind_of(task)
    read = read_training_file(file, task.name, source.changed(separator=task.separator), data.columns)
    rows = _in_schema(read, data, replaces)
    origins = others_of(read.table, read.columns, kind.also_reads).filter(list(ORIGIN_COLUMNS))
    with_ids = rows.join(origins.rename(columns=ORIGIN_COLUMNS).filter(["id"]))

    is_left_out = np.zeros(len(rows), bool)
    for split in (split for split in data.rows if split != "train"):
        scored = data.read(split).join(data.read_origins(split).filter(["id"]))
        is_cut = bool(data.columns) and split not in source.files and not source.is_hub
        near = source.copies not in ("keep", "keep_near")
        if task.folds and split == "validation":
            of_folds = (
                are_versions(with_ids, part, kind, near, is_cut) << fold for fold, part in scored.groupby("fold")
            )
            rows[COPIED_FOLDS] = sum(of_folds)
            versions = rows[COPIED_FOLDS].to_numpy() > 0
        elif is_cut or source.copies != "keep":
            versions = are_versions(with_ids, scored, kind, near, is_cut)
            is_left_out |= versions
        if is_cut and replaces and split == task.main_split and not (source.copies or read.columns.split_column):
            _refuse_a_rewritten_file(read, data, versions)
    if task.scored_from and read.table.find(source.time_column or ""):
        is_left_out |= is_from(read_times(read.table, source), task.scored_from)
    left_out = Note.of("versions_left_out", task=task.title, count=is_left_out.sum(), file=PurePath(file).name)
    return rows[~is_left_out], [*read.notes, *([left_out] if is_left_out.any() else [])]


def _in_schema(read: TrainingFile, data: Dataset, replaces: bool) -> pd.DataFrame:
    task = data.task
    file = read.table.source
    if ("text2" in read.rows) != ("text2" in data.read(task.main_split)):
        raise EvalcoreError(f"{file} does not have as many texts in a row as {task.title} has.")
    try:
        fitted, rows = reader_of(task).fit_evaluation_set(read.rows, read.table, {})
    except EvalcoreError as error:
        raise EvalcoreError(Message("Cannot train on {}: {}", file, error)) from error
    if fitted.labels != task.labels:
        raise EvalcoreError(f"{file} has the class '{fitted.labels[-1]}', which {task.title} was stored without.")
    if not task.has_groups:
        return rows.drop(columns="group", errors="ignore")
    if "group" not in rows and replaces:
        raise EvalcoreError(
            f"{file} lacks the column of {task.title}'s groups, which keeps scored groups out of training."
        )
    return rows if "group" in rows else rows.assign(group=[f"more rows {number}" for number in range(len(rows))])


def _refuse_a_rewritten_file(read: TrainingFile, data: Dataset, is_version: np.ndarray) -> None:
    """A file of the task's size in which its scored rows are not found may have them in other words."""
    whole = data.rows["validation"] if data.task.folds else sum(data.rows.values())
    scored = data.rows[data.task.main_split]
    if abs(len(read.rows) - whole) <= _SIMILAR_SIZE * whole and is_version.sum() < scored / 2:
        raise EvalcoreError(
            Message(
                "{} is about as long as the file of {}, and only {:,} of its rows are seen to be among the {:,} that "
                "are scored. If it has them in other words, give both files a column `id`. If it has other rows, say "
                "`{copies}: leave_out` under `data`.",
                read.table.source,
                data.task.title,
                is_version.sum(),
                scored,
            )
        )


def _changes(rows: pd.DataFrame, original: pd.DataFrame, data: Dataset) -> dict[str, int]:
    """Count how training rows differ from the task's. A row whose text was edited is one removed and one added."""
    places = pair_rows(rows, original) if len(original) else np.full(len(rows), -1)
    is_kept = places >= 0
    kind = kind_of(data.task)
    pairs = zip(gold_of(rows, kind)[is_kept], gold_of(original, kind).iloc[places[is_kept]], strict=True)
    counts = {"total": len(rows), "added": int((~is_kept).sum()), "removed": len(original) - int(is_kept.sum())}
    return counts | {"relabelled": sum(now != then for now, then in pairs)}
