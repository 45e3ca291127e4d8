"""Make a user's splits safe to score: no model may train on a row that it is scored on.

This needs only the rows, so it also works on stored ones whose files are gone.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from evalcore.data.kind import kind_of
from evalcore.data.task import Task
from evalcore.data.user.config import AmbiguousDataError, CopiesChoice
from evalcore.data.user.copies import find_copies
from evalcore.data.user.origins import origin_words
from evalcore.errors import Message
from evalcore.notes import Note

COPIED_FOLDS = "copied_folds"
"""A column of the training rows, with a bit for each other fold of which the row copies a row."""


@dataclass(frozen=True)
class PreparedRows:
    task: Task
    splits: dict[str, pd.DataFrame]
    others: dict[str, pd.DataFrame]
    """What `origins.py` keeps beside the rows, by split."""
    notes: list[Note]


def prepare_rows(rows: PreparedRows, copies: CopiesChoice | None) -> PreparedRows:
    """Leave out the training rows that copy a scored row, and complete the task."""
    splits = rows.splits
    given_splits = [split for split in splits if split != "train" and not (rows.task.folds and split == "validation")]
    task = rows.task.with_notes(*_shared_groups(rows, given_splits))
    rows = replace(rows, task=task)
    if copies == "keep":
        rows = _with_copies_counted(rows, given_splits)
    else:
        rows = _without_copies(rows, given_splits, copies)
        if task.folds:
            rows = _with_copied_folds(rows, near=copies != "keep_near")

    train = rows.splits["train"]
    about = {
        "rows": {split: len(frame) for split, frame in rows.splits.items()},
        "has_groups": "group" in train,
        "score_scale": score_scale(train) if kind_of(task).is_continuous else None,
    }
    task = rows.task.model_copy(update=about)
    unseen = unseen_classes(task, train, (frame for split, frame in rows.splits.items() if split != "train"))
    return replace(
        rows, task=task.with_notes(Note.of("unseen_classes", task=task.name, classes=unseen)) if unseen else task
    )


def unseen_classes(task: Task, train: pd.DataFrame, scored: Iterable[pd.DataFrame]) -> list[str]:
    """Return the classes of scored rows that no training row has."""
    if not kind_of(task).draws_by_class:
        return []
    unseen = {label for rows in scored for label in rows["label"].unique()} - set(train["label"].unique())
    return [task.spelt_labels[label] for label in sorted(unseen)[:10]]


def score_scale(train: pd.DataFrame) -> tuple[float, float]:
    scores = train["label"].to_numpy(float)
    return float(scores.mean()), float(scores.std()) or 1.0


def _shared_groups(rows: PreparedRows, scored_splits: list[str]) -> list[Note]:
    train = rows.splits["train"]
    notes = []
    for split in scored_splits if "group" in train else ():
        scored = rows.splits[split]
        count = scored["group"].isin(set(train["group"])).sum()
        if count:
            notes.append(Note.of("shared_groups", count=count, total=len(scored), split=split, task=rows.task.name))
    return notes


def _with_copies_counted(rows: PreparedRows, scored_splits: list[str]) -> PreparedRows:
    task = rows.task
    for split in scored_splits:
        is_copied = find_copies(rows.splits["train"], rows.splits[split], kind_of(task)).is_copied
        if is_copied.any():
            counts = {"count": is_copied.sum(), "total": len(is_copied)}
            task = task.with_notes(Note.of("copies_kept", **counts, split=split, task=task.name))
    return replace(rows, task=task)


def _without_copies(rows: PreparedRows, scored_splits: list[str], choice: CopiesChoice | None) -> PreparedRows:
    task = rows.task
    train = rows.splits["train"]
    if not scored_splits:
        return rows
    scored = pd.concat([rows.splits[split] for split in scored_splits], ignore_index=True)
    copies = find_copies(train, scored, kind_of(task), near=choice != "keep_near")
    exact = copies.is_exact.sum()
    near = copies.is_copy.sum() - exact
    if not exact + near:
        return rows
    if len(train) - exact < 2:
        # One file for both is fine for predictions that were made elsewhere. The planner refuses to train on it.
        return replace(rows, task=task.with_notes(Note.of("only_scored_rows", task=task.name)))
    first = int(copies.is_copy.argmax())
    if near > len(train) / 2 and not choice:
        first = int((copies.is_copy & ~copies.is_exact).argmax())
        raise AmbiguousDataError(
            f"{near:,} of the {len(train):,} training rows of {task.name} nearly copy a scored row, as "
            f"'{train['text'].iloc[first][:80]}' does '{scored['text'].iloc[copies.original[first]][:80]}'.",
            Message(
                "Leave them out with `{copies}: leave_out`. If they only share a template, say `{copies}: keep_near`."
            ),
            "copies",
        )

    notes = list(rows.notes)
    if "train" in rows.others:
        originals = pd.concat([rows.others[split] for split in scored_splits], ignore_index=True)
        original = origin_words(originals, copies.original[first])
        notes.append(Note.of("first_copy", place=origin_words(rows.others["train"], first), original=original))
    counts = {"copies_left_out": exact, "near_copies_left_out": near}
    task = task.with_notes(*(Note.of(code, count=count, task=task.name) for code, count in counts.items() if count))

    # Under cross-validation, the validation split is the training rows again.
    shortened = ("train", "validation") if task.folds else ("train",)

    def kept(frames: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
        return {
            split: frame[~copies.is_copy].reset_index(drop=True) if split in shortened else frame
            for split, frame in frames.items()
        }

    return PreparedRows(task, kept(rows.splits), kept(rows.others), notes)


def _with_copied_folds(rows: PreparedRows, near: bool) -> PreparedRows:
    task = rows.task
    train = rows.splits["train"]
    folds = rows.splits["validation"]["fold"].to_numpy()
    bits = np.zeros(len(train), int)
    for fold in range(task.folds):
        is_scored = folds == fold
        bits[~is_scored] |= find_copies(train[~is_scored], train[is_scored], kind_of(task), near).is_copy << fold
    if not bits.any():
        return rows
    task = task.with_notes(Note.of("copies_across_folds", count=np.count_nonzero(bits), task=task.name))
    return replace(rows, task=task, splits=rows.splits | {"train": train.assign(**{COPIED_FOLDS: bits})})
