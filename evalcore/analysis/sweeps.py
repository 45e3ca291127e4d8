"""Keeping only the best point of each sweep, task by task."""

from dataclasses import dataclass

import pandas as pd

from evalcore.analysis.columns import Column, leading
from evalcore.analysis.marks import Mark
from evalcore.spec.protocol import Protocol
from evalcore.spec.study import short_name
from evalcore.spec.sweep import show_point


@dataclass(frozen=True)
class Pick:
    recipe: str
    task: str
    point: str
    split: str


def has_sweeps(runs: pd.DataFrame) -> bool:
    return any(point.keys() - {"model"} for point in runs["point"])


def best_per_task(runs: pd.DataFrame, columns: list[Column], protocol: Protocol) -> tuple[pd.DataFrame, list[Pick]]:
    """One row for each sweep and model. Models are what a table compares, so they are never picked between."""
    kept, picks, column_of = [], [], leading(columns)
    for (sweep, model), family in runs.groupby(["sweep", "model"], sort=False):
        if not has_sweeps(family):
            kept.append(family)
            continue
        siblings = runs.loc[runs["sweep"] == sweep, "model"].unique()
        label = short_name(model) if len(set(map(short_name, siblings))) == len(siblings) else model
        name = f"{sweep} ({label}, best)" if len(siblings) > 1 else f"{sweep} (best)"
        for task, points in family.groupby("task", sort=False):
            done = points.loc[[bool(result and result["splits"]) for result in points["result"]]]
            chosen, marks = points["recipe"].iloc[0], []
            if points["recipe"].nunique() > 1 and len(done):
                column = column_of[task]
                split = _picking_split(done, column)
                values = done["result"].map(lambda result, s=split, c=column: result["splits"][s]["metrics"][c.metric])
                chosen = values.groupby(done["recipe"], sort=False).agg(protocol.centre).idxmax()
                if split == column.split:
                    marks.append(Mark("picked", f"the best of {points['recipe'].nunique()} points"))
                if len(done) < len(points):
                    marks.append(Mark("seeds", f"picked from {len(done)} of the sweep's {len(points)} runs"))
                point = points.loc[points["recipe"] == chosen, "point"].iloc[0]
                picks.append(Pick(name, column.task.title, show_point(point), split))
            best = points[points["recipe"] == chosen]
            kept.append(best.assign(recipe=name, marks=[(*others, *marks) for others in best["marks"]]))
    return (pd.concat(kept, ignore_index=True) if kept else runs), picks


def _picking_split(done: pd.DataFrame, column: Column) -> str:
    """The holdout if every point has the same one. Otherwise validation, which is innocent when test is reported."""
    holdouts = {result["splits"].get("holdout", {}).get("fingerprint") for result in done["result"]}
    return "holdout" if len(holdouts) == 1 and None not in holdouts else column.task.main_split
