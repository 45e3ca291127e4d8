"""Without a network, on another machine, in another place, and on a poorer terminal."""

import hashlib
import http.server
import json
import os
import platform
import shutil
import subprocess
import threading
import time

import pytest
import transformers

import evalcore
from evalcore.runs.context import Progress
from evalcore.scheduler import watchdog
from evalcore.scheduler.editing import extend_study
from evalcore.scheduler.progress import follow_study, study_state
from evalcore.store import database, hosts, queue, studies
from evalcore.store.workspace import Workspace
from tests.data.test_hub import Hub as DataHub
from tests.data.test_hub import pairs, repository
from tests.imported import imported
from tests.scheduler.faults import CLI
from tests.search.test_search import queue_only, study_of
from tests.support import ROOT, processes, stop_processes

FORMAT_3 = ROOT / "tests/store/formats/3.tar.xz"


def command(*arguments, code=0, before=(), **variables):
    done = subprocess.run([*before, *CLI, *map(str, arguments)], env=os.environ | variables, capture_output=True)
    said = (done.stdout + done.stderr).decode(errors="replace")
    assert done.returncode == code, said
    return said


class BusyHub(DataHub):
    """It also has one model, for whose weights it first answers with the `server.refusals`."""

    def answer(self):
        if "/datasets/" in self.path or "/resolve/" not in self.path:
            return self.reply([]) if "/models/" in self.path and "/tree/" in self.path else super().answer()
        name = self.path.partition("?")[0].rpartition("/")[2]
        if not (path := self.server.folder / name).is_file():
            return self.reply({"error": "no entry"}, 404, X_Error_Code="EntryNotFound")
        if "safetensors" in name and (refusals := self.server.refusals.get(self.command)):
            return self.reply(b"", refusals.pop(), Retry_After=0)
        return self.reply(path.read_bytes(), ETag=f'"{hashlib.sha1(name.encode()).hexdigest()}"')

    do_GET = do_HEAD = do_POST = answer


@pytest.mark.slow
def test_fetch_waits_for_a_busy_hub_and_then_the_study_runs_offline(workspace, shrunken, tmp_path, monkeypatch):
    folder = shutil.copytree(shrunken("bert"), tmp_path / "model", ignore=shutil.ignore_patterns("*.safetensors"))
    transformers.AutoModel.from_pretrained(shrunken("bert")).save_pretrained(folder, max_shard_size="1MB")
    rte = dict.fromkeys(("train", "validation"), pairs([0, 1] * 4))
    (file := tmp_path / "s.yaml").write_text("{name: s, tasks: [rte], seeds: [1], recipes: [some/sharded]}")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), BusyHub) as hub:
        hub.folder, hub.repositories = folder, {"nyu-mll/glue": repository({"rte": rte})}
        hub.sent = set()
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        for name in [name for name in os.environ if name.startswith("HF_")]:
            monkeypatch.delenv(name)
        for name in ("HF_ENDPOINT", "https_proxy", "HTTPS_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{hub.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
        said = command("check", file, code=2, HF_HUB_OFFLINE="1")
        assert "some/sharded (config, tokenizer, weights) and the data set nyu-mll/glue:rte" in said
        hub.refusals = {"HEAD": [429] * 99}
        assert "The hub limits this machine's requests (429)" in command("fetch", file, code=2)
        hub.refusals = {"HEAD": [429, 503], "GET": [503]}
        command("fetch", file)
        assert hub.refusals == {"HEAD": [], "GET": []}
        hub.shutdown()
    assert "Nothing is left to download" in command("check", file, HF_HUB_OFFLINE="1")
    command("run", file, "-w", other := tmp_path / "other", HF_HUB_OFFLINE="1")
    stop_processes(Workspace.at(other))


def leave(path, host, age):
    counts = {"s": dict.fromkeys(studies.STATUSES, 7)}
    path.write_text(json.dumps({"host": host, "time": time.time() - age, "counts": counts}))


def test_status_starts_a_scheduler_only_on_its_own_machine_and_says_so(workspace):
    queue_only(workspace, study_of({"a": {}}))
    assert "No scheduler is alive" in command("status", "--no-resume")
    for path in (workspace.lease, workspace.scheduler_note):
        leave(path, "login2", 5)
    opened = workspace.database.stat().st_mtime_ns
    assert "The scheduler runs on login2" in command("status")
    assert "ssh login2" in command("table", "s", code=2)
    assert workspace.database.stat().st_mtime_ns == opened
    leave(workspace.lease, "login2", hosts.LEASE_SECONDS + 1)
    assert "The queue waits for login2" in command("status", "s")
    assert study_state(workspace, "s").active
    assert not processes(workspace)
    assert "the queue has been resumed" in command("status", "--resume")
    assert hosts.read_scheduler_note(workspace)["host"] == platform.node()


def test_on_a_network_file_system_one_machine_has_the_database_at_a_time(workspace, monkeypatch):
    monkeypatch.setattr(database, "network_file_system", lambda path: "nfs4")
    studies.names(workspace)
    monkeypatch.setattr(platform, "node", lambda: "another")
    with pytest.raises(hosts.OtherHostError, match="only one machine may open its database"):
        studies.names(workspace)
    leave(workspace.lease, "first", hosts.LEASE_SECONDS + 1)
    assert studies.names(workspace) == []
    assert json.loads(workspace.lease.read_text())["host"] == "another"


def test_time_left_counts_neither_a_sleep_nor_what_was_done_before_a_resume(workspace, monkeypatch):
    queue_only(workspace, study_of({"a": {}}, seeds=[1]))
    clock = [0]
    monkeypatch.setattr(watchdog.time, "monotonic", lambda: clock[0])
    dog, job = watchdog.Watchdog(), queue.claim_next(workspace, lambda job: "cpu")
    dog.watch(job)
    for step, seconds in enumerate([5, 5, 8 * 3600, 5, 5]):
        clock[0] += seconds
        dog.hanging({job.id})
        measured = dog.heard(job.id, "training", fraction := 0.5 + step * 0.05)
    queue.record_progress(workspace, job.id, Progress("training", fraction), "cpu", measured)
    assert study_state(workspace, "s", resume=False).seconds_left == pytest.approx(30)


def test_a_moved_workspace_keeps_its_pre_trained_models(workspace, tmp_path):
    shutil.unpack_archive(FORMAT_3, tmp_path / "first", filter="data")
    first = Workspace.at(tmp_path / "first/workspace")
    study = study_of({"a": {"model": "pretrained:decoder", "epochs": 1, "max_train_rows": 16}}, seeds=[1])
    queue_only(first, study)
    moved = Workspace.at(first.root.rename(tmp_path / "moved"))
    extend_study(moved, "s", lambda stored: stored.with_more_seeds(1))
    *_, state = follow_study(moved, "s")
    stop_processes(moved)
    assert [(run.status, run.error) for run in state.runs] == [("done", "")] * 2
    assert evalcore.figure("decoder", "pre-training", workspace=moved.root).data


def test_a_read_only_workspace_of_an_older_format_is_viewed_and_exported(workspace, tmp_path):
    shutil.unpack_archive(FORMAT_3, tmp_path, filter="data")
    mount = 'mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && exec "$@"'
    read_only = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, workspace.root]
    if not shutil.which("unshare") or subprocess.run([*read_only, "true"]).returncode:
        pytest.skip("This needs unshare, to mount a folder read-only.")
    command("table", "stored", "-o", tmp_path / "t.json", before=read_only)
    figures = (
        json.loads((tmp_path / name).read_text())["rows"][0]["figures"]["own"] for name in ("t.json", "table.json")
    )
    assert len({figure["value"] for figure in figures}) == 1
    command("archive", "stored", "-o", tmp_path / "a.zip", before=read_only)
    assert "is read-only, so it can only be viewed" in command("rename", "stored", "x", code=2, before=read_only)
    pages = (
        "from streamlit.testing.v1 import AppTest\n"
        "for name in ('runs', 'compare', 'examples', 'export', 'workspace'):\n"
        f"    page = AppTest.from_file({str(ROOT / 'app.py')!r}, default_timeout=99)\n"
        "    shown = ''.join(html.proto.body for html in page.switch_page(f'pages/{name}.py').run().get('html'))\n"
        "    assert not page.exception and 'ec-alert ec-error' not in shown, name"
    )
    subprocess.run([*read_only, CLI[0], "-c", pages], check=True)


def test_a_terminal_that_is_not_utf_8_gets_ascii_marks(workspace, tmp_path):
    imported(tmp_path, recipes=("old", "λ 日本"), protocol="istar")
    said = command("table", "s", "--baseline", "old", PYTHONIOENCODING="ascii")
    assert said.isascii()
    assert r"\u03bb" in said
    assert "^ better than, v worse than" in said
