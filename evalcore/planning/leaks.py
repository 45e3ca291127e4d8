"""Refuse a study in which a model would be scored on rows that it has learned from.

Reading a task already keeps its own training rows apart from its scored ones. This covers what that cannot see.
"""

from collections.abc import Iterator, Mapping

from evalcore.config.study import Study
from evalcore.config.sweep import Cell
from evalcore.data.catalogue import CATALOGUE
from evalcore.data.kind import kind_of
from evalcore.data.user.copies import find_copies
from evalcore.errors import EvalcoreError, Message
from evalcore.planning.cell_runs import CellKey
from evalcore.store.resolved_inputs import ResolvedInputs


def check_nothing_leaks(study: Study, inputs: ResolvedInputs, cells: Mapping[CellKey, Cell]) -> None:
    checked = set()
    for cell in cells.values():
        task = inputs.data[cell.task].task
        if task.has_note("only_scored_rows") and (cell.run_type.makes_a_model or cell.training.shots):
            raise EvalcoreError(
                Message(
                    "'{}' would be scored on the rows that it learns from, because {} has no others. Leave out "
                    "`{validation}`, and a split is cut. To train on them all the same, say `{copies}: keep`.",
                    cell.recipe,
                    task.title,
                )
            )
        for source in _sources(cell, cells) if cell.in_table else ():
            if source.task != cell.task and (source.task, cell.task) not in checked:
                checked.add((source.task, cell.task))
                _check_source(study, inputs, cell, source)


def _sources(cell: Cell, cells: Mapping[CellKey, Cell]) -> Iterator[Cell]:
    """Yield a cell's parent or teacher, then that one's, and so on."""
    while cell.source:
        cell = cells[cell.source]
        yield cell


def _check_source(study: Study, inputs: ResolvedInputs, cell: Cell, source: Cell) -> None:
    data = inputs.data[cell.task]
    learned = inputs.data[source.task].read("train")
    of_tasks = [study.data[task].copies for task in (cell.task, source.task) if task in study.data]
    is_official = cell.task in CATALOGUE and source.task in CATALOGUE
    scored = {split: (data, of_tasks) for split in data.rows if split != "train" and not is_official}
    for name, rows in inputs.evaluation_sets.get(cell.task, {}).items():
        settings = study.evaluate_on[cell.task][name]
        if not settings.perturb and (settings.file or not is_official):
            scored[name] = (rows, [settings.copies, *of_tasks])
    for split, (rows, choices) in scored.items():
        if "keep" in choices:
            continue
        copies = find_copies(learned, rows.read(split), kind_of(data.task), near="keep_near" not in choices)
        if copies.is_copy.any():
            raise EvalcoreError(
                Message(
                    "'{}' builds on a model that trains on {}, and {:,} of the {} rows of {} are among those, or "
                    "nearly so. The first is '{}'. Remove them from one of the files, or say `{copies}: keep`.",
                    cell.recipe,
                    inputs.data[source.task].task.title,
                    copies.is_copied.sum(),
                    split,
                    data.task.title,
                    learned["text"].iloc[copies.is_copy.argmax()][:60],
                )
            )
