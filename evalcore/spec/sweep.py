"""From a study to its cells: one set of plain settings for each point of each recipe, on each task."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from evalcore.spec.base import SpecError, explain
from evalcore.spec.overrides import merge, nest
from evalcore.spec.protocol import PROTOCOLS
from evalcore.spec.study import IMPORTED, Recipe, Study, short_name
from evalcore.spec.training import Training
from evalcore.tasks.catalogue import find
from evalcore.tasks.task import Task

MAX_RUNS = 20_000


@dataclass(frozen=True)
class Cell:
    recipe: str
    """The row's name. For a point of a sweep it ends in the swept values."""
    sweep: str
    """The name of the recipe as written, which the points of a sweep share."""
    point: dict[str, Any]
    task: str
    model: str
    training: Training
    seeds: tuple[int, ...]
    written: Training
    """The settings before they were fitted to the task."""


def cells(study: Study, own_tasks: Mapping[str, Task] | None = None) -> list[Cell]:
    """A study with its own data needs those tasks, as they were read, in `own`."""
    if (least := len(study.seeds) * len(study.tasks) * len(study.recipes)) > MAX_RUNS:
        raise SpecError(f"This study has {least:,} runs or more, and the limit is {MAX_RUNS:,}. Split it up.")
    tasks = {name: (own_tasks or {}).get(name) or find(name).task for name in study.tasks}
    settings = {
        (i, task): _settings(study, recipe, task) for i, recipe in enumerate(study.recipes) for task in study.tasks
    }
    runs = len(study.seeds) * sum(math.prod(map(len, _axes(flat).values())) for flat in settings.values())
    if runs > MAX_RUNS:
        raise SpecError(f"This study has {runs:,} runs, and the limit is {MAX_RUNS:,}. Sweep over fewer values.")
    result = []
    for (index, task), flat in settings.items():
        recipe, axes = study.recipes[index], _axes(flat)
        for values in itertools.product(*axes.values()):
            point = dict(zip(axes, values, strict=True))
            chosen = {path: value[0] if isinstance(value, list) else value for path, value in flat.items()} | point
            model = chosen.pop("model")
            try:
                written = Training(**_in_order(nest(chosen), study))
            except ValidationError as error:
                raise SpecError(f"recipes[{index}]: {explain(error)}") from None
            if written.zero_shot and not tasks[task].zero_shot:
                continue
            training = written.for_task(tasks[task])
            if training.pick_threshold and not training.holdout:
                raise SpecError(f"recipes[{index}]: pick_threshold needs a holdout to pick on, such as 0.1.")
            # Without training a seed changes nothing, so there is one run.
            seeds = study.seeds if training.trains else (0,)
            if model.startswith(IMPORTED) and "{seed}" not in model:
                seeds = seeds[:1]
            result.append(Cell(_row_name(recipe, point), recipe.name, point, task, model, training, seeds, written))
    if name := min({recipe.name for recipe in study.recipes} - {cell.sweep for cell in result}, default=None):
        raise SpecError(f"recipes: '{name}' is zero-shot, which needs SST-2, CoLA or a choice task among the tasks.")
    for setting in ("label_smoothing", "class_weights", "pick_threshold"):
        asking = {cell.sweep for cell in result if cell.training.trains and getattr(cell.written, setting)}
        if idle := asking - {cell.sweep for cell in result if getattr(cell.training, setting)}:
            raise SpecError(
                f"recipes: '{min(idle)}' has {setting}, and none of its tasks has labels of a kind that takes it."
            )
    if len({(cell.recipe, cell.task) for cell in result}) < len(result):
        raise SpecError("recipes: a recipe has the same name as a point of another's sweep. Rename it.")
    return result


def _settings(study: Study, recipe: Recipe, task: str) -> dict[str, Any]:
    model = recipe.model if isinstance(recipe.model, str) else list(recipe.model)
    flat = merge(
        {"model": model},
        PROTOCOLS[study.protocol].training,
        study.training,
        study.per_task.get(task, {}),
        recipe.training,
        recipe.per_task.get(task, {}),
    )
    # How imported predictions were trained is not known. Only the choice of rows to score applies to them.
    is_imported = recipe.models[0].startswith(IMPORTED)
    return {name: flat[name] for name in ("model", "max_eval_rows") if name in flat} if is_imported else flat


def _in_order(settings: dict[str, Any], study: Study) -> dict[str, Any]:
    """A user's methods act in the order in which the study names them, wherever their settings stand."""
    return {name: settings[name] for name in study.methods if name in settings} | settings


def _axes(flat: dict[str, Any]) -> dict[str, list[Any]]:
    return {path: value for path, value in flat.items() if isinstance(value, list) and len(value) > 1}


def _row_name(recipe: Recipe, point: dict[str, Any]) -> str:
    short_is_enough = len(set(map(short_name, recipe.models))) == len(recipe.models)
    parts = [
        (short_name(value) if short_is_enough else value) if path == "model" else f"{path}={show(value)}"
        for path, value in point.items()
    ]
    return f"{recipe.name} ({', '.join(parts)})" if parts else recipe.name


def show(value: Any) -> str:
    """A setting's value as a study file would spell it."""
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if isinstance(value, list):
        return f"[{', '.join(map(show, value))}]"
    if isinstance(value, dict) and any(isinstance(item, float) for item in value.values()):
        return f"{{{', '.join(f'{name}: {show(item)}' for name, item in value.items())}}}"
    if isinstance(value, float):
        if 0 < abs(value) < 1e-3:
            digits, _, exponent = f"{value:.12e}".partition("e")
            return f"{digits.rstrip('0').rstrip('.')}e{int(exponent)}"
        return repr(value).removesuffix(".0")
    return str(value)
