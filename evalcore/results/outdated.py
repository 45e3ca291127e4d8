"""Find the stored runs whose result a later fix changes. This contacts no hub, and runs no user's code."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Any

from cachetools import LRUCache, TTLCache, cached

from evalcore.analysis.runs import Outdated, StudyRun
from evalcore.config.study import Study
from evalcore.config.sweep import Cell
from evalcore.data.dataset import Dataset
from evalcore.data.imported.predictions_file import read_file
from evalcore.data.imported.scores_file import NoScoresError
from evalcore.data.kind import kind_of
from evalcore.data.sampling import has_copies
from evalcore.data.user.config import DatasetConfig
from evalcore.data.user.rereading import Misreading, find_misreading
from evalcore.errors import EvalcoreError
from evalcore.models.hub_files import chat_template, model_json, sentence_pooling
from evalcore.planning import importing
from evalcore.planning.imported_runs import import_predictions
from evalcore.plugins import setting_files
from evalcore.runs.checkpoint import Checkpoint
from evalcore.store import queue
from evalcore.store.resolved_inputs import ResolvedInputs
from evalcore.store.workspace import Workspace


def outdated_runs(
    workspace: Workspace, study: Study, resolved: ResolvedInputs, runs: list[StudyRun]
) -> dict[str, Outdated]:
    """Return why each outdated run is outdated, by run id."""
    found: dict[str, Outdated] = {}
    of_cells: dict[tuple[str, str], Outdated | None] = {}
    for run in runs:
        # Damaged or missing rows and files are reported by whatever needs them.
        with suppress(EvalcoreError, OSError, ValueError, KeyError):
            key = (run.recipe, run.task)
            if key not in of_cells:
                of_cells[key] = None
                of_cells[key] = next(_of_cell(workspace, study, resolved, run), None)
            fault = of_cells[key] or (run.result and next(_of_result(workspace, study, resolved, run), None))
            if fault:
                found[run.run] = fault
    faulty_cells = {(run.recipe, run.task) for run in runs if run.run in found}
    while waiting := [run for run in runs if run.cell.source in faulty_cells and run.run not in found]:
        found |= {run.run: Outdated("it starts from an outdated run", "plan") for run in waiting}
        faulty_cells |= {(run.recipe, run.task) for run in waiting}
    return found


@cached(LRUCache(256), key=lambda data, source: (data.model_dump_json(), source), lock=Lock())
def data_fault(data: Dataset, source: DatasetConfig) -> Misreading | None:
    return None if data.reader_version else find_misreading(data, source)


def _of_cell(workspace: Workspace, study: Study, resolved: ResolvedInputs, run: StudyRun) -> Iterator[Outdated]:
    cell = run.cell
    data = resolved.data[cell.task]
    is_own = cell.task in study.data
    if is_own and cell.run_type.has_predictions:
        fault = data_fault(data, study.data[cell.task])
        if fault:
            yield Outdated(fault.reason, "read the data")
    if is_own and cell.run_type.is_fine_tuned and kind_of(data.task).is_continuous and not data.task.score_scale:
        yield Outdated("its result depended on the unit of the scores", "read the data")
    if resolved.planner_version or cell.run_type.is_imported:
        return
    if (cell.training.holdout or cell.candidates) and has_copies(data):
        yield Outdated("its holdout did not keep copies together", "plan")
    if not cell.run_type.uses_transformer:
        return
    model = resolved.checkpoint(cell)
    spec = queue.spec_of(workspace, run.run)
    is_pooled = is_own and cell.training.trains and not kind_of(data.task).has_windows
    if is_pooled and sentence_pooling(model) not in (None, "last"):
        yield Outdated("the model was not read through its own pooling", "plan")
    for name in cell.training.methods.keys() & resolved.methods.keys():
        texts = setting_files.possible_paths(resolved.methods[name], spec.training.methods.get(name, {}))
        if any(text.startswith("/") or setting_files.find_setting_file(text, resolved.methods[name]) for text in texts):
            yield Outdated("a file that its method names may have changed since", "plan")
    if "keeps_special_tokens" not in spec.model_fields_set:  # It predates the launch check against stock transformers.
        if model.trusted and (model_json(model, "config.json") or {}).get("auto_map"):
            yield Outdated("a stock class may have taken the place of the model's own", "plan")
        if _spells_added_tokens(model, data):
            yield Outdated("special tokens in its texts were read as text", "plan")


@cached(LRUCache(256), key=lambda model, data: (model.identity, data.fingerprint), lock=Lock())
def _spells_added_tokens(model: Checkpoint, data: Dataset) -> bool:
    added = (model_json(model, "tokenizer.json") or {}).get("added_tokens", ())
    config = model_json(model, "tokenizer_config.json") or {}
    usual = json.dumps([value for name, value in config.items() if name.endswith("_token")])
    usual += "[CLS] [SEP] [UNK] [PAD] [MASK] <s> </s> <unk> <pad> <mask>"
    tokens = [token["content"] for token in added if token.get("special") and token["content"] not in usual]
    texts = data.read(data.task.main_split).filter(["text", "text2"]).stack() if tokens else None
    return texts is not None and bool(texts.str.contains("|".join(map(re.escape, tokens))).any())


def _of_result(workspace: Workspace, study: Study, resolved: ResolvedInputs, run: StudyRun) -> Iterator[Outdated]:
    cell = run.cell
    provenance = run.final_result.provenance
    if cell.run_type.is_imported:
        if not provenance.reader_version and _reads_differently(study, resolved, cell, run.seed, run.run):
            yield Outdated("its file reads differently now", "read the import")
        return
    if cell.source and resolved.planner_version < 2 and run.role != "trial" and run.seed != cell.seeds[0]:
        yield Outdated("it started from another seed's parent run", "plan")
    is_cut = any(provenance.truncated.values())
    if is_cut and not resolved.planner_version and cell.task in study.data and not cell.written.max_length:
        yield Outdated("its texts were cut at a default length", "plan")
    cut_sets = [name for name, split in run.stored_splits.items() if split == name and provenance.truncated.get(name)]
    if cut_sets and not resolved.evaluation_keys and not cell.written.max_length:
        yield Outdated("an evaluation set was cut at the length of its task", "plan")
    is_half = provenance.precision in ("bf16", "fp16") and cell.training.precision == "auto"
    if is_half and not provenance.scoring_precision:
        yield Outdated("it was scored in half precision", "repeat")
    if cell.run_type.is_zero_shot and resolved.data[cell.task].task.zero_shot == "sentiment":
        counts = provenance.label_tokens  # The first releases did not record them.
        may_be_uneven = len(set(counts.values())) > 1 if counts else resolved.checkpoint(cell).local
        if may_be_uneven and not resolved.planner_version:
            yield Outdated("it favoured the label with fewer tokens", "plan")
    if run.final_result.micro_batch and queue.spec_of(workspace, run.run).whole_batch_methods:
        yield Outdated("micro-batches changed the loss of its method", "repeat")
    is_earlier_chat = provenance.uses_chat_template and not provenance.chat_date
    if is_earlier_chat and re.search("think|strftime_now", chat_template(resolved.checkpoint(cell))):
        yield Outdated("its chat template had thinking on, or the date of the day", "repeat")
    own_methods = cell.training.methods.keys() & resolved.methods.keys()
    lost_lists = not provenance.max_length  # The release that fixed this also began to record `max_length`.
    if lost_lists and any("state_dict" not in resolved.methods[name].info.hooks for name in own_methods):
        with workspace.log(run.run).open("rb") as log:
            if any(b"Resuming after step" in line for line in log):
                yield Outdated("it resumed without some of its method's state", "repeat")


def _import_key(study: Study, resolved: ResolvedInputs, cell: Cell, seed: int, run_id: str) -> tuple[Any, ...]:
    return run_id, cell.model, cell.sweep, resolved.data[cell.task].reader_version


@cached(LRUCache(20_000), key=_import_key, lock=Lock())
def _reads_differently(study: Study, resolved: ResolvedInputs, cell: Cell, seed: int, run_id: str) -> bool:
    """Return whether an imported file would give another run today. A missing file counts as unchanged."""
    data = resolved.data[cell.task]
    try:
        if not cell.run_type.has_predictions:
            return run_id not in _score_runs_now(study, resolved, cell)
        now = import_predictions(cell, seed, data, {})
    except NoScoresError:
        return False
    except EvalcoreError:
        return True
    if not now:
        return False
    # Earlier releases did not keep a column named `id`, so there is nothing to match the predictions with.
    has_id = cell.task in study.data and not data.reader_version
    tables = (read_file(Path(file), data.task) for file in now.result.provenance.files)
    return now.id_without_probabilities != run_id or (has_id and any(table.find("id") for table in tables))


def _scores_key(study: Study, resolved: ResolvedInputs, cell: Cell) -> tuple[Any, ...]:
    return study.model_dump_json(), cell.model, cell.sweep, cell.task


@cached(TTLCache(64, ttl=10), key=_scores_key, lock=Lock())
def _score_runs_now(study: Study, resolved: ResolvedInputs, cell: Cell) -> set[str]:
    """Read a cell's file of scores once, for all of its runs."""
    return {
        member.run
        for member in importing.Importer(study, ResolvedInputs(), ResolvedInputs(data=resolved.data)).members(cell)
    }
