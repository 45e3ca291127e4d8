"""Expand a study into cells. A cell has the settings of one point of one recipe's sweep, on one task."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from pydantic import ValidationError

from evalcore.config.base import explain_validation_error
from evalcore.config.overrides import merge_settings, nest_settings
from evalcore.config.protocol import PROTOCOLS
from evalcore.config.run_settings import RunSettings
from evalcore.config.run_type import RunType, run_type_of, run_type_tagged
from evalcore.config.search import Tuned, as_tuned_values, points_to_try
from evalcore.config.study import Recipe, Study, short_model_name
from evalcore.config.training import TRAINING_FILES, Training
from evalcore.data.catalogue import find_task
from evalcore.data.task import Task
from evalcore.errors import Message, SpecError, field_path, suggest_name

MAX_RUNS = 20_000


@dataclass(frozen=True)
class Candidate:
    """One of the points that `tune` picks between."""

    point: dict[str, Any]
    training: RunSettings
    written: Training


@dataclass(frozen=True)
class Cell:
    recipe: str
    """The row's name. For a point of a sweep, it ends in the swept values."""
    sweep: str
    """The name of the recipe as written, which the points of a sweep share."""
    point: dict[str, Any]
    task: str
    model: str
    run_type: RunType
    training: RunSettings
    seeds: tuple[int, ...]
    written: Training
    """The settings before the task's defaults were filled in."""
    candidates: tuple[Candidate, ...] = ()
    """The points that `tune` picks between. Until it has picked, `training` is that of the first."""
    budget: int = 0
    """The number of tuning trials."""
    source: tuple[str, str] | None = None
    """The row and task whose trained weights it starts from, or that one of its methods names."""
    in_table: bool = True
    """False if it is trained only as a starting point for other cells."""

    @property
    def is_seeded(self) -> bool:
        """Return whether each added seed adds a run here."""
        return self.run_type.is_fine_tuned or bool(self.training.shots)

    @property
    def training_files(self) -> tuple[str | None, str | None]:
        """Return its `train` and `extra_train`, if its type of run learns from training rows."""
        return (self.written.train, self.written.extra_train) if self.run_type.takes("train") else (None, None)

    @property
    def takes_templates_in_turn(self) -> bool:
        return bool(self.training.prompt and len(self.training.prompt.templates) > 1)

    def at(self, index: int) -> "Cell":
        return replace(self, training=self.candidates[index].training, written=self.candidates[index].written)


def expand_study(study: Study, user_tasks: Mapping[str, Task] | None = None) -> list[Cell]:
    """Expand a study into its cells. `user_tasks` has the tasks that were read from the study's `data`."""
    least = len(study.seeds) * len(study.tasks) * len(study.recipes)
    if least > MAX_RUNS:
        raise SpecError(f"This study has {least:,} runs or more, and the limit is {MAX_RUNS:,}. Split it up.")
    tasks = {name: (user_tasks or {}).get(name) or find_task(name).task for name in study.trained_tasks}
    settings = {(i, task): _settings(study, recipe, task) for i, recipe in enumerate(study.recipes) for task in tasks}
    grids = [_size(_tuned_axes(flat)) for flat in settings.values() if _tuned_axes(flat)]
    budget = study.tune_budget or max(grids, default=0)
    seeds = study.settle.max_seeds if study.settle else len(study.seeds)
    runs = sum(_size(_axes(flat)) * (seeds + budget * bool(_tuned_axes(flat))) for flat in settings.values())
    runs = max([runs, *grids])
    if runs > MAX_RUNS:
        raise SpecError(f"This study has {runs:,} runs, and the limit is {MAX_RUNS:,}. Sweep over fewer values.")
    found = [
        cell
        for (index, task), flat in settings.items()
        for cell in _points(study, index, tasks[task], flat, budget)
        if task not in study.score_tasks or not cell.run_type.has_predictions
    ]
    if len({(cell.recipe, cell.task) for cell in found}) < len(found):
        raise SpecError(Message("{recipes}: a recipe has the same name as a point of another's sweep. Rename it."))
    found = _with_sources(study, found)
    _check_all_is_used(study, found)
    return found


def _points(study: Study, index: int, task: Task, flat: dict[str, Any], budget: int) -> Iterator[Cell]:
    recipe = study.recipes[index]
    grid = list(_product(_tuned_axes(flat)))
    rows: dict[str, dict[str, Any]] = {}

    def candidate(model: str, chosen: dict[str, Any], point: dict[str, Any]) -> Candidate:
        try:
            written = Training(**_in_order(nest_settings(chosen | point), study))
        except ValidationError as error:
            raise SpecError(Message("{}: {}", field_path("recipes", index), explain_validation_error(error))) from None
        filled_in = written.for_task(task)
        training = run_type_of(model, filled_in).settings.parse(filled_in)
        if training.pick_threshold and not training.holdout:
            raise SpecError(
                Message("{}: {pick_threshold} needs a holdout to pick on, such as 0.1.", field_path("recipes", index))
            )
        if task.folds and training.pick_epoch == "best" and not training.holdout:
            raise SpecError(Message("{}: with {folds}, {pick_epoch} needs a {holdout}.", field_path("recipes", index)))
        has_only_test = task.name in study.data and task.main_split == "test"
        if has_only_test and training.pick_epoch == "best" and not training.holdout:
            raise SpecError(
                Message(
                    "{}: {pick_epoch} would pick on the test split of {}. Give it a {holdout}, or cut a validation "
                    "split with `{validation}: none`.",
                    field_path("recipes", index),
                    task.title,
                )
            )
        return Candidate(point, training, written)

    for point in _product(_axes(flat)):
        chosen = {path: _first(value) for path, value in flat.items()} | point
        model = chosen.pop("model")
        run_type = _run_type(model, chosen)
        if not run_type.suits(task):
            continue
        chosen = {path: value for path, value in chosen.items() if run_type.is_fine_tuned or run_type.takes(path)}
        first = candidate(model, chosen, {})
        run_type = run_type_tagged(first.training.type)
        # A sweep over a setting that this type of run lacks gives it one row.
        point = {path: value for path, value in point.items() if _names_a_row(run_type, path)}
        name = _row_name(recipe, point)
        if name in rows and point.keys() & set(TRAINING_FILES) and rows[name] != point:
            raise SpecError(
                Message("{}: two of its files have one name. Make them two recipes.", field_path("recipes", index))
            )
        if name in rows or not run_type.suits(task):
            continue
        rows[name] = point
        seeds = run_type.seeds(model, first.training, study.seeds)
        cell = Cell(name, recipe.name, point, task.name, model, run_type, first.training, seeds, first.written)
        templates = first.training.prompt.templates if first.training.prompt else ()
        if len(templates) > len(study.seeds):
            problem = "{}: its {prompt} has {} templates, and each takes one of the {seeds}, of which there are {}."
            raise SpecError(Message(problem, field_path("recipes", index), len(templates), len(study.seeds)))
        if grid[0].keys() & set(TRAINING_FILES):
            raise SpecError(Message("{tune} picks on one holdout, so it cannot pick a file. Compare them as a sweep."))
        if len(grid) > 1 and cell.run_type.is_fine_tuned:
            if task.folds:
                raise SpecError(
                    Message(
                        "{tune} would pick on rows of {} that its {folds} also score. Compare the values as a sweep.",
                        task.title,
                    )
                )
            candidates = tuple(candidate(model, chosen, grid[place]) for place in points_to_try(len(grid), budget))
            cell = replace(cell, candidates=candidates, budget=budget).at(0)
        yield cell


def _run_type(model: str, settings: Mapping[str, Any]) -> RunType:
    """Return a recipe's type as far as its model, `probe` and `prompt` decide it. Any other counts as fine-tuned."""
    probe, prompt = (_first(settings.get(name)) for name in ("probe", "prompt"))
    return run_type_of(model, Training(probe=probe) if probe else Training(prompt=prompt))


def _names_a_row(run_type: RunType, path: str) -> bool:
    # In a sweep over a flag, as in `zero_shot: [true, false]`, the fine-tuned row is named after it too.
    return path == "model" or run_type.is_fine_tuned or run_type.takes(path)


def _first(value: Any) -> Any:
    return value[0] if isinstance(value, list) else value


def _with_sources(study: Study, found: list[Cell]) -> list[Cell]:
    """Link each cell to the cell that it starts from. Cells that are only a starting point come last."""
    linked: dict[tuple[str, str], Cell] = {}

    def link(cell: Cell, waiting: tuple[tuple[str, str], ...]) -> None:
        key = (cell.recipe, cell.task)
        if key in waiting:
            raise SpecError(Message("{start_from}: '{}' on {} would wait for itself.", cell.recipe, cell.task))
        if key not in linked:
            source = _source(study, cell, found)
            if source:
                link(source, (*waiting, key))
            linked[key] = replace(cell, source=(source.recipe, source.task) if source else None)

    in_table = [cell for cell in found if cell.task in study.tasks]
    for cell in in_table:
        link(cell, ())
    if study.values_of("share_start") and not any(cell.source for cell in linked.values()):
        raise SpecError(Message("{share_start} is for a recipe with {start_from}."))
    hidden = [cell for cell in linked.values() if cell.task not in study.tasks]
    return [
        *(linked[cell.recipe, cell.task] for cell in in_table),
        *(replace(cell, seeds=cell.seeds[:1], in_table=False) for cell in hidden),
    ]


def _source(study: Study, cell: Cell, found: list[Cell]) -> Cell | None:
    start = cell.written.start_from
    references = cell.training.run_references
    if not (start or references):
        return None
    recipe, task = study.parse_start_from(start or next(iter(references.values())))
    recipe = recipe or cell.sweep
    task = task or cell.task
    if start and task == cell.task and recipe in (cell.recipe, cell.sweep):
        return None
    named = [other for other in found if other.task == task and recipe in (other.recipe, other.sweep)]
    place = Message("{start_from}: '{}' cannot start from '{}' on {}", cell.recipe, recipe, task)
    if not start:
        place = Message(
            "{}: '{}' cannot use '{}' on {}", field_path(*next(iter(references))), cell.recipe, recipe, task
        )
    if task == cell.task and task in study.data and study.data[task].folds:
        raise SpecError(Message("{}, whose kept weights have seen the rows of all {folds}.", place))
    if not named:
        names = dict.fromkeys([*(other.sweep for other in found), *study.trained_tasks])
        raise SpecError(Message("{}, which is no recipe or task of this study. {}", place, suggest_name(recipe, names)))
    fitting = [other for other in named if other.run_type.is_fine_tuned and (other.model == cell.model or not start)]
    if not fitting:
        model = f"the same model ({cell.model})" if start else "a model"
        raise SpecError(Message("{}, which does not fine-tune {}.", place, model))
    if fitting[1:]:
        fitting = [other for other in fitting if other.point.items() <= cell.point.items()]
    if len(fitting) != 1:
        raise SpecError(
            Message("{}, which is a sweep. Name one point, as in '{} on {}'.", place, named[0].recipe, task)
        )
    if start and fitting[0].written.new_weights != cell.written.new_weights and any(cell.written.new_weights):
        raise SpecError(Message("{} and also draw new weights.", place))
    return fitting[0]


def _check_recipe_is_used(study: Study, recipe: Recipe, cells: list[Cell]) -> None:
    """Refuse a recipe that has no run."""
    run_type = _run_type(recipe.models[0], study.training | recipe.training)
    if cells:
        return
    if set(study.tasks) <= set(study.score_tasks):
        raise SpecError(Message("{recipes}: '{}' has no task with data, only columns of imported scores.", recipe.name))
    if not run_type.task_requirement:  # The model suits every task, so `zero_shot` must have ruled them out.
        run_type = run_type_of(recipe.models[0], Training(zero_shot=True))
    raise SpecError(
        Message("{recipes}: '{}' is {}, which needs {}.", recipe.name, run_type.description, run_type.task_requirement)
    )


def _check_all_is_used(study: Study, found: list[Cell]) -> None:
    for recipe in study.recipes:
        _check_recipe_is_used(study, recipe, [cell for cell in found if cell.sweep == recipe.name])
    for setting in ("label_smoothing", "class_weights", "pick_threshold"):
        asking = {cell.sweep for cell in found if cell.run_type.makes_a_model and getattr(cell.written, setting)}
        idle = asking - {cell.sweep for cell in found if getattr(cell.training, setting)}
        if idle:
            raise SpecError(
                Message(
                    "{recipes}: '{}' has {}, and none of its tasks has labels of a kind that takes it.",
                    min(idle),
                    field_path(setting),
                )
            )
    tasks_of: dict[str, set[str]] = {}
    for cell in found:
        for file in filter(None, cell.training_files):
            tasks_of.setdefault(file, set()).add(cell.task)
    for file, tasks in tasks_of.items():
        if len(tasks) > 1:
            problem = "{} would be training rows of {}. Give it to one task, under `{per_task}`."
            raise SpecError(Message(problem, file, " and ".join(sorted(tasks))))
    if study.values_of("shots") and not any(cell.training.shots for cell in found):
        raise SpecError(Message("{shots}: no recipe trains, or has a {prompt} to show them in."))
    picked = {(cell.sweep, path) for cell in found if cell.candidates for path in cell.candidates[0].point}
    owners: list[Study | Recipe] = [study, *study.recipes]
    for owner in owners:
        used = {path for sweep, path in picked if owner is study or sweep == owner.name}
        idle = as_tuned_values(owner.tune).keys() - used
        if idle:
            raise SpecError(
                Message(
                    "{tune}: no run would pick {}, since it is set elsewhere or nothing trains.", field_path(min(idle))
                )
            )
    if study.tune_budget and not picked:
        raise SpecError(Message("{tune_budget}: there is no `{tune}` to spend it on."))
    rows = dict.fromkeys(cell.recipe for cell in found if cell.in_table)
    names = rows if study.settle else rows | dict.fromkeys(recipe.name for recipe in study.recipes)
    if study.named_baseline and study.named_baseline not in names:
        raise SpecError(
            Message(
                "{baseline}: there is no row '{}'. {}", study.named_baseline, suggest_name(study.named_baseline, names)
            )
        )
    baseline_cells = [cell for cell in found if study.named_baseline in (cell.recipe, cell.sweep)]
    if baseline_cells and not any(cell.run_type.has_scores for cell in baseline_cells):
        raise SpecError(Message("{baseline}: '{}' measures only geometry, so it has no scores.", study.named_baseline))
    if study.settle and len(rows) < 2:
        raise SpecError(Message("{settle}: it needs a second recipe, to compare with the baseline."))
    if study.settle and not any(cell.is_seeded for cell in found):
        raise SpecError(Message("{settle}: no recipe trains here, so there are no seeds to add."))


def training_files_of(study: Study, task: str) -> list[str]:
    """Return every file that some recipe trains on for this task, besides the task's own."""
    given = (_settings(study, recipe, task).get(name) for recipe in study.recipes for name in TRAINING_FILES)
    files = (file for value in given for file in (value if isinstance(value, list) else [value]))
    return list(dict.fromkeys(filter(None, files)))


def _settings(study: Study, recipe: Recipe, task: str) -> dict[str, Any]:
    model = recipe.model if isinstance(recipe.model, str) else list(recipe.model)
    return merge_settings(
        {"model": model},
        PROTOCOLS[study.protocol].training,
        study.training,
        as_tuned_values(study.tune),
        study.per_task.get(task, {}),
        recipe.training,
        as_tuned_values(recipe.tune),
        recipe.per_task.get(task, {}),
    )


def _in_order(settings: dict[str, Any], study: Study) -> dict[str, Any]:
    """Order a user's methods as the study lists them, which is the order in which they act."""
    return {name: settings[name] for name in study.methods if name in settings} | settings


def _axes(flat: dict[str, Any]) -> dict[str, list[Any]]:
    return {path: value for path, value in flat.items() if type(value) is list and len(value) > 1}


def _tuned_axes(flat: dict[str, Any]) -> dict[str, list[Any]]:
    return {path: value for path, value in flat.items() if isinstance(value, Tuned)}


def _size(axes: dict[str, list[Any]]) -> int:
    return math.prod(map(len, axes.values()))


def _product(axes: dict[str, list[Any]]) -> Iterator[dict[str, Any]]:
    return (dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values()))


def _row_name(recipe: Recipe, point: dict[str, Any]) -> str:
    short_is_enough = len(set(map(short_model_name, recipe.models))) == len(recipe.models)
    parts = [
        (short_model_name(value) if short_is_enough else value)
        if path == "model"
        else f"{path}={short_model_name(value) if path in TRAINING_FILES and value else format_setting(value)}"
        for path, value in point.items()
    ]
    return f"{recipe.name} ({', '.join(parts)})" if parts else recipe.name


def format_point(point: Mapping[str, Any]) -> str:
    return ", ".join(f"{path}={format_setting(value)}" for path, value in point.items() if path != "model")


def format_setting(value: Any) -> str:
    """Format a setting's value as a study file would spell it."""
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(format_setting, value))}]"
    if isinstance(value, dict) and not all(isinstance(item, str) for item in value.values()):
        return f"{{{', '.join(f'{name}: {format_setting(item)}' for name, item in value.items())}}}"
    if isinstance(value, float):
        if 0 < abs(value) < 1e-3:
            digits, _, exponent = f"{value:.12e}".partition("e")
            return f"{digits.rstrip('0').rstrip('.')}e{int(exponent)}"
        return repr(value).removesuffix(".0")
    return str(value)
