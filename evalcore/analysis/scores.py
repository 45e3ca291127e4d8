"""Each run's scores under a protocol."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace

import pandas as pd

from evalcore.analysis.columns import Column
from evalcore.analysis.runs import StudyRun, group_by
from evalcore.config.run_type import SeedOrigin
from evalcore.notes import Note


@dataclass(frozen=True)
class RunScore:
    """One run's score in one column of a table."""

    recipe: str
    column: str
    task: str
    seed: int
    run: str
    value: float
    collapsed: bool
    seeded: bool
    """Whether another seed would give another score."""
    fingerprint: str
    """Identifies the rows that were scored."""
    rows: int
    """0 if the score was imported without predictions."""
    marks: tuple[Note, ...]
    seed_origin: SeedOrigin


def run_scores(runs: Sequence[StudyRun], columns: list[Column]) -> list[RunScore]:
    """Return a score for each finished run and each column of its task."""
    scores = []
    columns_of = group_by(columns, lambda column: column.task.name)
    whole_splits: dict[str, str] = {}
    for run in runs:
        for column in columns_of.get(run.task, ()):
            if run.result and (split := run.result.splits.get(column.split)) and column.metric in split.metrics:
                if split.rows and not split.subset:
                    whole_splits.setdefault(column.title, split.fingerprint)
                scores.append(
                    RunScore(
                        recipe=run.recipe,
                        column=column.title,
                        task=run.task,
                        seed=run.seed,
                        run=run.run,
                        value=split.metrics[column.metric],
                        collapsed=split.collapsed,
                        seeded=run.is_seeded,
                        fingerprint=split.fingerprint,
                        rows=split.rows,
                        marks=run.marks_on(column.split),
                        seed_origin=run.run_type.seed_origin(run.result),
                    )
                )
    # A score without predictions is assumed to cover the whole split.
    return [
        score if score.rows else replace(score, fingerprint=whole_splits.get(score.column, "whole")) for score in scores
    ]


def scores_by_cell(scores: Iterable[RunScore]) -> dict[tuple[str, str], list[RunScore]]:
    """Group scores by recipe and column."""
    return group_by(scores, lambda score: (score.recipe, score.column))


def scores_frame(scores: Iterable[RunScore]) -> pd.DataFrame:
    """Put scores into a data frame, for a chart or a summary."""
    frame = pd.DataFrame(map(vars, scores), columns=[field.name for field in fields(RunScore)])
    return frame.astype({"value": float, "collapsed": bool})


def seed_band(frame: pd.DataFrame, keys: Sequence[str], measure: str, centre: str) -> pd.DataFrame:
    """Return the `centre`, `low` and `high` of a measure over the seeds that share `keys`.

    Pass the protocol's centre, so that a chart has the table's numbers.
    """
    grouped = frame.groupby(list(keys), sort=False)[measure]
    return grouped.agg(centre=centre, low="min", high="max").reset_index().dropna()


def every_metric(runs: Iterable[StudyRun]) -> pd.DataFrame:
    """Return a row for each finished run, split and metric, whatever the protocol."""
    records = []
    for run in runs:
        for name, split in run.result.splits.items() if run.result else ():
            marks = [str(mark) for mark in run.marks_on(name)]
            for metric, value in split.metrics.items():
                picked = [str(Note.of("picked_no_answer"))] if metric.startswith("tuned_") else []
                notes = "; ".join(marks + picked + (["reduced"] if run.reduced else []))
                place = (run.recipe, run.task, run.seed, name, metric)
                records.append((*place, value, split.rows, split.collapsed, notes, run.run))
    columns = ["recipe", "task", "seed", "split", "metric", "value", "rows", "collapsed", "notes", "run"]
    return pd.DataFrame(records, columns=columns)


def seed_spread(scores: Iterable[RunScore]) -> pd.DataFrame:
    """Return a row for each recipe and column, with the spread of its seeds."""
    cells = scores_frame(scores).groupby(["recipe", "column"], sort=False)
    figures = cells["value"].agg(seeds="count", mean="mean", sd="std", median="median", lowest="min", highest="max")
    return figures.assign(collapsed=cells["collapsed"].sum()).reset_index().rename(columns={"column": "task"})


def metric_summary(runs: Iterable[StudyRun], centre: str) -> pd.DataFrame:
    """Return every stored metric as the `centre` over seeds."""
    cells = every_metric(runs).groupby(["task", "split", "metric", "recipe"], sort=False)
    return cells.agg(
        **{centre: ("value", centre)},
        sd=("value", "std"),
        seeds=("value", "size"),
        collapsed=("collapsed", "sum"),
        notes=("notes", "first"),
    ).reset_index()
