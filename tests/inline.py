"""Whole studies in the test's own process, which spares each of them the seconds that a worker takes to start."""

from contextlib import contextmanager
from unittest import mock

from evalcore.config.study import Study
from evalcore.executors.worker import localised
from evalcore.planning.plan import make_plan
from evalcore.results.loading import Results
from evalcore.runners.execution import execute_run
from evalcore.runs.context import RunContext
from evalcore.scheduler import launching
from evalcore.store import queue
from evalcore.store.resolved_inputs import ResolvedInputs
from evalcore.system.disk import remove_folder, replace_folder


@contextmanager
def in_this_process():
    with (
        mock.patch("evalcore.planning.probing.in_subprocess", lambda function: function),
        mock.patch("evalcore.planning.user_code.in_subprocess", lambda function: function),
    ):
        yield


def plan(workspace, data_dir=None, resolved=None, **fields):
    study = fields.pop("study", None) or Study(**{"name": "s", "seeds": [1, 2]} | fields)
    with in_this_process():
        return make_plan(workspace, study, resolved or ResolvedInputs(data_dir=data_dir and str(data_dir)))


def launch(workspace, planned):
    with mock.patch.object(launching, "ensure_scheduler"), in_this_process():
        launching.launch(workspace, planned)


def drain(workspace, report=lambda progress: None):
    while job := queue.claim_next(workspace, lambda job: "cpu"):
        scratch = workspace.scratch / job.id
        context = RunContext(report, state_file=workspace.state_file(job.id), frozen_states=workspace.frozen_states)
        result = execute_run(localised(workspace, job.spec), scratch, context)
        workspace.runs.mkdir(exist_ok=True)
        replace_folder(scratch, workspace.run_folder(job.id, job.keeps_weights))
        remove_folder(workspace.resumable(job.id))
        queue.record_result(workspace, job.id, result)


def run(workspace, planned=None, **fields):
    planned = planned or plan(workspace, **fields)
    launch(workspace, planned)
    drain(workspace)
    return Results.load(workspace, [planned.study.name])
