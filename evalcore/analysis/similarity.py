"""How alike the hidden states of runs are, layer by layer. The seeds of one recipe are the yardstick."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import special

from evalcore.analysis.statistic import ALPHA, holm
from evalcore.errors import EvalcoreError
from evalcore.hidden_states.similarity import kernel_direction
from evalcore.runs.kept_states import unpack_states

FEWEST_SEEDS = 3
_MOST_SEEDS = 10
RunStates = Mapping[int, pd.DataFrame]
"""By seed: the rows of a run's table of states, for one kind of tokens."""


def similarities(recipes: Mapping[str, RunStates]) -> pd.DataFrame:
    """Return the `cka` of each pair of runs in each `layer`, with their `recipe`, `seed`, `other` and `other seed`.

    Two runs of one seed share their luck. They are left out, so that every pair is of two different draws.
    """
    runs = [
        (recipe, seed, table)
        for recipe, of_seeds in recipes.items()
        for seed, table in list(of_seeds.items())[:_MOST_SEEDS]
    ]
    tables = [table.set_index("layer") for *_, table in runs]
    if len({tuple(table.index) for table in tables}) > 1:
        raise EvalcoreError("These models are not equally deep, so their layers cannot be paired.")
    count = min(len(table["rows"].iloc[0]) for table in tables)
    for name in ("rows", "positions", "token_ids"):
        if len({None if table[name].iloc[0] is None else tuple(table[name].iloc[0][:count]) for table in tables}) > 1:
            advice = "" if name == "rows" and tables[0]["positions"].iloc[0] is None else " Their pooled states may be."
            raise EvalcoreError(f"These runs did not sample the same inputs, so they cannot be compared.{advice}")

    is_seeded = all(len(of_seeds) > 1 for of_seeds in recipes.values())
    pairs = [(a, b) for a, b in combinations(range(len(runs)), 2) if not (is_seeded and runs[a][1] == runs[b][1])]
    records = []
    for layer in tables[0].index:
        directions = np.stack([kernel_direction(unpack_states(table.loc[layer])[:count]) for table in tables])
        products = np.minimum(directions @ directions.T, 1)
        records += [(layer, *runs[a][:2], *runs[b][:2], float(products[a, b])) for a, b in pairs]
    return pd.DataFrame(records, columns=["layer", "recipe", "seed", "other", "other seed", "cka"]).dropna()


def moved_layers(pairs: pd.DataFrame) -> list[int] | None:
    """Return the layers in which two recipes are less alike than the seeds of one. None if there are too few seeds.

    It is a one-sided t-test with a jackknife over seeds, at 5% with Holm's correction for the layers.
    """
    is_within = pairs["recipe"] == pairs["other"]
    seeds = sorted({*pairs.loc[is_within, "seed"], *pairs.loc[is_within, "other seed"]})
    if len(seeds) < FEWEST_SEEDS or is_within.all():
        return None
    seeded = set(pairs.loc[is_within, "recipe"])

    def excess(without: int | None) -> pd.Series:
        has_it = [
            pairs[who].isin(seeded) & (pairs[seed] == without)
            for who, seed in (("recipe", "seed"), ("other", "other seed"))
        ]
        kept = ~(has_it[0] | has_it[1])
        within = pairs[kept & is_within].groupby(["layer", "recipe"])["cka"].mean().groupby("layer").mean()
        return within - pairs[kept & ~is_within].groupby("layer")["cka"].mean()

    whole = excess(None)
    errors = np.sqrt((len(seeds) - 1) * pd.concat(map(excess, seeds), axis=1).var(axis=1, ddof=0))
    p_values = special.stdtr(len(seeds) - 1, -whole / errors.clip(lower=1e-6)).fillna(1)
    return whole.index[holm(p_values.to_numpy()) <= ALPHA].tolist()
