"""Compare the settings that a user gave with those that the planned runs have.

Nothing here lists which setting suits which run. It looks at the runs as they will be, so a new setting or type of run
is covered on the day that it is written.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from evalcore.config.overrides import flatten_settings
from evalcore.config.run_settings import RunSettings
from evalcore.config.study import Study
from evalcore.config.sweep import Cell, format_setting
from evalcore.config.training import CHOOSE_THE_INPUTS, Training
from evalcore.errors import Message, SpecError, field_path
from evalcore.notes import Note

_DRAW_WEIGHTS = ("from_scratch", "lstm", "transfer_layers")


@dataclass(frozen=True)
class PlannedCell:
    cell: Cell
    training: RunSettings
    """What its runs have, after the defaults of the task and the model."""

    @property
    def settings(self) -> dict[str, Any]:
        """Return the settings that its type of run has, with `model`, and each method's by path."""
        run_type = self.cell.run_type
        values = self.training.as_written() | self.cell.written.model_dump(include=set(CHOOSE_THE_INPUTS))
        if self.cell.source and self.cell.written.start_from:  # Its parent has drawn the new weights.
            values |= self.cell.written.model_dump(include=set(_DRAW_WEIGHTS))
        values = {name: value for name, value in values.items() if run_type.takes(name)}
        return {"model": self.cell.model} | values


def check_settings_are_used(study: Study, planned: Sequence[PlannedCell]) -> list[Note]:
    """Refuse a recipe's setting that none of its runs would have. Return a note for each such setting of the study.

    The study's settings are for the recipes and tasks that can use them, and a preset has some for every task.
    """
    for recipe in study.recipes:
        of_recipe = [one for one in planned if one.cell.sweep == recipe.name]
        for name in _unused(recipe.training, recipe.per_task, of_recipe):
            raise SpecError(Message("{recipes}: '{}' {}", recipe.name, _why_unused(name, of_recipe)))
    unused = dict.fromkeys(_unused(study.training, study.per_task, planned))
    notes = [Note.of("unused_settings", settings=list(unused))] if unused else []

    # These are not refused, because the study may later gain a recipe, or share a table with another.
    scored_rows = {one.cell.recipe for one in planned if one.cell.in_table and one.cell.run_type.has_scores}
    of_verdicts = [name for name in ("baseline", "primary", "margin") if getattr(study, name)]
    if of_verdicts and len(scored_rows) < 2:
        notes.append(Note.of("nothing_to_compare", fields=of_verdicts))
    return notes


def _unused(
    for_all: Mapping[str, Any], per_task: Mapping[str, Mapping[str, Any]], planned: Sequence[PlannedCell]
) -> Iterator[str]:
    layers = [(for_all, planned)]
    layers += [(layer, [one for one in planned if one.cell.task == task]) for task, layer in per_task.items()]
    for layer, cells in layers:
        settings_of_cells = [one.settings for one in cells]
        for name, given in layer.items():
            if _asks_for_something(name, given) and not any(_has(name, given, own) for own in settings_of_cells):
                yield name


def _asks_for_something(name: str, given: Any) -> bool:
    """A setting at its default, or a method that is turned off, asks for nothing."""
    if name not in Training.model_fields:
        return given is not None and given.get("weight") not in (0, [0])
    values = given if isinstance(given, list) else [given]
    return any(value not in (Training.model_fields[name].default, None) for value in values)


def _has(name: str, given: Any, settings: dict[str, Any]) -> bool:
    if name not in Training.model_fields or name not in settings:
        return name in settings
    values = given if isinstance(given, list) else [given]
    # A run spells these as the default.
    if (name, values) in (("pooling", ["head"]), ("shots", [0]), ("prefix", [""])):
        return True
    if all(isinstance(value, int | float | str) for value in (*values, settings[name])):
        return settings[name] in values
    return settings[name] != Training.model_fields[name].default  # The run has filled in the rest of a group.


def _why_unused(name: str, of_recipe: Sequence[PlannedCell]) -> Message:
    run_types = {one.cell.run_type for one in of_recipe}
    if len(run_types) == 1:
        run_type = run_types.pop()
        if not run_type.takes(name):
            return Message("is {}, which has no {}.", run_type.description, field_path(name))
    return Message(
        "has {}, which none of its runs would use, with its models, tasks and other settings.", field_path(name)
    )


def recipe_differences(planned: Sequence[PlannedCell]) -> dict[str, str]:
    """Describe each row by exactly the settings in which it differs from another row on some task.

    A setting that one type of run has and another lacks is part of the type, which is named instead.
    """
    in_table = [one for one in planned if one.cell.in_table]
    described: dict[str, dict[str, dict[str, str]]] = {one.cell.recipe: {} for one in in_table}
    if len(described) < 2:
        return {}
    for task in dict.fromkeys(one.cell.task for one in in_table):
        rows = {one.cell.recipe: (one, _comparable(one)) for one in in_table if one.cell.task == task}
        for path in dict.fromkeys(path for _, values in rows.values() for path in values):
            name = path.partition(".")[0]
            having = {
                row: values.get(path)
                for row, (one, values) in rows.items()
                if name in ("type", "model") or one.cell.run_type.takes(name)
            }
            if len(set(having.values())) > 1:
                for row, value in having.items():
                    if value is not None:
                        described[row].setdefault(path, {})[task] = value
    tasks_of = {row: sum(one.cell.recipe == row for one in in_table) for row in described}
    return {row: _in_words(paths, tasks_of[row]) for row, paths in described.items()}


def _comparable(planned: PlannedCell) -> dict[str, str]:
    settings = {"type": planned.cell.run_type.description} | planned.settings
    if not planned.training.trains:
        settings.pop("epochs", None)
    values = {path: format_setting(value) for path, value in flatten_settings(settings).items() if value is not None}
    candidates = planned.cell.candidates
    for path in candidates[0].point if candidates else ():
        tried = dict.fromkeys(format_setting(candidate.point[path]) for candidate in candidates)
        values[path] = f"tuned over {' and '.join(tried)}"
    return {path: value for path, value in values.items() if value != "false"}


def _in_words(paths: dict[str, dict[str, str]], task_count: int) -> str:
    parts = []
    for path, by_task in paths.items():
        for value in dict.fromkeys(by_task.values()):
            tasks = [task for task in by_task if by_task[task] == value]
            words = value if path in ("type", "model") else path if value in ("true", "{}") else f"{path} {value}"
            parts.append(words if len(tasks) == task_count else f"{words} on {' and '.join(tasks)}")
    return ", ".join(parts) or "none of these"
