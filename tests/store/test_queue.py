import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest

from evalcore.errors import EvalcoreError
from evalcore.store import database, queue, studies
from evalcore.system import disk
from tests.support import empty_result, made_up_job


def save(workspace, name, *runs, weights=False):
    members = [studies.Member("r", "r", {}, "m", "rte", seed, run) for seed, run in enumerate(runs)]
    jobs = [made_up_job(run, training={"keep_weights": weights}) for run in runs]
    studies.save(workspace, {"name": name}, {}, members, jobs)


def claim(workspace):
    return queue.claim_next(workspace, lambda job: "cpu")


def statuses(workspace, name):
    return [run.status for run in studies.members(workspace, name)]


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
    assert [run.id for run in queue.backlog(workspace)] == ["shared"]
    studies.retry(workspace, "a")
    assert statuses(workspace, "a") == ["queued"] * 2


def test_an_edited_study_drops_its_waiting_runs_but_not_one_under_way(workspace):
    save(workspace, "a", "under way", "waiting")
    claim(workspace)
    save(workspace, "a", "new")
    assert [run.id for run in queue.backlog(workspace)] == ["under way", "new"]


def test_a_run_is_repeated_for_its_weights_and_keeps_its_result_meanwhile(workspace):
    save(workspace, "a", "x")
    claim(workspace)
    save(workspace, "b", "x", weights=True)
    queue.record_result(workspace, "x", empty_result())
    assert claim(workspace).keeps_weights
    queue.record_failure(workspace, "x", "The disk is full.")
    (run,) = studies.members(workspace, "a")
    assert (run.status, run.result, run.error) == ("done", empty_result(), "The disk is full.")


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


def test_saved_progress_gives_a_lost_run_its_attempts_back(workspace):
    save(workspace, "a", "x")
    for _ in range(2 * queue.MAX_ATTEMPTS):
        assert claim(workspace).attempt == 1
        queue.record_loss(workspace, "x", "Killed.", last_saved=time.time() + 1)


def test_a_workspace_of_each_earlier_format_is_migrated_whole(workspace):
    result, job = empty_result(), made_up_job("y")
    with closing(sqlite3.connect(workspace.database)) as connection:
        connection.executescript(f"""{database.MIGRATIONS[0]}; PRAGMA user_version = 1;
            INSERT INTO studies VALUES (1, 'a', '{{}}', '{{}}', 0);
            INSERT INTO runs (id, status, position, estimate, result, spec)
            VALUES ('x', 'done', 1, 1, '{result.model_dump_json()}', '{{}}'),
            ('y', 'queued', 2, 1, NULL, '{job.spec.model_dump_json()}');
            INSERT INTO members VALUES (1, 0, 'r', 'r', '{{}}', 'm', 'rte', 1, 'x', 1)""")
    assert [run.result for run in studies.members(workspace, "a")] == [result]
    assert claim(workspace).id == job.id


def test_a_migration_that_fails_leaves_the_workspace_as_it_was(workspace, monkeypatch):
    save(workspace, "a", "x")
    with monkeypatch.context() as patch:
        patch.setattr(database, "MIGRATIONS", [*database.MIGRATIONS, "DELETE FROM members; SELECT nonsense"])
        with pytest.raises(EvalcoreError, match="nonsense"):
            studies.names(workspace)
    assert statuses(workspace, "a") == ["queued"]


@pytest.mark.parametrize("moved", [False, True])
def test_on_a_network_file_system_there_is_no_wal_and_a_notice(workspace, monkeypatch, moved):
    if moved:
        save(workspace, "a", "x")
    mounts = [
        SimpleNamespace(mountpoint=place, fstype=kind, opts="")
        for place, kind in (("/", "ext4"), (str(workspace.root.parent), "nfs4"))
    ]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    disk.network_file_system.cache_clear()
    save(workspace, "b", "y")
    with closing(sqlite3.connect(workspace.database)) as connection:
        assert connection.execute("PRAGMA journal_mode").fetchone() == ("delete",)
    assert len(studies.names(workspace)) == 1 + moved
    assert "network file system (nfs4)" in database.network_notice(workspace)


def test_launches_share_the_workers_and_a_short_one_passes_a_long_one(workspace):
    def launch(name, count, seconds):
        runs = [f"{name}{seed}" for seed in range(count)]
        members = [studies.Member("r", "r", {}, "m", "rte", seed, run) for seed, run in enumerate(runs)]
        studies.save(workspace, {"name": name}, {}, members, [made_up_job(run, seconds) for run in runs])

    launch("long", 6, 100)
    for _ in range(2):
        queue.record_result(workspace, claim(workspace).id, empty_result())
    assert claim(workspace).id == "long2"
    launch("short", 1, 6)
    launch("other", 2, 110)
    expected = ["short0", "other0", "long3", "other1", "long4", "long5"]
    assert [run.id for run in queue.backlog(workspace)] == ["long2", *expected]
    assert [claim(workspace).id for _ in expected] == expected
