"""A run as the analysis sees it: its state and result, with what its study says about it."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from evalcore.analysis.marks import run_marks
from evalcore.config.run_settings import RunSettings
from evalcore.config.run_type import RunType
from evalcore.config.sweep import Cell, format_point
from evalcore.notes import Note
from evalcore.store.studies import MemberState

_Item = TypeVar("_Item")
_Key = TypeVar("_Key", bound=Hashable)

CURVE_AXES = {"shots": "shot", "max_train_rows": "training row"}
"""The settings that say how much data a run learns from, and the unit of each."""


@dataclass(frozen=True, kw_only=True)
class StudyRun(MemberState):
    study: str
    cell: Cell
    reduced: bool
    metric: str
    """Its task's first metric, as its own study defines the task."""
    tuning_metric: str
    """The metric by which `tune` picks, under its study's protocol."""
    looks: tuple[int, ...]
    """If `settle` adds seeds to it: the numbers of seeds at which the test is taken."""
    earlier_looks: tuple[int, ...]
    """The numbers of seeds that its study had before more were added by hand."""
    deterministic: bool
    source_title: str
    """For `start_from`: the recipe and the task that it starts from."""
    marks: tuple[Note, ...] = ()
    """The marks that do not follow from its own result."""
    data_notes: tuple[Note, ...] = ()
    """How its training rows differ from its task's."""
    metric_errors: dict[str, str] = field(default_factory=dict)
    """For each of the user's metrics that it lacks: the cause."""
    outdated: Note | None = None
    """Why a later fix changes its result."""
    stored_splits: dict[str, str] = field(default_factory=dict)
    """For each of its study's evaluation sets that it has: the name of that split in its files."""

    @property
    def settings(self) -> RunSettings:
        return self.cell.training

    @property
    def run_type(self) -> RunType:
        return self.cell.run_type

    @property
    def family(self) -> tuple[str, ...]:
        """Return what the points of a sweep share. Models and amounts of data are compared, never picked between."""
        amounts = {setting: self.point[setting] for setting in CURVE_AXES if setting in self.point}
        return self.sweep, self.model, format_point(amounts)

    @property
    def planned_seeds(self) -> int:
        """Return how many runs its cell should have. A file of scores may have any number."""
        return len(self.cell.seeds) if self.run_type.has_predictions else 1

    def marks_on(self, split: str) -> tuple[Note, ...]:
        marks = run_marks(self.final_result, split) + self.marks
        return tuple(note for note in marks if not (note.mark == "untrained" and self.cell.takes_templates_in_turn))

    @property
    def is_seeded(self) -> bool:
        """Return whether another seed would give another score."""
        return (self.final_result.is_seeded and not self.deterministic) or self.cell.takes_templates_in_turn


def group_by(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    """Group items by a key, in the order in which the keys first appear."""
    groups: dict[_Key, list[_Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def by_cell(runs: Iterable[StudyRun]) -> dict[tuple[str, str], list[StudyRun]]:
    """Group runs by recipe and task."""
    return group_by(runs, lambda run: (run.recipe, run.task))


def first_of_each_cell(runs: Iterable[StudyRun]) -> list[StudyRun]:
    return [cell[0] for cell in by_cell(runs).values()]


def first_of_each_recipe(runs: Iterable[StudyRun]) -> list[StudyRun]:
    return [of_recipe[0] for of_recipe in group_by(runs, lambda run: run.recipe).values()]
