"""What goes wrong in a night, with real schedulers and workers."""

import base64
import hashlib
import http.server
import json
import os
import pickle
import shutil
import subprocess
import sys
import threading
from contextlib import closing
from dataclasses import replace

import pandas as pd
import psutil
import pytest

import evalcore
from evalcore.config.cluster import Slurm
from evalcore.executors.channel import Channel, ChildExited
from evalcore.executors.local import executor as local
from evalcore.executors.slurm import executor as slurm_executor
from evalcore.runs.machine import Machine
from evalcore.scheduler.progress import study_state
from evalcore.scheduler.service import Scheduler
from evalcore.store import files, queue, studies
from tests.scheduler import faults
from tests.scheduler.test_running import assert_same_as_a_direct_run, finished, is_training, study
from tests.support import ROOT, made_up_job, processes, read, until

TOKEN = "hf_" + "Ab1" * 12


@pytest.mark.browser
@pytest.mark.parametrize("kinds", [2, len(faults.KINDS)])
@pytest.mark.slow
def test_a_study_survives_one_fault_of_each_kind(cold_starts, kinds):
    """The first two kinds are a killed worker and a killed scheduler."""
    done = subprocess.run(faults.command(kinds, 1), cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-6000:]
    assert "every table equals the undisturbed one" in done.stdout


@pytest.mark.slow
def test_a_worker_that_hangs_is_replaced_and_its_run_resumes(cold_starts, workspace, monkeypatch, tmp_path):
    monkeypatch.setenv("EVALCORE_HANG_SECONDS", "4")
    monkeypatch.setenv("EVALCORE_SAVE_SECONDS", "0.2")
    evalcore.launch(study(training={"epochs": 8}))
    run_id = study_state(workspace, "s").runs[0].run
    until(lambda: workspace.state_file(run_id).exists() and is_training(workspace))
    (worker,) = processes(workspace, "worker")
    worker.suspend()
    assert finished(workspace).counts == {"done": 1}
    assert not worker.is_running()
    assert "The worker hung" in (log := files.log_tail(workspace, run_id))
    assert "Resuming after step" in log
    until(lambda: not workspace.resumable(run_id).exists())
    assert_same_as_a_direct_run(workspace, run_id, tmp_path / "direct")


@pytest.mark.skipif(sys.platform != "linux", reason="It limits another process's memory.")
@pytest.mark.slow
def test_a_run_that_is_out_of_memory_takes_micro_batches_and_says_so(
    cold_starts, workspace, shrunken, tmp_path, monkeypatch
):
    monkeypatch.setenv("EVALCORE_IDLE_SECONDS", "100")
    model = shutil.copytree(shrunken("bert"), tmp_path / "model")
    config = json.loads((model / "config.json").read_text()) | {"hidden_dropout_prob": 0, "num_attention_heads": 8}
    (model / "config.json").write_text(json.dumps(config))
    rows = pd.DataFrame({"text": [f"{n} " + "a " * 600 for n in range(40)], "label": [0, 1] * 20})
    rows.to_csv(tmp_path / "long.csv", index=False)
    evalcore.run(study(name="warm", recipes=[model]))
    (worker,) = processes(workspace, "worker")
    limit = worker.memory_info().data + 500 * 2**20  # one batch's attention takes 270 MB, several times over
    worker.rlimit(psutil.RLIMIT_DATA, (limit, limit))
    training = {"epochs": 1, "max_length": 512}
    evalcore.run(study(data={"long": tmp_path / "long.csv"}, tasks=["long"], recipes=[model], training=training))
    (member,) = studies.members(workspace, "s")
    assert member.result.micro_batch in (1, 2, 4, 8, 16)
    assert read(workspace.run_folder(member.run, False), "curve")["step"].tolist() == [1]  # 32 rows, one step
    printed = subprocess.check_output([*faults.CLI, "table", "s", "--format", "md"], text=True)
    assert f"ran out of memory took micro-batches of {member.result.micro_batch}" in printed


class Hub(http.server.BaseHTTPRequestHandler):
    """Serves one folder as any model. What becomes of the weights depends on the model's name."""

    def log_message(self, *_):
        pass

    def do_HEAD(self):
        _, _, name, *rest = [*self.path.split("?")[0].split("/"), "", ""]
        path = self.server.folder / (rest[2] if rest[0] == "resolve" else "none")
        is_weights, content = path.name == "model.safetensors", path.read_bytes() if path.is_file() else b""
        status, headers = (200, {}) if content else (404, {"X-Error-Code": "EntryNotFound"})
        if name == "wrong":
            status, headers = 404, {"X-Error-Code": "RepoNotFound"}
        if is_weights and self.command == "GET":
            self.server.asked.append(name)
            if name in self.server.gated:
                status, headers = 403, {"X-Error-Code": "GatedRepo", "X-Error-Message": self.headers["Authorization"]}
                content = b"No."
            elif self.server.asked.count(name) == 1:
                content = content[:1000]
        if "/tree/" in self.path:
            status, content = 200, b"[]"
        self.send_response(status)
        for header in (
            headers
            | {
                "X-Repo-Commit": hashlib.sha1(name.encode()).hexdigest(),
                "ETag": f'"{hashlib.sha1(path.name.encode()).hexdigest()}"',
            }
        ).items():
            self.send_header(*header)
        self.send_header("Content-Length", len(content))
        self.end_headers()
        self.wfile.write(content if self.command == "GET" else b"")

    do_GET = do_HEAD


@pytest.mark.slow
def test_a_broken_download_is_retried_a_refusal_is_not_and_the_token_shows_nowhere(workspace, shrunken, tmp_path):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        hub.folder, hub.asked, hub.gated = shrunken("bert"), [], {"gated"}
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        variables = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        variables |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path / "hub")}

        def run(*recipes, verb="run"):
            (tmp_path / "s.yaml").write_text(json.dumps(study(recipes=recipes).model_dump(mode="json")))
            command = [*faults.CLI, verb, tmp_path / "s.yaml"]
            return subprocess.run(command, env=variables | {"HF_TOKEN": TOKEN}, capture_output=True, text=True)

        wrong, refused = run("some/wrong"), run("some/gated")
        assert (refused.returncode, "hf auth login" in refused.stderr, hub.asked) == (2, True, ["gated"])
        hub.asked, hub.gated = [], set()
        assert run("some/gated", "some/flaky", verb="check").returncode == 0
        assert hub.asked == ["gated", "gated", "flaky", "flaky"]
        shutil.rmtree(tmp_path / "hub")  # as on another machine: the workers download what the launch has checked
        hub.asked, hub.gated = [], {"gated"}
        rest = run("some/gated", "some/flaky")
        hub.shutdown()
    assert (wrong.returncode, "Check the spelling" in wrong.stderr) == (2, True)
    assert rest.returncode == 1, rest.stderr
    gated, flaky = studies.members(workspace, "s")
    assert (gated.status, flaky.status, hub.asked) == ("failed", "done", ["gated", "flaky", "flaky"]), rest.stderr
    assert "hf auth login" in gated.error
    assert "A download broke off" in files.log_tail(workspace, flaky.run)
    assert "[hidden]" in files.log_tail(workspace, gated.run)
    assert not [path for path in workspace.root.rglob("*") if path.is_file() and TOKEN.encode() in path.read_bytes()]
    assert TOKEN not in rest.stdout + rest.stderr + refused.stderr


def test_a_worker_imports_no_torch_before_a_job_needs_it_and_never_reads_standard_input():
    """On Windows, a thread that waits on standard input would hang the loading of a library."""
    program = """
import os, sys, threading
from evalcore.executors import channel, worker
def listen(parent):
    is_null = os.path.samestat(os.fstat(0), os.stat(os.devnull))
    parent.send(["torch" in sys.modules, threading.active_count(), is_null])
    os._exit(0)
channel.Parent.listen = listen
worker.serve(None, "cpu", channel.Parent())"""
    printed = subprocess.run([sys.executable, "-c", program], input=b"", stdout=subprocess.PIPE, check=True).stdout
    assert pickle.loads(base64.b64decode(printed)) == [False, 1, True]


def test_a_child_that_has_ended_is_never_signalled(workspace, monkeypatch):
    """Its id may be another process's by then."""
    ended, signalled = threading.Event(), []
    with closing(Channel(workspace, "os:abort", "", ended)) as channel:
        until(lambda: any(isinstance(message, ChildExited) for message in channel.received()))
        monkeypatch.setattr(os, "kill", lambda *arguments: signalled.append(arguments))
    assert signalled == []


def test_small_runs_share_the_cpu_and_a_large_one_has_it_alone(workspace, monkeypatch):
    monkeypatch.setattr(local, "known_machine", lambda _: Machine(["cpu", "cpu"], {}, runs_per_device=2))
    monkeypatch.setattr(local, "Channel", lambda *arguments: Channel(workspace, "os:abort", "", threading.Event()))
    small, large = ([made_up_job(f"{own}{n}", small=own) for n in range(4)] for own in (True, False))
    with closing(local.LocalExecutor(workspace, threading.Event())) as executor:
        places = []
        for job in (large[0], *small[:3], large[1]):
            places.append(executor.device_for(job))
            if places[-1]:
                executor.start(job)
        assert places == ["cpu", "cpu", "cpu", None, None]
        executor.stop(small[0].id)
        assert (executor.device_for(large[1]), executor.device_for(small[2])) == (None, "cpu")


def test_a_run_that_ends_while_a_slurm_job_cannot_be_written_is_recorded(workspace, monkeypatch):
    """Its worker dies, so it goes back to the queue. If that event were lost, it would stay running for ever."""
    monkeypatch.setattr(local, "Channel", lambda *arguments: Channel(workspace, "os:abort", "", threading.Event()))
    monkeypatch.setattr(slurm_executor, "_POLL_SECONDS", 0)
    workspace.slurm.write_text("A file in the folder's place makes each submission raise an OSError.")
    queue.enqueue_standalone(workspace, made_up_job("here"), made_for="a run")
    queue.enqueue_standalone(workspace, replace(made_up_job("there"), cluster=Slurm().cluster), made_for="a run")
    with closing(Scheduler(workspace)) as scheduler:
        scheduler._start_queued()

        def has_heard():
            with pytest.raises(OSError, match="Not a directory"):
                scheduler._collect()
            return "here" not in scheduler._active()

        until(has_heard)
        scheduler._record([])
    assert queue.state_of(workspace, "here").status == "queued"
