"""Exact match and F1, as SQuAD defines them."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from evalcore.data.kind_scorer import KindScorer, Metric, Predictions
from evalcore.data.readers import values
from evalcore.data.task import Task

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(?:a|an|the)\b")


def _words(answer: str, task: Task) -> list[str]:
    if task.by_characters:  # as MLQA scores Chinese
        kept = (char for char in answer.lower().translate(_NO_PUNCTUATION) if unicodedata.category(char)[0] != "P")
        return values.split_words("".join(kept))
    return _ARTICLES.sub(" ", answer.lower().translate(_NO_PUNCTUATION)).split()


def _overlap(predicted: list[str], gold: list[str]) -> float:
    if not predicted or not gold:
        return float(predicted == gold)
    return 2 * (Counter(predicted) & Counter(gold)).total() / (len(predicted) + len(gold))


def answer_scores(predicted: Sequence[str], answers: Sequence[Sequence[str]], task: Task) -> np.ndarray:
    """Return [questions, 2] exact match and F1 from 0 to 1, each against the best gold answer."""
    scores = []
    for prediction, texts in zip(predicted, answers, strict=True):
        words = _words(prediction, task)
        golds = [_words(text, task) for text in texts]
        # A few gold answers are only punctuation. 2.0's scorer drops them; 1.1's keeps them and gives them no F1.
        with_words = [gold for gold in golds if gold]
        if task.unanswerable:
            golds = with_words = with_words or [[]]
        scores.append((words in golds, max((_overlap(words, gold) for gold in with_words), default=0.0)))
    return np.array(scores, dtype=float)


def exact_match(gold: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Average exact match. `scores` holds each run's `answer_scores`."""
    return scores[:, :, 0] @ weights.T / weights.sum(axis=1)


def f1(gold: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return scores[:, :, 1] @ weights.T / weights.sum(axis=1)


def scores_at_best_threshold(predictions: pd.DataFrame, task: Task) -> dict[str, float]:
    """Return the best scores that any no-answer threshold reaches.

    They are optimistic, being tuned on the same rows.
    """
    ordered = predictions.sort_values("null_margin")
    silent = answer_scores([""] * len(ordered), ordered["answers"], task)
    gains = np.cumsum(answer_scores(ordered["span"], ordered["answers"], task) - silent, axis=0)
    reachable = ~ordered["null_margin"].duplicated(keep="last").to_numpy()  # No threshold can separate equal margins.
    best = 100 * (silent.sum(axis=0) + gains[reachable].max(axis=0).clip(min=0)) / len(ordered)
    return {"tuned_em": float(best[0]), "tuned_f1": float(best[1])}


class Scorer(KindScorer):
    metrics = {"em": Metric("EM", exact_match), "f1": Metric("F1", f1)}

    def metric_inputs(self, runs: Sequence[Predictions]) -> tuple[np.ndarray, np.ndarray]:
        gold = np.asarray(runs[0]["answers"])
        return gold, np.stack([answer_scores(list(run["prediction"]), list(gold), self.task) for run in runs])

    def score(self, predictions: pd.DataFrame) -> dict[str, float]:
        found = super().score(predictions)
        if self.task.unanswerable:
            answerable = predictions["answers"].map(len) > 0
            for name, part in {"answerable": predictions[answerable], "unanswerable": predictions[~answerable]}.items():
                if len(part):
                    found |= {f"{name}_{metric}": value for metric, value in super().score(part).items()}
            if "null_margin" in predictions:
                found |= scores_at_best_threshold(predictions, self.task)
        return found

    def row_scores(self, metric: str, runs: Sequence[Predictions]) -> tuple[str, np.ndarray]:
        return self.metric_title(metric), 100 * self.metric_inputs(runs)[1][:, :, int(metric == "f1")]

    def row_classes(self, rows: pd.DataFrame) -> pd.Series:
        return rows["answers"].map(lambda answers: "answerable" if len(answers) else "unanswerable")

    def most_common_answer(self, predictions: pd.DataFrame) -> str:
        return ""

    def right_answers(self, gold: np.ndarray) -> np.ndarray:
        return np.array([answers[0] if len(answers) else "" for answers in gold], dtype=object)

    def is_right(self, predictions: pd.DataFrame) -> np.ndarray:
        return answer_scores(predictions["prediction"], predictions["answers"], self.task)[:, 0] > 0
