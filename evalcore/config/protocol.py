"""Protocols: the rules for reading runs. Any set of runs can be read under any of them."""

import statistics
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from evalcore.data.catalogue import CATALOGUE
from evalcore.data.kind import kind_of
from evalcore.data.task import Task
from evalcore.errors import EvalcoreError, suggest_name

AVERAGE = "AVG"
GLUE = ("mnli", "qqp", "qnli", "sst2", "cola", "rte", "mrpc", "stsb")
_ISTAR = ("sst2", "qnli", "rte", "mrpc", "qqp", "cola", "stsb", "sst5")
_USUAL_TRAINING = {"warmup": 0.06, "weight_decay": 0.01}


@dataclass(frozen=True)
class Protocol:
    name: str
    paper: str
    tasks: tuple[str, ...]
    average: tuple[str, ...]
    """The tasks that AVG covers."""
    centre: Literal["median", "mean"]
    prefers_test: bool
    """Whether to report the test split where its labels are public."""
    preferred_metrics: dict[str, str]
    """The metric to show instead of a task's first, by built-in task. `*` stands for every task that has the metric."""
    training: dict[str, Any] = field(default_factory=dict)
    seeds: tuple[int, ...] = (1, 2, 3, 4, 5)
    prefers_own_test: bool = True
    """Whether to report a user's own test split. No paper has a rule for that."""

    def centre_of(self, scores: Iterable[float]) -> float:
        return statistics.median(scores) if self.centre == "median" else statistics.fmean(scores)

    def reporting(self, split: str | None) -> "Protocol":
        """Return these rules with a study's own choice of split, if it made one."""
        return replace(self, prefers_test=split == "test", prefers_own_test=split == "test") if split else self

    def reports_test(self, task: Task) -> bool:
        return self.prefers_test or (self.prefers_own_test and task.name not in CATALOGUE and "test" in task.rows)

    def metrics(self, task: Task) -> tuple[str, ...]:
        """Return the metrics to show for a task, the headline metric first."""
        preferred = self.preferred_metrics.get(task.name) or self.preferred_metrics.get("*")
        if preferred in task.metrics and not task.fixed_metric:
            return (preferred,)
        return task.metrics[: task.headline_metrics or kind_of(task).headline_metrics]

    def averaged(self, tasks: Iterable[Task]) -> list[str]:
        """Return the tasks that AVG covers.

        If the study has none of the protocol's tasks, AVG covers all of its own, except span tasks and WNLI.
        """
        names = [task.name for task in tasks if kind_of(task).enters_average and task.name != "wnli"]
        return [name for name in names if name in self.average] or names


PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        Protocol(
            name="plain",
            paper="",
            tasks=(),
            average=(),
            centre="median",
            prefers_test=False,
            preferred_metrics={},
            training=_USUAL_TRAINING,
        ),
        Protocol(
            name="amos",
            paper="Meng et al. 2022",
            tasks=(*GLUE, "squad_v2"),
            average=GLUE,
            centre="median",
            prefers_test=False,
            preferred_metrics={},
            training=_USUAL_TRAINING,
        ),
        Protocol(
            name="istar",
            paper="Rudman and Eickhoff 2023",
            tasks=(*_ISTAR, "squad"),
            average=_ISTAR,
            centre="mean",
            prefers_test=True,
            preferred_metrics={"*": "pearson"},
        ),
        Protocol(
            name="gpt1",
            paper="Radford et al. 2018",
            tasks=(*GLUE, "race", "story_cloze"),
            average=GLUE,
            centre="mean",
            prefers_test=True,
            preferred_metrics={"*": "pearson", "mrpc": "f1", "qqp": "f1"},
            training={"learning_rate": 6.25e-5, "warmup": 0.002, "weight_decay": 0.01, "aux_lm": {"weight": 0.5}},
        ),
    )
}


def find_protocol(name: str) -> Protocol:
    if name.lower() not in PROTOCOLS:
        raise EvalcoreError(f"there is no protocol '{name}'. {suggest_name(name, PROTOCOLS)}")
    return PROTOCOLS[name.lower()]
