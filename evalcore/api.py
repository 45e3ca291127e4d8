"""The Python API. `workspace` and `data_dir` default to EVALCORE_WORKSPACE and EVALCORE_DATA_DIR."""

import os
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from evalcore.analysis.scores import every_metric
from evalcore.errors import EvalcoreError
from evalcore.jobs import plan, pretraining, watch
from evalcore.jobs.series import series_study
from evalcore.report.exports.csv import to_frame
from evalcore.report.sentences import code_notes, data_warnings, pretrain_sentence
from evalcore.report.sheet import Sheet
from evalcore.results import Results
from evalcore.spec.pretraining import Pretraining, checkpoint_folder
from evalcore.spec.study import Study
from evalcore.spec.study_file import load_pretraining, load_study
from evalcore.store.pins import Pins
from evalcore.store.workspace import Workspace

Where = str | os.PathLike[str] | None
Studies = Study | str | Sequence[Study | str]


def launch(
    study: Study | str | os.PathLike[str], *, workspace: Where = None, data_dir: Where = None, ray: str = ""
) -> Study:
    """Check a study or study file, queue the runs that it lacks, and return at once. `ray` is a cluster's address."""
    place = Workspace.at(workspace)
    planned = _plan(place, study, data_dir, ray)
    _announce(planned)
    plan.launch(place, planned)
    return planned.study


def run(
    study: Study | str | os.PathLike[str], *, workspace: Where = None, data_dir: Where = None, ray: str = ""
) -> pd.DataFrame:
    """Launch a study, wait for it and return its `scores`. Raises EvalcoreError if a run failed or was cancelled."""
    place = Workspace.at(workspace)
    planned = _plan(place, study, data_dir, ray)
    _announce(planned)
    key = plan.launch(place, planned)
    for state in watch.follow(place, key):
        if not state.active and state.steering_error:
            raise EvalcoreError(state.steering_error)
        if not state.active and (unfinished := state.unfinished):
            first = unfinished[0]
            raise EvalcoreError(
                f"{len(unfinished)} of {len(state.runs)} runs did not finish; evalcore.scores has the others. "
                f"{first['recipe']} on {first['task']}, seed {first['seed']}: {first['error'] or first['status']}"
            )
    return every_metric(Results.load(place, [key]).runs)


def pretrain(settings: Pretraining | str | os.PathLike[str], *, workspace: Where = None) -> Path:
    """Pre-train a decoder, wait, and return its last checkpoint's folder. Recipes can name it `pretrained:NAME`."""
    checked = settings if isinstance(settings, Pretraining) else load_pretraining(os.fspath(settings))
    place = Workspace.at(workspace)
    planned = pretraining.make_plan(place, checked)
    _warn(planned.warnings)
    if notice := pretraining.launch(place, planned):
        warnings.warn(notice, stacklevel=2)
    for stored in pretraining.follow(place, checked.name):
        if stored.status in ("failed", "cancelled"):
            raise EvalcoreError(pretrain_sentence(stored))
    return stored.folder / checkpoint_folder(stored.steps[-1])


def series(
    name: str,
    tasks: Sequence[str],
    *,
    training: dict[str, Any] | None = None,
    seeds: Sequence[int] = (1, 2, 3),
    workspace: Where = None,
) -> Study:
    """A study of every checkpoint of a pre-training: fine-tuned with `training`, or zero-shot without it."""
    return series_study(Workspace.at(workspace), name, tasks, training, seeds)


def scores(study: Studies, *, workspace: Where = None) -> pd.DataFrame:
    """A row per finished run, split and metric, for one stored study or several."""
    return every_metric(_load(study, workspace).runs)


def table(
    study: Studies,
    *,
    protocol: str | None = None,
    baseline: str | None = None,
    best: bool = False,
    published: bool = False,
    workspace: Where = None,
) -> pd.DataFrame:
    """The results table, indexed by recipe. `best` keeps each sweep's best point; `baseline` adds verdicts.

    Without one, it is the baseline that the study names, if it names any.
    """
    reading = _load(study, workspace).read(protocol, best, published)
    return to_frame(Sheet(reading.table, verdicts=reading.verdicts(baseline))).set_index("recipe")


def _plan(workspace: Workspace, study: Study | str | os.PathLike[str], data_dir: Where, ray: str) -> plan.Plan:
    checked = study if isinstance(study, Study) else load_study(os.fspath(study))
    return plan.make_plan(workspace, checked, Pins(data_dir=plan.data_folder(data_dir), ray=ray))


def _announce(planned: plan.Plan) -> None:
    _warn([planned.machine.warning, *data_warnings(planned)], stacklevel=4)
    for note in code_notes(planned):
        print(note, file=sys.stderr)


def _warn(messages: list[str], stacklevel: int = 3) -> None:
    for message in filter(None, messages):
        warnings.warn(message, stacklevel=stacklevel)


def _load(study: Studies, workspace: Where) -> Results:
    several = [study] if isinstance(study, Study | str) else study
    return Results.load(Workspace.at(workspace), [one if isinstance(one, str) else one.name for one in several])
