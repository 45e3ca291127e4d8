"""Every metric of a task's kind, from a run's predictions, on the 0–100 scale."""

import numpy as np
import pandas as pd
from scipy import stats
from sklearn import metrics as sk

from evalcore.tasks.span_metrics import span_metrics
from evalcore.tasks.task import Task


def score(task: Task, predictions: pd.DataFrame) -> dict[str, float]:
    """`predictions` has a row per example of one split, with the columns `label` and `prediction`."""
    if task.kind == "span":
        return span_metrics(predictions, task.unanswerable)
    gold, predicted = predictions["label"].to_numpy(), predictions["prediction"].to_numpy()
    undefined = _constant(gold) or _constant(predicted)
    if task.kind == "regression":
        values = {
            "spearman": 0.0 if undefined else stats.spearmanr(gold, predicted).statistic,
            "pearson": 0.0 if undefined else stats.pearsonr(gold, predicted.astype(np.float64)).statistic,
        }
    elif task.kind == "choice":
        values = {"accuracy": sk.accuracy_score(gold, predicted)}
    else:
        values = {
            "accuracy": sk.accuracy_score(gold, predicted),
            "matthews": 0.0 if undefined else sk.matthews_corrcoef(gold, predicted),
            "macro_f1": sk.f1_score(gold, predicted, average="macro", zero_division=0),
        }
        if len(task.labels) == 2:
            values["f1"] = sk.f1_score(gold, predicted, pos_label=1, zero_division=0)
    return {name: 100 * float(value) for name, value in values.items()}


def collapsed(task: Task, predictions: pd.DataFrame) -> bool:
    """Whether the predictions are constant, or no better by the task's first metric than the commonest answer."""
    if _constant(predictions["prediction"].to_numpy()):
        return True
    if task.kind == "regression":
        return _constant(predictions["label"].to_numpy())
    commonest = "" if task.kind == "span" else predictions["label"].mode()[0]
    metric = task.metrics[0]
    return score(task, predictions)[metric] <= score(task, predictions.assign(prediction=commonest))[metric]


def _constant(values: np.ndarray) -> bool:
    if values.dtype.kind == "f":  # a collapsed regressor's outputs still differ by float32 rounding
        return bool(np.ptp(values) <= 1e-6 * np.abs(values).max())
    return bool((values == values[0]).all())
