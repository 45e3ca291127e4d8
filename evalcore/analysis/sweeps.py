"""Keep only the best point of each sweep, task by task."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace

from evalcore.analysis.columns import Column, leading_columns
from evalcore.analysis.runs import CURVE_AXES, StudyRun, group_by
from evalcore.config.protocol import Protocol
from evalcore.config.study import short_model_name
from evalcore.config.sweep import format_point
from evalcore.notes import Note


@dataclass(frozen=True)
class Pick:
    recipe: str
    task: str
    point: str
    split: str


def has_sweeps(runs: Sequence[StudyRun]) -> bool:
    return any(run.point.keys() - {"model", *CURVE_AXES} for run in runs)


def best_per_task(
    runs: Sequence[StudyRun], columns: list[Column], protocol: Protocol
) -> tuple[list[StudyRun], list[Pick]]:
    """Keep one row for each family of a sweep's points."""
    kept = []
    picks = []
    column_of = leading_columns(columns)
    families = group_by(runs, lambda run: run.family)
    for (sweep, model, amount), family in families.items():
        if not has_sweeps(family):
            kept += family
            continue
        models = {other for other_sweep, other, _ in families if other_sweep == sweep}
        label = short_model_name(model) if len(set(map(short_model_name, models))) == len(models) else model
        parts = [label if len(models) > 1 else "", amount, "best"]
        name = f"{sweep} ({', '.join(filter(None, parts))})"
        for task, of_task in group_by(family, lambda run: run.task).items():
            points = group_by(of_task, lambda run: run.recipe)
            done = [run for run in of_task if run.result and run.result.splits]
            best = of_task[0].recipe
            marks = []
            if len(points) > 1 and done:
                column = column_of[task]
                split = _picking_split(done, column)
                best = _best_point(done, split, column.metric, protocol)
                if split == column.split:
                    marks.append(Note.of("picked_point", count=len(points)))
                if len(done) < len(of_task):
                    marks.append(Note.of("missing_points", count=len(done), total=len(of_task)))
                picks.append(Pick(name, column.task.title, format_point(points[best][0].point), split))
            kept += [replace(run, recipe=name, marks=(*run.marks, *marks)) for run in points[best]]
    return kept, picks


def holdout_scores(runs: Sequence[StudyRun], columns: list[Column], protocol: Protocol) -> dict[str, float]:
    """Return each point's mean over its tasks, for the sweeps whose points share a holdout on every task."""
    column_of = leading_columns(columns)
    done = [run for run in runs if run.result and run.result.splits]
    scores = {}
    for family in group_by(done, lambda run: run.family).values():
        by_task = group_by(family, lambda run: run.task)
        if all(_picking_split(of_task, column_of[task]) == "holdout" for task, of_task in by_task.items()):
            for recipe, of_point in group_by(family, lambda run: run.recipe).items():
                cells = group_by(of_point, lambda run: run.task)
                centres = [_centre(cell, "holdout", column_of[task].metric, protocol) for task, cell in cells.items()]
                scores[recipe] = statistics.fmean(centres)
    return scores


def _centre(runs: list[StudyRun], split: str, metric: str, protocol: Protocol) -> float:
    return protocol.centre_of([run.final_result.splits[split].metrics[metric] for run in runs])


def _best_point(done: list[StudyRun], split: str, metric: str, protocol: Protocol) -> str:
    points = group_by(done, lambda run: run.recipe)
    return max(points, key=lambda name: _centre(points[name], split, metric, protocol))


def _picking_split(done: list[StudyRun], column: Column) -> str:
    """Pick on the holdout if every point has the same one. Otherwise pick on validation."""
    holdouts = [run.final_result.splits.get("holdout") for run in done]
    is_shared = all(holdouts) and len({holdout.fingerprint for holdout in holdouts if holdout}) == 1
    return "holdout" if is_shared else column.task.main_split
