"""Where runs are right and wrong, example by example."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from evalcore.data.kind import NO_LABEL
from evalcore.data.optional_metrics import CONFIDENCE_BINS


@dataclass(frozen=True)
class Outcomes:
    """One recipe's runs on one split."""

    runs: Sequence[pd.DataFrame]
    """Each run's predictions, with a column `right`."""

    @property
    def right(self) -> np.ndarray:
        """Return the [examples] share of seeds that get each example right."""
        return np.mean([run["right"].to_numpy() for run in self.runs], axis=0)


def wins(one: Outcomes, other: Outcomes) -> np.ndarray:
    """Return the examples that most seeds of `one` get right and most of `other` get wrong, the clearest first."""
    found = np.flatnonzero((one.right > 0.5) & (other.right < 0.5))
    return found[np.argsort((other.right - one.right)[found], kind="stable")]


def flips(outcomes: Outcomes) -> np.ndarray:
    """Return the examples that some seeds get right and others wrong, the most evenly divided first."""
    distance = np.abs(outcomes.right - 0.5)
    found = np.flatnonzero(distance < 0.5)
    return found[np.argsort(distance[found], kind="stable")]


def always_wrong(recipes: Sequence[Outcomes]) -> tuple[np.ndarray, Literal["error", "confidence", "row"]]:
    """Return the examples that every run gets wrong, and what they are sorted by: error, confidence or row."""
    found = np.flatnonzero(np.max([recipe.right for recipe in recipes], axis=0) == 0)
    runs = [run for recipe in recipes for run in recipe.runs]

    def by(values: list[np.ndarray]) -> np.ndarray:
        return found[np.argsort(-np.mean(values, axis=0)[found], kind="stable")]

    if runs[0]["prediction"].dtype.kind == "f":
        return by([np.abs(run["prediction"] - run["label"]).to_numpy() for run in runs]), "error"
    confidences = [run["confidence"].to_numpy() for run in runs if "confidence" in run]
    if confidences:
        return by(confidences), "confidence"
    return found, "row"


def containing(examples: pd.DataFrame, places: np.ndarray, words: str) -> np.ndarray:
    """Keep the `places` whose texts have every one of these words, in any order and any case."""
    rows = examples.iloc[places]
    texts = pd.Series("", rows.index, dtype=str)
    for name in (name for name in ("text", "text2", "options") if name in rows):
        texts += "\n" + (rows[name].map("\n".join).astype(str) if name == "options" else rows[name])
    texts = texts.str.lower()
    found = np.ones(len(places), bool)
    for word in words.lower().split():
        # "art" is not in "party". A script without spaces has no edges of words, so only ASCII letters get one.
        start, end = (r"\b" if edge.isascii() and edge.isalnum() else "" for edge in (word[0], word[-1]))
        found &= texts.str.contains(start + re.escape(word) + end).to_numpy(bool)
    return places[found]


def confusion(outcomes: Outcomes, classes: int) -> np.ndarray:
    """Return the [true class, predicted class] counts, averaged over seeds."""
    answered = [run[run["prediction"] != NO_LABEL] for run in outcomes.runs]
    cells = np.concatenate([(run["label"] * classes + run["prediction"]).to_numpy() for run in answered])
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes) / len(outcomes.runs)


def calibration(outcomes: Outcomes) -> tuple[pd.DataFrame, float]:
    """Return the mean `confidence`, share `right` and `examples` in each tenth of confidence, and the ECE.

    The expected calibration error is each run's mean gap between confidence and accuracy, averaged over runs.
    """

    def bins(rows: pd.DataFrame) -> pd.DataFrame:
        tenths = np.minimum((rows["confidence"] * CONFIDENCE_BINS).astype(int), CONFIDENCE_BINS - 1)
        return rows.groupby(tenths.to_numpy()).agg(
            confidence=("confidence", "mean"), right=("right", "mean"), examples=("right", "size")
        )

    runs = [run[["confidence", "right"]] for run in outcomes.runs]
    errors = [
        np.average((binned["confidence"] - binned["right"]).abs(), weights=binned["examples"])
        for binned in map(bins, runs)
    ]
    return bins(pd.concat(runs)), 100 * float(np.mean(errors))
