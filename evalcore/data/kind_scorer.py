"""How a kind of task is scored. Scores run from 0 to 100."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from evalcore.data.kind import KindPart, kind_module
from evalcore.data.task import Task

Predictions: TypeAlias = pd.DataFrame | Mapping[str, np.ndarray]
"""One run's `prediction` on one split, with the kind's gold column."""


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


class KindScorer(KindPart):
    metrics: ClassVar[dict[str, Metric]]

    @property
    def metric_names(self) -> list[str]:
        """Return the metrics that apply to this task."""
        return list(self.metrics)

    def metric_title(self, metric: str) -> str:
        return self.metrics[metric].title if metric in self.metrics else metric

    def metric_inputs(self, runs: Sequence[Predictions]) -> tuple[np.ndarray, np.ndarray]:
        """Return the gold labels of the first run, and the stacked predictions of all runs."""
        return np.asarray(runs[0][self.kind.gold_column]), np.stack([np.asarray(run["prediction"]) for run in runs])

    def scorer(self, metric: str, runs: Sequence[Predictions]) -> Callable[[np.ndarray], np.ndarray]:
        """Return a function from [draws, examples] counts to the [runs, draws] scores of these predictions."""
        gold, predicted = self.metric_inputs(runs)
        return lambda weights: 100 * self.metrics[metric].weighted(gold, predicted, weights)

    def score(self, predictions: pd.DataFrame) -> dict[str, float]:
        arrays = (*self.metric_inputs([predictions]), np.ones((1, len(predictions))))
        return {name: 100 * self.metrics[name].weighted(*arrays).item() for name in self.metric_names}

    def class_counts(self, predictions: pd.DataFrame) -> pd.DataFrame:
        """Count for each class how often it is the label (`true`), is predicted (`said`), and is `both`."""
        raise NotImplementedError

    def is_collapsed(self, predictions: pd.DataFrame) -> bool:
        """Return whether the predictions are constant, or score no better than always giving the most common answer."""
        answers = predictions["prediction"]
        if (answers.map(tuple) if pd.api.types.is_list_like(answers.iloc[0]) else answers).nunique() == 1:
            return True
        runs = [predictions, predictions.assign(prediction=self.most_common_answer(predictions))]
        ours, trivial = self.scorer(self.task.metrics[0], runs)(np.ones((1, len(predictions))))[:, 0]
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
