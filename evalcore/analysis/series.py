"""Scores along a pre-training."""

import pandas as pd

from evalcore.spec.pretraining import split_pretrained


def by_step(runs: pd.DataFrame, scores: pd.DataFrame, pretraining: str) -> pd.DataFrame:
    """The `per_run` rows whose model is one of a pre-training's checkpoints, each with its `step`."""
    named = {run.recipe: split_pretrained(run.model) for run in runs.itertuples()}
    steps = {recipe: own[1] for recipe, own in named.items() if own and own[0] == pretraining and own[1] is not None}
    return scores.assign(step=scores["recipe"].map(steps)).dropna(subset="step").astype({"step": int})
