"""Scores along the steps of a training, or along the number of training rows."""

from collections.abc import Callable, Sequence

import pandas as pd

from evalcore.analysis.runs import StudyRun, first_of_each_recipe
from evalcore.analysis.scores import RunScore, scores_frame
from evalcore.config.model_folders import parse_checkpoint_step
from evalcore.config.study import short_model_name
from evalcore.config.sweep import format_setting
from evalcore.pretraining.config import split_pretrained


def by_step(runs: Sequence[StudyRun], scores: Sequence[RunScore], pretraining: str) -> pd.DataFrame:
    """Return the scores of a pre-training's checkpoints, each with its `step` and `variant`.

    The variant is whatever else tells recipes apart, such as the point of a sweep. Only seeds share both.
    """

    def place(model: str) -> tuple[str, int] | None:
        named = split_pretrained(model)
        return ("", named[1]) if named and named[0] == pretraining and named[1] is not None else None

    return _placed(scores, checkpoint_places(runs, place))


def by_any_step(runs: Sequence[StudyRun], scores: Sequence[RunScore]) -> pd.DataFrame:
    """Like `by_step`, for any pre-training or `checkpoint-500` folders that have scores at several steps."""
    placed = _placed(scores, checkpoint_places(runs))
    return placed[placed.groupby("variant")["step"].transform("nunique") > 1]


def by_train_rows(runs: Sequence[StudyRun], scores: Sequence[RunScore], setting: str) -> pd.DataFrame:
    """Return the scores of sweeps over `max_train_rows` or `shots`, each with its `variant` and its `train_rows`."""
    swept = [run for run in runs if setting in run.point and run.result]
    variants = {}
    counts = {}
    for run in swept:
        others = [
            short_model_name(value) if path == "model" else f"{path}={format_setting(value)}"
            for path, value in run.point.items()
            if path != setting
        ]
        variants[run.recipe] = f"{run.sweep} ({', '.join(others)})" if others else run.sweep
        counts[run.run] = run.point[setting] if setting == "shots" else run.final_result.provenance.rows.get("train")
    frame = scores_frame(score for score in scores if score.recipe in variants)
    placed = frame.assign(variant=frame["recipe"].map(variants), train_rows=frame["run"].map(counts))
    placed = placed.dropna(subset="train_rows")
    return placed[placed.groupby("variant")["train_rows"].transform("nunique") > 1]


def _folder_and_step(model: str) -> tuple[str, int] | None:
    named = split_pretrained(model)
    return (named[0], named[1]) if named and named[1] is not None else parse_checkpoint_step(model)


def checkpoint_places(
    runs: Sequence[StudyRun], place: Callable[[str], tuple[str, int] | None] = _folder_and_step
) -> dict[str, tuple[str, int]]:
    """Return the variant and the step of each row that is a checkpoint. `place` returns a model's folder and step."""
    recipes = [(run, *found) for run in first_of_each_recipe(runs) if (found := place(run.model))]
    places = {}
    for run, folder, step in recipes:
        parts = [folder] if run.sweep == f"step {step}" else [run.sweep]
        if any(other.sweep == run.sweep and elsewhere != folder for other, elsewhere, _ in recipes):
            parts.append(folder)
        parts += [f"{path}={format_setting(value)}" for path, value in run.point.items() if path != "model"]
        places[run.recipe] = (", ".join(filter(None, parts)), step)
    return places


def _placed(scores: Sequence[RunScore], places: dict[str, tuple[str, int]]) -> pd.DataFrame:
    frame = scores_frame(score for score in scores if score.recipe in places)
    variants = frame["recipe"].map({recipe: variant for recipe, (variant, _) in places.items()})
    steps = frame["recipe"].map({recipe: step for recipe, (_, step) in places.items()})
    return frame.assign(step=steps, variant=variants)
