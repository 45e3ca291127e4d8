"""Parse the task, split and metric from the name of a score, such as `MNLI dev acc.` or `eval_accuracy_mm`."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from evalcore import registry
from evalcore.data.kind_scorer import scorer_named, scorer_of
from evalcore.data.readers.tables import normalise_name
from evalcore.data.task import Task
from evalcore.errors import EvalcoreError, Message

_SPLITS = {
    "mismatched": "mm|mismatched",
    "test": "test|predict",
    "validation": "dev|val|valid|validation|eval|m|matched",
}
# Longer names come first. A spelling stands for the first of its metrics that the task has.
_METRICS = {
    ("macro_f1",): "macro f1|f1 macro",
    ("micro_f1",): "micro f1|f1 micro",
    ("em", "exact_match"): "exact match|exact|em",
    ("matthews",): "matthews correlation|matthews corr|matthews|mcc",
    ("spearman",): "spearman correlation|spearman corr|spearmanr|spearman",
    ("pearson",): "pearson correlation|pearson corr|pearsonr|pearson",
    ("accuracy",): "accuracy|acc",
    ("f1",): "f1",
    ("precision",): "precision",
    ("recall",): "recall",
}
_NO_MEANING = "score|value|result|percent|pct|set"
_LOWER_IS_BETTER = "loss|error|err|perplexity|ppl|mse|rmse|mae"


class ScoreName(NamedTuple):
    names_task: bool
    split: str | None
    metrics: tuple[str, ...]
    """Empty if the name has no metric."""
    rest: str
    """The words that are left over."""


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", name.casefold()))


def _take(words: str, spellings: str) -> tuple[bool, str]:
    rest, count = re.subn(rf"\b(?:{spellings})\b", " ", words)
    return count > 0, " ".join(rest.split())


def parse_score_name(name: str, task: Task) -> ScoreName:
    spellings = (" ?".join(map(re.escape, normalise_name(spelling))) for spelling in (task.name, task.title))
    names_task, words = _take(_words(name), "|".join(spellings))
    splits: list[str] = []
    for split, spelt in _SPLITS.items():
        is_there, words = _take(words, spelt)
        splits += [split] if is_there else []
    for metrics, spelt in _METRICS.items():
        is_there, rest = _take(words, spelt)
        if is_there:
            return ScoreName(names_task, next(iter(splits), None), metrics, _take(rest, _NO_MEANING)[1])
    return ScoreName(names_task, next(iter(splits), None), (), _take(words, _NO_MEANING)[1])


def metric_of(name: ScoreName, task: Task, default: str) -> str | None:
    """Return the metric that a name stands for, or None if the task does not have it."""
    known = [*task.metrics, *scorer_of(task).metric_names]
    return next((metric for metric in name.metrics or [default] if metric in known), None)


def refuse_a_loss(column: str) -> None:
    if _take(_words(column), _LOWER_IS_BETTER)[0]:
        raise EvalcoreError(
            Message("{score_columns}: lower is better for '{}', and in a table higher is better.", column)
        )


def score_task(name: str, columns: Sequence[str]) -> Task:
    """Build a task that has no rows, only imported scores."""
    task = Task(name=name, title=name, kind=next(iter(registry.KINDS)), metrics=("score",), fixed_metric=True)
    for metric in parse_score_name(columns[0], task).metrics:
        for kind in registry.KINDS:
            if metric in scorer_named(kind).metrics:
                return task.model_copy(update={"kind": kind, "metrics": (metric,)})
    return task
