"""Scores along a pre-training."""

import pandas as pd

from evalcore.spec.pretraining import split_pretrained
from evalcore.spec.sweep import show


def by_step(runs: pd.DataFrame, scores: pd.DataFrame, pretraining: str) -> pd.DataFrame:
    """The `per_run` rows whose model is one of a pre-training's checkpoints, each with its `step` and `variant`.

    The variant is what else tells recipes apart, such as the point of a sweep. Only seeds share both.
    """
    steps, variants = {}, {}
    for run in runs.drop_duplicates("recipe").itertuples():
        if (named := split_pretrained(run.model)) and named[0] == pretraining and named[1] is not None:
            parts = [] if run.sweep == f"step {named[1]}" else [run.sweep]
            parts += [f"{path}={show(value)}" for path, value in run.point.items() if path != "model"]
            steps[run.recipe], variants[run.recipe] = named[1], ", ".join(parts)
    scores = scores[scores["recipe"].isin(steps)]
    return scores.assign(step=scores["recipe"].map(steps), variant=scores["recipe"].map(variants))
