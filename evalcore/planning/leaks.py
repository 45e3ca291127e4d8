"""Refuse a study in which a model would be scored on rows that it has learned from.

Reading a task already keeps its own training rows apart from its scored ones. This covers what that cannot see.
"""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from evalcore.config.study import Study
from evalcore.config.sweep import Cell
from evalcore.data.catalogue import CATALOGUE
from evalcore.data.dataset import Dataset
from evalcore.data.kind import kind_of
from evalcore.data.scored_texts import ScoredTexts, texts_scored_in
from evalcore.data.user.copies import find_copies
from evalcore.errors import EvalcoreError, Message
from evalcore.planning.cell_runs import CellKey
from evalcore.pretraining.config import CorpusFile, PretrainSpec, checkpoint_folder
from evalcore.pretraining.corpus import paragraphs
from evalcore.runs.checkpoint import Checkpoint
from evalcore.runs.files import SPEC_FILE, WEIGHTS_FOLDER
from evalcore.store.cache import CacheEntry
from evalcore.store.resolved_inputs import ResolvedInputs
from evalcore.store.workspace import Workspace, relocate_paths


def check_nothing_leaks(study: Study, inputs: ResolvedInputs, cells: Mapping[CellKey, Cell]) -> None:
    checked = set()
    for cell in cells.values():
        task = inputs.data_of(cell).task
        if task.has_note("only_scored_rows") and (cell.run_type.makes_a_model or cell.training.shots):
            raise EvalcoreError(
                Message(
                    "'{}' would be scored on the rows that it learns from, because {} has no others. Leave out "
                    "`{validation}`, and a split is cut. To train on them all the same, say `{copies}: keep`.",
                    cell.recipe,
                    task.title,
                )
            )
        for source in (cell, *_sources(cell, cells)) if cell.in_table else ():
            learned = (source.task, source.training_files, cell.task)
            if (source.task != cell.task or any(source.training_files)) and learned not in checked:
                checked.add(learned)
                _check_source(study, inputs, cell, source)


def _sources(cell: Cell, cells: Mapping[CellKey, Cell]) -> Iterator[Cell]:
    """Yield a cell's parent or teacher, then that one's, and so on."""
    while cell.source:
        cell = cells[cell.source]
        yield cell


def _check_source(study: Study, inputs: ResolvedInputs, cell: Cell, source: Cell) -> None:
    data = inputs.data[cell.task]
    learned = inputs.data_of(source).read("train")
    of_tasks = [study.data[task].copies for task in (cell.task, source.task) if task in study.data]
    is_official = cell.task in CATALOGUE and source.task in CATALOGUE and not any(source.training_files)
    # A recipe's own rows were kept apart from the splits of their task when they were read.
    is_apart = is_official or source.task == cell.task
    scored = {split: (data, of_tasks) for split in data.rows if split != "train" and not is_apart}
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
                    "'{}' {} on {}, and {:,} of the {} rows of {} are among those, or "
                    "nearly so. The first is '{}'. Remove them from one of the files, or say `{copies}: keep`.",
                    cell.recipe,
                    "trains" if source is cell else "builds on a model that trains",
                    " and ".join(filter(None, source.training_files)) or inputs.data[source.task].task.title,
                    copies.is_copied.sum(),
                    split,
                    data.task.title,
                    learned["text"].iloc[copies.is_copy.argmax()][:60],
                )
            )


def check_adapted_encoders(workspace: Workspace, study: Study, inputs: ResolvedInputs, cells: Iterable[Cell]) -> None:
    """Refuse an encoder that was adapted here to texts that the study scores."""
    for model, task in dict.fromkeys((cell.model, cell.task) for cell in cells if cell.in_table):
        checkpoint = inputs.models[model]
        is_kept = task in study.data and study.data[task].copies == "keep"
        sets = [data for data in inputs.evaluation_sets.get(task, {}).values() if not data.task.edited_split]
        for file in _corpus_of(workspace, checkpoint) if checkpoint.local and not is_kept else ():
            for data in (inputs.data[task], *sets):
                line = _first_scored_line(workspace, file, data)
                if line:
                    raise EvalcoreError(
                        Message(
                            "{} was adapted to texts that {} scores, such as '{}'. Adapt it again with this study "
                            "under `{leave_out}`. To score it all the same, say `{copies}: keep`.",
                            model,
                            data.task.title,
                            line[:60],
                        )
                    )


def _corpus_of(workspace: Workspace, checkpoint: Checkpoint) -> Iterator[CorpusFile]:
    """Yield the corpus that a checkpoint was adapted to, and that of the checkpoint which it started from."""
    folder = Path(checkpoint.source).parent
    if (
        folder.parent == workspace.runs
        and (folder / SPEC_FILE).is_file()
        and Path(checkpoint.source).name != WEIGHTS_FOLDER
    ):
        spec = PretrainSpec.model_validate(relocate_paths(workspace, json.loads((folder / SPEC_FILE).read_bytes())))
        if spec.is_masked and spec.source:
            yield from spec.files if Path(checkpoint.source).name != checkpoint_folder(0) else ()
            yield from _corpus_of(workspace, spec.source)


def _first_scored_line(workspace: Workspace, file: CorpusFile, data: Dataset) -> str:
    entry = CacheEntry(workspace, str, "scored line", file.digest, data.fingerprint)
    line = entry.read(max_age=math.inf)
    if line is None:
        file.verify()
        scored = ScoredTexts(texts_scored_in(data))
        every = (text.splitlines() for text in paragraphs(Path(file.path)))
        line = next((lines[min(found)] for lines in every if (found := scored.lines_with_one(lines))), "")
        entry.write(line)
    return line
