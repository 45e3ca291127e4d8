"""Finished studies from made-up predictions, for testing everything that reads a workspace."""

import numpy as np
import pandas as pd

from evalcore import Study
from evalcore.config.run_details import FineTuneDetails
from evalcore.config.sweep import expand_study
from evalcore.data.catalogue import find_task
from evalcore.data.dataset import RESULTS_VERSION, Dataset
from evalcore.data.kind_scorer import scorer_of
from evalcore.data.sources import load_built_in_task
from evalcore.planning.plan import make_plan
from evalcore.results.loading import Results
from evalcore.runs.checkpoint import Checkpoint
from evalcore.runs.result import RunResult, SplitResult
from evalcore.runs.spec import RunSpec
from evalcore.store import housekeeping, queue, studies, trash
from evalcore.store.job import Job
from evalcore.store.resolved_inputs import ResolvedInputs

PROVENANCE = dict.fromkeys(
    ["revision", "fingerprint", "hardware", "device", "precision", "scoring_precision"], "made up"
)
PROVENANCE["versions"] = dict.fromkeys(["evalcore", "torch", "transformers"], "0")


def guesses(share, seed=0, rows=400):
    """Binary predictions of which exactly this share is right."""
    labels = np.arange(rows) % 2
    right = np.random.RandomState(seed).permutation(rows) < round(share * rows)
    return pd.DataFrame({"label": labels, "prediction": np.where(right, labels, 1 - labels), "row": np.arange(rows)})


def store(workspace, outcome, real_ids=False, **fields):
    """Stores a study whose runs ended as `outcome(cell, seed)` says.

    That is None for a failed run; or a figure, or predictions, for all splits or in a dict by split. The dict's
    other keys are fields of the result or its details, or `fingerprint`. With `real_ids` a later launch finds these
    runs.
    """
    study = Study(**{"name": "s", "seeds": [1, 2, 3]} | fields)
    planned = [
        (cell, seed, f"{study.name}{i}-{seed}") for i, cell in enumerate(expand_study(study)) for seed in cell.seeds
    ]
    if real_ids:
        real = make_plan(workspace, study, ResolvedInputs()).members
        planned = [(cell, seed, member.run) for (cell, seed, _), member in zip(planned, real, strict=True)]
    data = {
        name: load_built_in_task(name, None, workspace.data)
        if name.startswith("sample")
        else Dataset(
            task=find_task(name).task, fingerprint="0", source="", rows={}, mean_characters=1, root=workspace.data
        )
        for name in study.tasks
    }
    resolved = {"data": {name: own.model_dump(mode="json") for name, own in data.items()}}
    resolved["planner_version"] = RESULTS_VERSION
    members = [studies.Member(c.recipe, c.sweep, c.point, c.model, c.task, seed, run) for c, seed, run in planned]
    model = Checkpoint(source="m", revision="0", local=False)
    specs = {run: RunSpec(model=model, data=data[c.task], training=c.training, seed=seed) for c, seed, run in planned}
    jobs = [Job(run, spec) for run, spec in specs.items()]
    studies.save(workspace, study.model_dump(mode="json"), resolved, members, jobs)
    for run, (cell, seed) in {run: (cell, seed) for cell, seed, run in planned}.items():
        queue.claim_next(workspace, lambda job: "cpu")
        if (ended := outcome(cell, seed)) is None:
            queue.record_failure(workspace, run, "It went wrong.")
        else:
            queue.record_result(
                workspace, run, made_up_result(workspace.run_folder(run, False), cell.task, cell.training, ended)
            )
    return Results.load(workspace, [study.name])


def made_up_result(folder, name, training, ended):
    task = find_task(name).task
    ended = dict(ended) if isinstance(ended, dict) else {split: ended for split in task.rows if split != "train"}
    fingerprint, splits, frames = ended.pop("fingerprint", "ab" * 10), {}, []
    details = {name: ended.pop(name) for name in FineTuneDetails.model_fields if name in ended}
    for name in [name for name in ended if name not in RunResult.model_fields]:
        if isinstance(value := ended.pop(name), pd.DataFrame):
            frames.append(value.assign(split=name))
            figures = {
                "metrics": scorer_of(task).score(value),
                "collapsed": scorer_of(task).is_trivial(value),
                "rows": len(value),
            }
        else:
            metrics = value if isinstance(value, dict) else dict.fromkeys(task.metrics, value)
            figures = {"metrics": metrics, "collapsed": False, "rows": 100}
        splits[name] = SplitResult(fingerprint=fingerprint, **figures)
    if frames:
        folder.mkdir(parents=True)
        pd.concat(frames).to_parquet(folder / "predictions.parquet")
    rest = {
        "type": "fine-tuned" if training.trains else "own head",
        "details": details,
        "seconds": 1,
        "provenance": PROVENANCE,
    }
    return RunResult(splits=splits, **rest | ended)


def delete_for_good(workspace, name):
    trash.move_to_trash(workspace, item := trash.find(workspace, name))
    return housekeeping.purge(workspace, [item])
