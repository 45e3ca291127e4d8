"""Choose the most thorough version of a simple comparison that fits the time that its user can wait."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from evalcore.config.run_type import run_type_of
from evalcore.config.study import Study
from evalcore.data.kind import kind_of
from evalcore.planning.plan import Plan

_SHARE_OF_TIME = {10: 0.5, 5: 1}
"""For each number of seeds, how much of the time it may take. Five show far more than three, and are worth it all."""
_FEWEST_SEEDS = (1, 2, 3)
_BATCH_SIZE, _LEARNING_RATE, _STEPS, _MOST_EPOCHS = 16, 5e-5, 300, 20


@dataclass(frozen=True)
class FittedStudy:
    plan: Plan
    fine_tuning_seconds: float = 0
    """If its models are only probed: the time that fine-tuning them would have taken."""


def _settings_for(rows: int) -> dict[str, float]:
    """Return settings that suit most encoders. With few rows, three epochs would be too few steps to learn."""
    epochs = math.ceil(_STEPS / math.ceil(max(rows, 1) / _BATCH_SIZE))
    return {"learning_rate": _LEARNING_RATE, "batch_size": _BATCH_SIZE, "epochs": min(max(epochs, 3), _MOST_EPOCHS)}


def fit_to_time(study: Study, seconds: float, plan_of: Callable[[Study], Plan], may_probe: bool) -> FittedStudy:
    """Plan as many seeds as fit. If three do not, and it `may_probe`, compare probes of the models instead."""
    study = study.changed(seeds=_FEWEST_SEEDS)
    data = plan_of(study).resolved.data
    study = study.changed(per_task={name: _settings_for(data[name].rows["train"]) for name in study.tasks})
    fewest = plan_of(study)
    if fewest.seconds > seconds and may_probe and all(kind_of(one.task).has_linear_model for one in data.values()):
        recipes = [
            recipe.model_dump() | {"name": f"{recipe.name} (probe)", "training": {"probe": {}}}
            if run_type_of(recipe.models[0]).uses_transformer
            else recipe
            for recipe in study.recipes
        ]
        return FittedStudy(plan_of(study.changed(recipes=recipes, per_task={})), fewest.seconds)
    for count, share in _SHARE_OF_TIME.items():
        if fewest.seconds * count / len(_FEWEST_SEEDS) <= share * seconds:
            more = plan_of(study.changed(seeds=range(1, count + 1)))
            if more.seconds <= share * seconds:  # The first three may have been done already, and have cost nothing.
                return FittedStudy(more)
    return FittedStudy(fewest)
