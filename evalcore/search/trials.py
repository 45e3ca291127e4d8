"""What the trials of `tune` found."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from evalcore.analysis.runs import StudyRun, by_cell
from evalcore.search.halving import FIRST_TRIAL_SEED


def expected_best(scores: np.ndarray) -> np.ndarray:
    """Return the expected best of k of the [points] scores, over all ways to choose k, for each k from 1."""
    count = len(scores)
    rank = np.arange(1, count + 1)
    chosen = np.arange(1, count + 1)[:, None]
    # The chance that all k are among the `rank` lowest. Logarithms avoid overflow on large grids.
    falling = special.gammaln(rank + 1) - special.gammaln(np.maximum(rank - chosen, 0) + 1)
    at_most = np.where(rank >= chosen, np.exp(falling - falling[:, -1:]), 0)
    return np.diff(at_most, prepend=0) @ np.sort(scores)


def best_by_budget(trials: Sequence[StudyRun]) -> pd.DataFrame:
    """Return the best holdout score to expect for each recipe, task and number of points `tried`."""
    records = []
    first_round = (trial for trial in trials if trial.seed == FIRST_TRIAL_SEED and trial.result)
    for (recipe, task), points in by_cell(first_round).items():
        scores = np.sort([trial.final_result.splits["holdout"].metrics[trial.tuning_metric] for trial in points])
        for tried, mean in enumerate(expected_best(scores), start=1):
            records.append((recipe, task, tried, mean, scores[tried - 1], scores[-1]))
    return pd.DataFrame(records, columns=["recipe", "task", "tried", "centre", "low", "high"])
