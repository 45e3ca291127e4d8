"""The columns that a protocol reports for each task."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from evalcore.analysis.runs import StudyRun, group_by
from evalcore.config.geometry_columns import GeometryColumn
from evalcore.config.protocol import AVERAGE as AVERAGE
from evalcore.config.protocol import Protocol
from evalcore.data.catalogue import SET_AVERAGES
from evalcore.data.kind import kind_of
from evalcore.data.kind_scorer import scorer_of
from evalcore.data.task import Task
from evalcore.runs.code import CopiedCode

GEOMETRY = "hidden:states"
"""The split under which a run has the measures that are columns. No set can have this name."""


def metric_title(task: Task, metric: str) -> str:
    return scorer_of(task).metric_title(metric)


@dataclass(frozen=True)
class Column:
    title: str
    task: Task
    split: str
    metric: str
    role: Literal["task", "metric", "set", "geometry"] = "task"
    """A task's own score, a further metric, an evaluation set or a measure of states. Only the first enters AVG."""
    lower_is_better: bool = False
    averages: tuple["Column", ...] = ()
    """For the mean of several evaluation sets: their columns."""
    drop_between: tuple["Column", ...] = ()
    """For what a perturbation costs: the columns of the rows as they are, and as they were edited."""
    geometry: GeometryColumn | None = None

    @property
    def parts(self) -> list[tuple[float, "Column"]]:
        """If it is a sum of other columns: return them, each with its weight."""
        if self.drop_between:
            return list(zip((1, -1), self.drop_between, strict=True))
        return [(1 / len(self.averages), part) for part in self.averages]

    @property
    def has_rows(self) -> bool:
        """Return whether runs have predictions for it."""
        return not (self.parts or self.geometry)

    @property
    def is_cross_validated(self) -> bool:
        return bool(self.task.folds) and self.split != "test"

    @property
    def is_test(self) -> bool:
        return self.role != "set" and self.split.startswith("test")

    @property
    def sign(self) -> int:
        """Return the factor that makes a higher score the better one."""
        return -1 if self.lower_is_better else 1

    @property
    def span(self) -> float:
        """Return the distance from the metric's lowest score to its highest."""
        metric = scorer_of(self.task).metrics.get(self.metric)
        return (100 - metric.lowest) * (2 if self.drop_between else 1) if metric else math.inf

    @property
    def chance(self) -> float | None:
        """Return the score of guessing at random, if it does not depend on the labels."""
        if self.drop_between:
            return None
        if self.metric == "accuracy" and kind_of(self.task).has_one_class:
            return 100 / len(self.task.labels)
        return 0 if self.metric in ("matthews", "pearson", "spearman") else None

    @property
    def detail(self) -> str:
        if self.geometry:
            return self.geometry.detail
        if self.drop_between:
            return f"{metric_title(self.task, self.metric)}, points lost"
        rows = "test" if self.is_test else "out-of-fold" if self.task.folds else "validation"
        return f"{metric_title(self.task, self.metric)}, {'evaluation set' if self.role == 'set' else rows}"


@dataclass(frozen=True)
class ExtraColumns:
    """What the studies ask for beside one task's own scores."""

    metrics: dict[str, bool] = field(default_factory=dict)
    """For each further metric: whether lower is better."""
    user_metrics: dict[str, CopiedCode] = field(default_factory=dict)
    """The code of those that are the user's."""
    sets: dict[str, Task] = field(default_factory=dict)
    """The schema of each evaluation set."""
    averages: dict[str, tuple[str, ...]] = field(default_factory=dict)
    geometry: dict[str, GeometryColumn] = field(default_factory=dict)

    @property
    def has_any(self) -> bool:
        return bool(self.metrics or self.averages or self.drops or self.geometry)

    @property
    def drops(self) -> dict[str, tuple[str, str]]:
        """Return the split under which a run has each perturbation's drop, with the two splits that it is between."""
        return {f"{name}:drop": (task.edited_split, name) for name, task in self.sets.items() if task.edited_split}


def choose_columns(
    runs: Sequence[StudyRun],
    tasks: Mapping[str, Task],
    protocol: Protocol,
    extras: Mapping[str, ExtraColumns],
) -> list[Column]:
    """Choose the table's columns. Each task's leading column comes first among its own.

    The first study that has a task decides its split, so adding a second study changes none of its scores.
    """
    columns = []
    for name, of_task in group_by(runs, lambda run: run.task).items():
        task = tasks[name]
        metrics = protocol.metrics(tasks[name])
        if not any(run.run_type.has_scores for run in of_task):
            continue
        splits = [
            run.result.splits for run in of_task if run.study == of_task[0].study and run.result and run.result.splits
        ]
        has_test = all("test" in scored for scored in splits) if splits else "test" in task.rows
        has_only_test = bool(splits) and not any(task.main_split in scored for scored in splits)
        split = "test" if has_test and (protocol.reports_test(task) or has_only_test) else task.main_split
        if "mismatched" in task.rows and split != "test":
            columns.append(Column(f"{task.title}-m", task, "validation", metrics[0]))
            columns.append(Column(f"{task.title}-mm", task, "mismatched", metrics[0]))
        elif len(metrics) > 1:
            columns += [Column(f"{task.title} {metric_title(task, metric)}", task, split, metric) for metric in metrics]
        else:
            columns.append(Column(task.title, task, split, metrics[0]))
            columns += [Column(f"{task.title}-{part[0]}", task, f"{split}:{part}", metrics[0]) for part in task.parts]
        for metric, lower_is_better in extras[name].metrics.items():
            title = metric if metric in extras[name].user_metrics else metric_title(task, metric)
            columns.append(Column(f"{task.title} {title}", task, split, metric, "metric", lower_is_better))
        others = [
            set_name for other, extra in extras.items() if other != name for set_name in (*extra.sets, *extra.averages)
        ]
        columns += _set_columns(
            task, metrics[0], extras[name], {*others, *tasks, *(one.title for one in tasks.values())}
        )
        for key, measure in extras[name].geometry.items():
            columns.append(Column(f"{task.title} {measure.title}", task, GEOMETRY, key, "geometry", geometry=measure))
    return columns


def _set_columns(task: Task, metric: str, extra: ExtraColumns, taken: set[str]) -> list[Column]:
    """Return the columns of a task's evaluation sets. One whose name is `taken` gets its task's title in front."""

    def title(name: str, plain: str) -> str:
        return f"{task.title} → {plain}" if {name, plain} & {*taken, AVERAGE} else plain

    sets = {name: Column(title(name, one.title), one, name, metric, "set") for name, one in extra.sets.items()}
    averages = []
    for name, parts in extra.averages.items():
        plain = name.upper() if name in SET_AVERAGES else name
        averaged = tuple(sets[part] for part in parts)
        schema = averaged[0].task.model_copy(update={"title": plain, "notes": ()})
        averages.append(Column(title(name, plain), schema, name, metric, "set", averages=averaged))
    columns = []
    drops = {edited: (split, original) for split, (original, edited) in extra.drops.items()}
    for name, column in sets.items():
        columns.append(column)
        if name in drops:
            split, original = drops[name]
            between = (Column(f"{column.title}, unedited", task, original, metric, "set"), column)
            columns.append(
                Column(f"{column.title} drop", column.task, split, metric, "set", True, drop_between=between)
            )
    return [*columns, *averages]


def leading_columns(columns: list[Column]) -> dict[str, Column]:
    """Return the leading column of each task."""
    first: dict[str, Column] = {}
    for column in columns:
        first.setdefault(column.task.name, column)
    return first


def averaged_columns(columns: list[Column], protocol: Protocol) -> tuple[dict[str, list[Column]], int]:
    """Return the columns of each task in AVG, and the number of tasks in a complete AVG."""
    by_task: dict[str, list[Column]] = {}
    for column in columns:
        if column.role == "task" and ":" not in column.split:
            by_task.setdefault(column.task.name, []).append(column)
    names = protocol.averaged(of_task[0].task for of_task in by_task.values())
    is_official = any(name in protocol.average for name in names)
    return {name: by_task[name] for name in names}, len(protocol.average if is_official else names)
