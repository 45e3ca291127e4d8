"""The columns that a protocol reports for each task."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from evalcore.analysis.runs import StudyRun, group_by
from evalcore.config.protocol import AVERAGE as AVERAGE
from evalcore.config.protocol import Protocol
from evalcore.data.kind_scorer import scorer_of
from evalcore.data.task import Task


def metric_title(task: Task, metric: str) -> str:
    return scorer_of(task).metric_title(metric)


@dataclass(frozen=True)
class Column:
    title: str
    task: Task
    split: str
    metric: str

    @property
    def is_test(self) -> bool:
        return self.split.startswith("test")

    @property
    def is_user_metric(self) -> bool:
        return self.metric not in (*scorer_of(self.task).metrics, *self.task.metrics)

    @property
    def span(self) -> float:
        """Return the distance from the metric's lowest score to its highest."""
        metric = scorer_of(self.task).metrics.get(self.metric)
        return 100 - metric.lowest if metric else math.inf

    @property
    def detail(self) -> str:
        return f"{metric_title(self.task, self.metric)}, {'test' if self.is_test else 'validation'}"


def choose_columns(
    runs: Sequence[StudyRun],
    tasks: Mapping[str, Task],
    protocol: Protocol,
    user_metrics_by_task: Mapping[str, Iterable[str]],
) -> list[Column]:
    """Choose the table's columns. Each task's leading column comes first among its own.

    The first study that has a task decides its split, so adding a second study changes none of its scores.
    """
    columns = []
    for name, of_task in group_by(runs, lambda run: run.task).items():
        task, metrics = tasks[name], protocol.metrics(tasks[name])
        if not any(run.run_type.has_scores for run in of_task):
            continue
        splits = [
            run.result.splits for run in of_task if run.study == of_task[0].study and run.result and run.result.splits
        ]
        has_test = all("test" in scored for scored in splits) if splits else "test" in task.rows
        has_only_test = bool(splits) and not any(task.main_split in scored for scored in splits)
        split = "test" if has_test and (protocol.prefers_test or has_only_test) else task.main_split
        if "mismatched" in task.rows and split != "test":
            columns.append(Column(f"{task.title}-m", task, "validation", metrics[0]))
            columns.append(Column(f"{task.title}-mm", task, "mismatched", metrics[0]))
        elif len(metrics) > 1:
            columns += [Column(f"{task.title} {metric_title(task, metric)}", task, split, metric) for metric in metrics]
        else:
            columns.append(Column(task.title, task, split, metrics[0]))
            columns += [Column(f"{task.title}-{part[0]}", task, f"{split}:{part}", metrics[0]) for part in task.parts]
        columns += [Column(f"{task.title} {metric}", task, split, metric) for metric in user_metrics_by_task[name]]
    return columns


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
        if not column.is_user_metric and ":" not in column.split:
            by_task.setdefault(column.task.name, []).append(column)
    names = protocol.averaged(of_task[0].task for of_task in by_task.values())
    is_official = any(name in protocol.average for name in names)
    return {name: by_task[name] for name in names}, len(protocol.average if is_official else names)
