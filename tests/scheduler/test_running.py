"""Real schedulers and workers, on real training."""

import numpy as np
import psutil
import pytest

import evalcore
from evalcore import Recipe, Study
from evalcore.errors import EvalcoreError
from evalcore.planning.plan import make_plan
from evalcore.scheduler.editing import extend_study
from evalcore.scheduler.progress import follow_study, study_state
from evalcore.store import files, queue, studies
from evalcore.store.resolved_inputs import ResolvedInputs
from tests.support import TINY, fails_late, processes, read, run, until

SHORT = {"epochs": 1, "max_train_rows": 64, "max_eval_rows": 40, "learning_rate": 3e-4}


def study(**fields):
    return Study(
        **{"name": "s", "tasks": ["sample_reviews"], "seeds": [1], "training": SHORT, "recipes": [TINY]} | fields
    )


def finished(workspace, name="s"):
    *_, state = follow_study(workspace, name)
    return state


def is_training(workspace):
    return any(run.phase == "training" for run in study_state(workspace, "s").with_status("running"))


def assert_same_as_a_direct_run(workspace, run_id, folder, has_weights=False):
    run(queue.spec_of(workspace, run_id), folder)
    logits = [np.stack(read(place)["logits"]) for place in (folder, workspace.run_folder(run_id, has_weights))]
    assert np.array_equal(*logits)


def test_only_what_is_missing_is_trained_and_by_the_same_warm_worker(workspace, monkeypatch):
    monkeypatch.setenv("EVALCORE_IDLE_SECONDS", "10")
    scores = evalcore.run(study(seeds=[1, 2]))
    assert scores.query("metric == 'accuracy'")[["seed", "rows"]].to_numpy().tolist() == [[1, 40], [2, 40]]
    first, workers = finished(workspace).runs, processes(workspace, "worker")

    assert extend_study(workspace, "s", lambda stored: stored.with_more_seeds(1)).missing == 1
    assert finished(workspace).runs[:2] == first
    assert processes(workspace, "worker") == workers

    shared = study(name="another", seeds=[3, 1], recipes=[Recipe(name="renamed", model=TINY)])
    assert make_plan(workspace, shared, ResolvedInputs()).missing == 0
    evalcore.run(shared.changed(seeds=[1], training=SHORT | {"keep_weights": True}))
    (kept,) = studies.members(workspace, "another")
    assert (files.run_folder_of(workspace, kept.run, kept.result) / "weights" / "model.safetensors").exists()
    assert evalcore.scores("s").query("seed < 3").equals(scores)
    until(lambda: not processes(workspace))  # the scheduler leaves when idle, and takes its workers along


def test_two_workers_give_what_a_direct_run_gives(workspace, monkeypatch, tmp_path):
    monkeypatch.setenv("EVALCORE_WORKERS", "2")
    evalcore.run(study(seeds=[1, 2, 3]))
    assert len(processes(workspace, "worker")) == 2
    for member in finished(workspace).runs:
        assert_same_as_a_direct_run(workspace, member.run, tmp_path / member.run)


def test_a_failed_run_stops_no_other_and_says_why_in_one_line(workspace, tmp_path):
    late = Recipe(name="late", model=TINY, late={}, epochs=2)
    with pytest.raises(EvalcoreError, match="1 of 2 runs did not finish"):
        evalcore.run(study(methods={"late": fails_late(tmp_path)}, recipes=[late, TINY]))
    failed, done = finished(workspace).runs
    assert (failed.status, done.status) == ("failed", "done")
    assert "Too late." in failed.error
    assert "\n" not in failed.error
    assert "Traceback" in files.log_tail(workspace, failed.run)
    assert not any(workspace.scratch.iterdir())


def test_cancel_ends_the_worker_and_the_queue_goes_on(workspace):
    evalcore.launch(study(training={"epochs": 1000}, seeds=[1, 2]))
    until(lambda: is_training(workspace))
    evalcore.launch(study(name="next"))
    # It waits for the run under way, and goes before the other.
    assert study_state(workspace, "s").seconds_left > study_state(workspace, "next").seconds_left > 60
    (worker,) = processes(workspace, "worker")
    studies.cancel(workspace, "s")
    assert finished(workspace, "next").counts == {"done": 1}
    assert finished(workspace).counts == {"cancelled": 2}
    assert not psutil.pid_exists(worker.pid)


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ({"model": "/no/such/folder"}, "there is no such folder"),
        ({"model": TINY, "max_length": 600}, "at most 512 tokens"),
        ({"model": TINY, "epochs": 0}, "no trained head"),
        ({"model": TINY, "istar": {"weight": 1, "layer": 3}}, "it has 2 layers"),
    ],
)
def test_a_run_that_would_fail_is_refused_before_anything_is_queued(workspace, recipe, message):
    with pytest.raises(EvalcoreError, match=message):
        evalcore.launch(study(recipes=[{"name": "fine", "model": TINY}, recipe]))
    assert (studies.names(workspace), queue.backlog(workspace)) == ([], [])


def test_the_first_seed_of_every_cell_comes_first(workspace):
    plan = make_plan(workspace, study(seeds=[7, 3], tasks=["sample_reviews", "sample_similarity"]), ResolvedInputs())
    assert [job.spec.seed for job in plan.jobs] == [7, 7, 3, 3]
