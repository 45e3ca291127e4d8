"""Choose the most thorough version of a simple comparison that fits the time that its user can wait."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from evalcore.config.run_type import run_type_of
from evalcore.config.study import Study
from evalcore.data.kind import kind_of
from evalcore.errors import EvalcoreError
from evalcore.planning.plan import Plan

_SHARE_FOR_TEN_SEEDS = 0.5
"""Five seeds show far more than three, and may take all of the time. Ten add less."""
_RATES_TO_TUNE = [2e-5, 5e-5, 1e-4, 3e-4]
_FEWEST_SEEDS = (1, 2, 3)
_BATCH_SIZE = 16
_LEARNING_RATE = 5e-5
_STEPS = 300
_MOST_EPOCHS = 20


@dataclass(frozen=True)
class FittedStudy:
    plan: Plan
    fine_tuning_seconds: float = 0
    """If its models are only probed: the time that fine-tuning them would have taken."""


def _epochs_for(rows: int) -> int:
    """With few rows, three epochs would be too few steps to learn."""
    epochs = math.ceil(_STEPS / math.ceil(max(rows, 1) / _BATCH_SIZE))
    return min(max(epochs, 3), _MOST_EPOCHS)


def _with_usual_settings(study: Study, rows: dict[str, int]) -> Study:
    """Give a study settings that suit most encoders, where the full form shows them.

    Only a task that needs more epochs than the others gets a setting of its own.
    """
    epochs = {task: _epochs_for(count) for task, count in rows.items()}
    fewest = min(epochs.values())
    return study.changed(
        training={"learning_rate": _LEARNING_RATE, "batch_size": _BATCH_SIZE, "epochs": fewest} | study.training,
        per_task={task: {"epochs": count} for task, count in epochs.items() if count > fewest},
    )


def fit_to_time(study: Study, seconds: float, plan_of: Callable[[Study], Plan], may_probe: bool) -> FittedStudy:
    """Plan as many seeds as fit. If three do not, and it `may_probe`, compare probes of the models instead."""
    study = study.changed(seeds=_FEWEST_SEEDS)
    data = plan_of(study).resolved.data
    as_given = study
    study = _with_usual_settings(study, {task: data[task].rows["train"] for task in study.tasks})
    fewest = plan_of(study)
    if fewest.seconds > seconds and may_probe and all(kind_of(one.task).has_linear_model for one in data.values()):
        recipes = [
            recipe.model_dump() | {"name": f"{recipe.name} (probe)", "training": recipe.training | {"probe": {}}}
            if run_type_of(recipe.models[0]).uses_transformer
            else recipe
            for recipe in study.recipes
        ]
        return FittedStudy(plan_of(as_given.changed(recipes=recipes)), fewest.seconds)

    # Spare time goes first to five seeds, then to each model's learning rate, and last to more seeds.
    five = study.changed(seeds=range(1, 6))
    plan = plan_of(five)
    if plan.seconds > seconds:
        return FittedStudy(fewest)
    tuned = _tuned_plan(five, plan_of) if "learning_rate" not in as_given.training else None
    if tuned and tuned.seconds > seconds:
        return FittedStudy(plan)
    plan = tuned or plan
    if plan.seconds <= _SHARE_FOR_TEN_SEEDS * seconds:
        ten = plan_of(plan.study.changed(seeds=range(1, 11)))
        plan = ten if ten.seconds <= _SHARE_FOR_TEN_SEEDS * seconds else plan
    return FittedStudy(plan)


def _tuned_plan(study: Study, plan_of: Callable[[Study], Plan]) -> Plan | None:
    """Plan the study with the same search for every model. Return None if it cannot be tuned."""
    if any("learning_rate" in recipe.training or recipe.tune for recipe in study.recipes):
        return None
    training = {name: value for name, value in study.training.items() if name != "learning_rate"}
    try:
        return plan_of(study.changed(training=training, tune={"learning_rate": _RATES_TO_TUNE}))
    except EvalcoreError:  # Cross-validation leaves no rows to tune on, and some data is too small for a holdout.
        return None
