import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from evalcore.errors import EvalcoreError
from evalcore.store import queue, studies


def save(workspace, name, *runs, weights=False):
    members = [studies.Member("r", "r", {}, "m", "rte", seed, run) for seed, run in enumerate(runs)]
    jobs = [queue.Job(run, "task", {"training": {"keep_weights": weights}}) for run in runs]
    studies.save(workspace, {"name": name}, {}, members, jobs)


def claim(workspace):
    return queue.claim(workspace, lambda job: "cpu")


def statuses(workspace, name):
    return [run["status"] for run in studies.members(workspace, name)]


def test_launches_and_claims_at_once_hand_out_each_run_once(workspace):
    runs = [f"run{index}" for index in range(40)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: save(workspace, name, *runs), "abcdefgh"))
        claimed = [job.id for job in pool.map(lambda _: claim(workspace), range(60)) if job]
    assert sorted(claimed) == sorted(runs)


def test_cancelling_one_study_leaves_a_shared_run_to_the_other(workspace):
    save(workspace, "a", "shared", "own")
    save(workspace, "b", "shared")
    assert studies.cancel(workspace, "a") == 2
    assert (statuses(workspace, "a"), statuses(workspace, "b")) == (["cancelled"] * 2, ["queued"])
    assert [run["id"] for run in queue.backlog(workspace)] == ["shared"]
    studies.retry(workspace, "a")
    assert statuses(workspace, "a") == ["queued"] * 2


def test_an_edited_study_drops_its_waiting_runs_but_not_one_under_way(workspace):
    save(workspace, "a", "under way", "waiting")
    claim(workspace)
    save(workspace, "a", "new")
    assert [run["id"] for run in queue.backlog(workspace)] == ["under way", "new"]


def test_a_run_is_repeated_for_its_weights_and_keeps_its_result_meanwhile(workspace):
    save(workspace, "a", "x")
    claim(workspace)
    save(workspace, "b", "x", weights=True)
    queue.record_result(workspace, "x", {"has_weights": False})
    assert claim(workspace).keeps_weights
    queue.record_failure(workspace, "x", "The disk is full.")
    (run,) = studies.members(workspace, "a")
    assert (run["status"], run["result"], run["error"]) == ("done", {"has_weights": False}, "The disk is full.")


def test_a_run_that_keeps_losing_its_process_fails_in_the_end(workspace):
    save(workspace, "a", "x")
    attempts = 0
    while claim(workspace):
        attempts += 1
        queue.record_loss(workspace, "x", "Killed.")
    assert (attempts, statuses(workspace, "a")) == (queue.MAX_ATTEMPTS, ["failed"])


def test_a_name_is_never_sql(workspace):
    name = "x'; DROP TABLE runs; --"
    save(workspace, name, "x")
    assert (studies.names(workspace), statuses(workspace, name)) == ([name], ["queued"])


def test_a_newer_workspace_is_refused_untouched(workspace):
    save(workspace, "a", "x")
    with closing(sqlite3.connect(workspace.database)) as connection:
        assert connection.execute("PRAGMA journal_mode").fetchone() == ("wal",)
        connection.execute("PRAGMA user_version = 99")
    before = workspace.database.read_bytes()
    with pytest.raises(EvalcoreError, match=r"has format 99.*Upgrade evalcore"):
        save(workspace, "b", "y")
    assert workspace.database.read_bytes() == before
