"""How a kind of task is scored. Scores run from 0 to 100."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from evalcore.data.kind import KindPart, kind_module
from evalcore.data.optional_metrics import OPTIONAL_METRICS, Answers, logits_column
from evalcore.data.task import Task

Predictions: TypeAlias = pd.DataFrame | Mapping[str, np.ndarray]
"""One run's `prediction` on one split, with the kind's gold column."""
KEPT_COLUMNS = ("part", "question")
"""The columns of a split that scoring needs, and that are therefore stored with the predictions."""


class Metric(NamedTuple):
    title: str
    weighted: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
    """Maps [examples] gold, [runs, examples] predictions and [draws, examples] counts to [runs, draws] scores.

    The best score is 1. A plain score counts each example once, and the bootstrap as often as it was drawn.
    """
    lowest: float = 0
    """The lowest possible score, on the 0–100 scale."""


def divide_or_zero(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """Divide, and give 0 where the denominator is 0."""
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0)


def f1_or_one(both: np.ndarray, total: np.ndarray) -> np.ndarray:
    """Return each row's F1, from its right answers and its labels plus answers. A row with neither is right."""
    return 100 * np.where(total > 0, 2 * both / np.maximum(total, 1), 1)


def with_labels(predictions: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Add each prediction's `row`, and what scoring needs from that row."""
    kept = {name: rows[name].to_numpy() for name in ("label", *KEPT_COLUMNS) if name in rows}
    return predictions.assign(row=rows.index.to_numpy(), **kept)


class KindScorer(KindPart):
    metrics: ClassVar[dict[str, Metric]]

    @property
    def metric_names(self) -> list[str]:
        """Return the metrics that apply to this task."""
        return list(self.metrics)

    def metric_title(self, metric: str) -> str:
        known = self.metrics.get(metric) or OPTIONAL_METRICS.get(metric)
        return known.title if known else metric

    def columns_for(self, metric: str) -> list[str]:
        """Return the columns that a metric reads besides `prediction` and the gold column."""
        optional = OPTIONAL_METRICS.get(metric)
        return [logits_column(self.task)] if optional and optional.needs_probabilities else []

    def metric_inputs(self, runs: Sequence[Predictions]) -> tuple[np.ndarray, np.ndarray]:
        """Return the gold labels of the first run, and the stacked predictions of all runs."""
        return np.asarray(runs[0][self.kind.gold_column]), np.stack([np.asarray(run["prediction"]) for run in runs])

    def scorer(self, metric: str, runs: Sequence[Predictions]) -> Callable[[np.ndarray], np.ndarray]:
        """Return a function from [draws, examples] counts to the [runs, draws] scores of these predictions."""
        if metric not in self.metrics:  # A kind's own comes first: the precision of entities is not that of classes.
            optional = OPTIONAL_METRICS[metric]
            each = [Answers(self.task, np.asarray(runs[0]["label"]), run) for run in runs]
            return lambda weights: 100 * np.array([optional.weighted(answers, weights) for answers in each])
        gold, predicted = self.metric_inputs(runs)
        return lambda weights: 100 * self.metrics[metric].weighted(gold, predicted, weights)

    def score(self, predictions: pd.DataFrame) -> dict[str, float]:
        arrays = (*self.metric_inputs([predictions]), np.ones((1, len(predictions))))
        return {name: 100 * self.metrics[name].weighted(*arrays).item() for name in self.metric_names}

    def row_scores(self, metric: str, runs: Sequence[Predictions]) -> tuple[str, np.ndarray]:
        """Return [runs, examples] scores whose mean is this metric, or else the nearest one that is a mean of rows.

        The title of that metric comes first.
        """
        gold, predicted = self.metric_inputs(runs)
        return self.metric_title("accuracy"), 100.0 * (predicted == gold)

    def row_classes(self, rows: pd.DataFrame) -> pd.Series:
        """Return each row's class, or a list of its classes, or its label if that is a number."""
        return pd.Series(np.array(self.task.spelt_labels)[rows["label"]], rows.index, str)

    def class_counts(self, predictions: pd.DataFrame) -> pd.DataFrame:
        """Count for each class how often it is the label (`true`), is predicted (`said`), and is `both`."""
        raise NotImplementedError

    def is_trivial(self, predictions: pd.DataFrame) -> bool:
        """Return whether the predictions are constant, or score no better than always giving the most common answer."""
        answers = predictions["prediction"]
        if (answers.map(tuple) if pd.api.types.is_list_like(answers.iloc[0]) else answers).nunique() == 1:
            return True
        runs = [predictions, predictions.assign(prediction=self.most_common_answer(predictions))]
        ours, trivial = self.scorer(self.task.metric_if_balanced, runs)(np.ones((1, len(predictions))))[:, 0]
        return bool(ours <= trivial)

    def most_common_answer(self, predictions: pd.DataFrame) -> Any:
        return predictions["label"].mode()[0]

    def right_answers(self, gold: np.ndarray) -> np.ndarray:
        return gold.copy()

    def is_right(self, predictions: pd.DataFrame) -> np.ndarray:
        return predictions["prediction"].to_numpy() == predictions["label"].to_numpy()


def scorer_named(kind: str) -> type[KindScorer]:
    return kind_module(kind, "metrics").Scorer


def scorer_of(task: Task) -> KindScorer:
    return scorer_named(task.kind)(task)
