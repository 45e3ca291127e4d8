"""Each run's figures under a protocol."""

from collections import defaultdict
from typing import Any

import pandas as pd

from evalcore.analysis.columns import Column
from evalcore.analysis.marks import run_marks

_FIELDS = ["recipe", "column", "task", "seed", "run", "value", "collapsed", "seeded", "fingerprint", "rows", "marks"]
_FIELDS += ["seed_origin"]


def frame_of(records: list[Any], columns: list[str] | None = None) -> pd.DataFrame:
    """With texts as Python's own, which are several times quicker to go through row by row than pandas' own."""
    frame = pd.DataFrame(records, columns=columns)
    return frame.astype(dict.fromkeys(frame.select_dtypes("str"), object))


def per_run(runs: pd.DataFrame, columns: list[Column]) -> pd.DataFrame:
    """A row per finished run and column of its task. One that is `seeded` would differ under another seed."""
    records, of_task = [], defaultdict(list)
    whole_splits: dict[str, str] = {}
    for column in columns:
        of_task[column.task.name].append(column)
    for run in runs.itertuples():
        for column in of_task[run.task]:
            if run.result and (split := run.result["splits"].get(column.split)) and column.metric in split["metrics"]:
                marks = run_marks(run.result, column.split) + run.marks
                if split["rows"] and not split["subset"]:
                    whole_splits.setdefault(column.title, split["fingerprint"])
                place = (run.recipe, column.title, run.task, run.seed, run.run)
                figure = (
                    split["metrics"][column.metric],
                    split["collapsed"],
                    run.result["trained"] and not run.deterministic,
                )
                records.append((*place, *figure, split["fingerprint"], split["rows"], marks, _seed_origin(run.result)))
    scores = frame_of(records, _FIELDS).astype({"value": float, "collapsed": bool})
    # Scores alone are taken to be of the whole split.
    alone = scores["rows"] == 0
    scores.loc[alone, "fingerprint"] = [whole_splits.get(title, "whole") for title in scores.loc[alone, "column"]]
    return scores


def _seed_origin(result: dict[str, Any]) -> str:
    """Whether the seed was used `here`, is in the `name` of a file or a `column` of one, or is `unknown`."""
    if result.get("scores_only"):
        return "column" if result["provenance"]["seed_is_known"] else "unknown"
    return "name" if result.get("imported") else "here"


def by_cell(scores: pd.DataFrame) -> dict[tuple[str, str], list[Any]]:
    """The `per_run` rows, by recipe and column."""
    cells = defaultdict(list)
    for score in scores.itertuples():
        cells[score.recipe, score.column].append(score)
    return dict(cells)


def every_metric(runs: pd.DataFrame) -> pd.DataFrame:
    """A row per finished run, split and metric, whatever the protocol."""
    records = []
    for run in runs.itertuples():
        for name, split in run.result["splits"].items() if run.result else ():
            marks = [str(mark) for mark in run_marks(run.result, name) + run.marks]
            for metric, value in split["metrics"].items():
                extra = (["picked: the no-answer threshold"] if metric.startswith("tuned_") else []) + (
                    ["reduced"] if run.reduced else []
                )
                notes = "; ".join(marks + extra)
                place = (run.recipe, run.task, run.seed, name, metric)
                records.append((*place, value, split["rows"], split["collapsed"], notes, run.run))
    fields = ["recipe", "task", "seed", "split", "metric", "value", "rows", "collapsed", "notes", "run"]
    return pd.DataFrame(records, columns=fields)


def spread(scores: pd.DataFrame) -> pd.DataFrame:
    """From `per_run`: a row per recipe and column, with how its seeds scatter."""
    cells = scores.groupby(["recipe", "column"], sort=False)
    figures = cells["value"].agg(seeds="count", mean="mean", sd="std", median="median", lowest="min", highest="max")
    return figures.assign(collapsed=cells["collapsed"].sum()).reset_index().rename(columns={"column": "task"})


def metric_summary(runs: pd.DataFrame, centre: str) -> pd.DataFrame:
    """Every metric that the runs kept, as the `centre` over seeds."""
    cells = every_metric(runs).groupby(["task", "split", "metric", "recipe"], sort=False)
    return cells.agg(
        **{centre: ("value", centre)},
        sd=("value", "std"),
        seeds=("value", "size"),
        collapsed=("collapsed", "sum"),
        notes=("notes", "first"),
    ).reset_index()
