"""How much of a figure's uncertainty comes from the seeds, and how much from the evaluation examples."""

import numpy as np
import pandas as pd

from evalcore.analysis.columns import Column
from evalcore.analysis.scores import by_cell
from evalcore.analysis.sides import Draws
from evalcore.analysis.statistic import Sample
from evalcore.errors import EvalcoreError


def noise(scores: pd.DataFrame, columns: list[Column], draws: Draws) -> pd.DataFrame:
    """A row per cell with several seeds: the standard error of its mean that is due to `seeds` and to `examples`."""
    by_title, records = {column.title: column for column in columns}, []
    for (recipe, title), cell in by_cell(scores).items():
        if len(cell) > 1 and cell[0].rows:
            try:
                sample = Sample(
                    np.array([score.value for score in cell]), draws(by_title[title], [score.run for score in cell])
                )
            except EvalcoreError:  # a damaged run, which is reported apart
                continue
            records.append((recipe, title, (sample.seed_variance / len(cell)) ** 0.5, sample.example_variance**0.5))
    return pd.DataFrame(records, columns=["recipe", "column", "seeds", "examples"])
