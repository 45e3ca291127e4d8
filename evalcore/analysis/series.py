"""Scores along a training: of a pre-training's checkpoints, or of those that Trainer left."""

from collections.abc import Callable

import pandas as pd

from evalcore.spec.model_folders import step_of
from evalcore.spec.pretraining import split_pretrained
from evalcore.spec.sweep import show


def by_step(runs: pd.DataFrame, scores: pd.DataFrame, pretraining: str) -> pd.DataFrame:
    """The `per_run` rows whose model is one of a pre-training's checkpoints, each with its `step` and `variant`.

    The variant is what else tells recipes apart, such as the point of a sweep. Only seeds share both.
    """

    def place(model: str) -> tuple[str, int] | None:
        named = split_pretrained(model)
        return ("", named[1]) if named and named[0] == pretraining and named[1] is not None else None

    return _placed(runs, scores, place)


def by_folder_step(runs: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    """As `by_step`, for the sweeps over folders such as `checkpoint-500` that have scores at several steps."""
    placed = _placed(runs, scores, step_of)
    return placed[placed.groupby("variant")["step"].transform("nunique") > 1]


def _placed(runs: pd.DataFrame, scores: pd.DataFrame, place: Callable[[str], tuple[str, int] | None]) -> pd.DataFrame:
    """`place` gives a model's folder and step."""
    recipes = [(run, *found) for run in runs.drop_duplicates("recipe").itertuples() if (found := place(run.model))]
    steps, variants = {}, {}
    for run, folder, step in recipes:
        parts = [] if run.sweep == f"step {step}" else [run.sweep]
        if any(other.sweep == run.sweep and elsewhere != folder for other, elsewhere, _ in recipes):
            parts.append(folder)
        parts += [f"{path}={show(value)}" for path, value in run.point.items() if path != "model"]
        steps[run.recipe], variants[run.recipe] = step, ", ".join(parts)
    scores = scores[scores["recipe"].isin(steps)]
    return scores.assign(step=scores["recipe"].map(steps), variant=scores["recipe"].map(variants))
