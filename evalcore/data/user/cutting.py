"""Give a user's data something to score, if it came without: a validation split that is cut off, or folds."""

from dataclasses import replace

import numpy as np
import pandas as pd

from evalcore.data.kind import kind_of
from evalcore.data.readers.tables import RawTable
from evalcore.data.user.config import CUT, DatasetConfig
from evalcore.data.user.preparing import PreparedRows
from evalcore.data.user.splitting import fold_numbers, holdout_mask, row_groups
from evalcore.data.user.times import is_from, read_times, written_time
from evalcore.errors import EvalcoreError, Message, field_path
from evalcore.notes import Note

FEW_VALIDATION_ROWS = 200
"""Below this, cross-validation is offered."""
_LOPSIDED = 2.5
"""A part of the rows is refused if it misses its share by more than this factor."""
HOW_TO_CUT = {"validation_share", "split_by", "split_seed"}


def needs_a_cut(splits: dict[str, pd.DataFrame], source: DatasetConfig) -> bool:
    """With a test split, every training row is trained on, unless a field asks for a validation split."""
    is_asked = source.validation == CUT or bool(source.model_dump(include=HOW_TO_CUT, exclude_defaults=True))
    return "validation" not in splits and (is_asked or "test" not in splits)


def with_cut_split(rows: PreparedRows, source: DatasetConfig, file: str) -> PreparedRows:
    whole = rows.splits["train"]
    name = rows.task.name
    kind = kind_of(rows.task)
    held = holdout_mask(whole, kind, source.validation_share, source.split_seed, source.split_by)
    is_lopsided = (
        source.split_by == "strata" and not 1 / _LOPSIDED <= held.mean() / source.validation_share <= _LOPSIDED
    )
    if "group" in whole and (is_lopsided or min(held.sum(), (~held).sum()) < 2):
        raise EvalcoreError(
            Message(
                "{}: '{}' has too few groups to cut a validation split. The largest has {:,} of the {:,} rows. Give a "
                "validation file, or set `{group}: none`.",
                file,
                source.group,
                np.bincount(row_groups(whole, kind)).max(),
                len(whole),
            )
        )
    notes = list(rows.notes)
    if held.sum() < 2:
        notes.append(Note.of("tiny_validation_split", task=name, units="contexts" if kind.context_column else "texts"))
    elif held.sum() < FEW_VALIDATION_ROWS:
        notes.append(Note.of("few_scored_rows", scored=held.sum(), task=name, total=len(whole)))
    return _cut(replace(rows, notes=notes), held)


def with_time_split(rows: PreparedRows, source: DatasetConfig, table: RawTable) -> PreparedRows:
    """Score the latest rows. Rows of one time stay on one side."""
    name = rows.task.name
    others = {"folds", "split_by", "split_seed"} | ({"validation_share"} if source.scored_from else set())
    unused = list(source.model_dump(include=others, exclude_defaults=True))
    unused += ["validation" if source.validation else "split_column"] if "validation" in rows.splits else []
    if unused:
        raise EvalcoreError(
            Message("{}: it is split by {time_column}, so leave out `{}`.", name, field_path(unused[0]))
        )
    times = read_times(table, source)
    if source.scored_from:
        held = is_from(times, source.scored_from)
    else:
        # Of all the times but the first, take the one from which the share of rows is nearest to that wanted.
        later = times.value_counts().sort_index()[::-1].cumsum()[:-1]
        held = np.zeros(len(times), bool)
        if len(later):
            held = (times >= (later / len(times) - source.validation_share).abs().idxmin()).to_numpy()
    if min(held.sum(), (~held).sum()) < 2:
        span = " to ".join(map(written_time, (times.min(), times.max())))
        raise EvalcoreError(
            f"{name}: its split by time leaves {(~held).sum():,} rows to train on and {held.sum():,} to score. "
            f"'{source.time_column}' runs from {span}."
        )
    first = written_time(times[held].min())
    task = rows.task.with_notes(Note.of("split_by_time", task=name, column=source.time_column, first=first))
    return _cut(replace(rows, task=task.model_copy(update={"scored_from": first})), held)


def _cut(rows: PreparedRows, held: np.ndarray) -> PreparedRows:
    def cut(frames: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
        parts = {"train": frames["train"][~held], "validation": frames["train"][held]}
        return frames | {split: frame.reset_index(drop=True) for split, frame in parts.items()}

    return PreparedRows(rows.task, cut(rows.splits), cut(rows.others), rows.notes)


def with_folds(rows: PreparedRows, source: DatasetConfig, given: np.ndarray | None) -> PreparedRows:
    """Score every training row once. `given` has each row's fold, if a column of the file says it."""
    name = rows.task.name
    whole = rows.splits["train"]
    unused = list(source.model_dump(include={"validation_share", "split_by"}, exclude_defaults=True))
    if "validation" in rows.splits:
        if not source.validation and source.split_column:
            raise EvalcoreError(
                Message(
                    "{}: '{}' gives a validation split. For {folds}, say `{split_column}: none`.",
                    name,
                    source.split_column,
                )
            )
        unused = ["validation"]
    if unused:
        raise EvalcoreError(
            Message("{}: {folds} take the place of a validation split, so leave out `{}`.", name, field_path(unused[0]))
        )
    folds = _cut_folds(rows, source) if given is None else given
    count = int(folds.max()) + 1
    if source.folds not in (None, count):
        raise EvalcoreError(
            Message("{}: {folds} is {}, and '{}' has {}.", name, source.folds, source.split_column, count)
        )
    return replace(
        rows,
        task=rows.task.model_copy(update={"folds": count}),
        splits=rows.splits | {"validation": whole.assign(fold=folds)},
        others=rows.others | {"validation": rows.others["train"]},
    )


def _cut_folds(rows: PreparedRows, source: DatasetConfig) -> np.ndarray:
    name = rows.task.name
    whole = rows.splits["train"]
    count = source.folds or 0
    folds = fold_numbers(whole, kind_of(rows.task), count, source.split_seed)
    sizes = np.bincount(folds)
    if np.count_nonzero(sizes) < count:
        raise EvalcoreError(
            Message("{}: {folds} is {}, and it has only {} groups or texts.", name, count, np.count_nonzero(sizes))
        )
    # The model that scores the largest fold must still train on most of what the others do.
    if sizes.max() > len(whole) * min(_LOPSIDED / count, (1 + 1 / count) / 2):
        cause = f"have the same '{source.group}'" if "group" in whole else "have the same text"
        raise EvalcoreError(
            Message(
                "{}: one of the {} {folds} would have {:,} of the {:,} rows, because they {}. Take fewer folds, or "
                "remove some of those rows.",
                name,
                count,
                sizes.max(),
                len(whole),
                cause,
            )
        )
    return folds
