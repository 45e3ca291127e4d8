"""Exact match and F1, as SQuAD defines them."""

import re
import string
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(?:a|an|the)\b")


def _words(answer: str) -> list[str]:
    return _ARTICLES.sub(" ", answer.lower().translate(_NO_PUNCTUATION)).split()


def _overlap(predicted: list[str], gold: list[str]) -> float:
    if not predicted or not gold:
        return float(predicted == gold)
    return 2 * (Counter(predicted) & Counter(gold)).total() / (len(predicted) + len(gold))


def answer_scores(predicted: Sequence[str], answers: Sequence[Sequence[str]], unanswerable: bool) -> np.ndarray:
    """[questions, 2]: exact match and F1 from 0 to 1, each against the best gold answer."""
    scores = []
    for prediction, texts in zip(predicted, answers, strict=True):
        words, golds = _words(prediction), [_words(text) for text in texts]
        # A few gold answers are only punctuation. 2.0's scorer drops them; 1.1's keeps them and gives them no F1.
        with_words = [gold for gold in golds if gold]
        if unanswerable:
            golds = with_words = with_words or [[]]
        scores.append((words in golds, max((_overlap(words, gold) for gold in with_words), default=0.0)))
    return np.array(scores, dtype=float)


def span_metrics(predictions: pd.DataFrame, unanswerable: bool) -> dict[str, float]:
    """Needs the columns `prediction` and `answers`; for a tuned threshold, also `span` and `null_margin`."""
    scores = answer_scores(predictions["prediction"], predictions["answers"], unanswerable)
    parts = {"": scores}
    if unanswerable:
        answerable = predictions["answers"].map(len).to_numpy() > 0
        parts |= {"answerable_": scores[answerable], "unanswerable_": scores[~answerable]}
    values = {
        prefix + name: 100 * float(part[:, column].mean())
        for prefix, part in parts.items()
        if len(part)
        for column, name in enumerate(("em", "f1"))
    }
    return values | _tuned(predictions) if unanswerable and "null_margin" in predictions else values


def _tuned(predictions: pd.DataFrame) -> dict[str, float]:
    """The best scores that any no-answer threshold reaches on these very rows, which flatters them."""
    ordered = predictions.sort_values("null_margin")
    silent = answer_scores([""] * len(ordered), ordered["answers"], unanswerable=True)
    gains = np.cumsum(answer_scores(ordered["span"], ordered["answers"], unanswerable=True) - silent, axis=0)
    reachable = ~ordered["null_margin"].duplicated(keep="last").to_numpy()  # no threshold parts equal margins
    best = 100 * (silent.sum(axis=0) + gains[reachable].max(axis=0).clip(min=0)) / len(ordered)
    return {"tuned_em": float(best[0]), "tuned_f1": float(best[1])}
