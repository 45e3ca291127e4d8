"""A real Ray cluster of two nodes, on loopback."""

import contextlib
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import psutil
import pytest

import evalcore
from evalcore.config.cluster import Cluster as Place
from evalcore.config.study_file import dump_study
from evalcore.data.sources import SAMPLE
from evalcore.errors import EvalcoreError
from evalcore.pretraining import launching
from evalcore.pretraining.training.run import pretrain
from evalcore.scheduler.editing import extend_study
from evalcore.scheduler.progress import study_state
from evalcore.store import files, pretrainings, studies
from evalcore.store.workspace import Workspace
from tests import inline
from tests.scheduler import faults
from tests.scheduler.test_running import SHORT, assert_same_as_a_direct_run, finished, is_training, study
from tests.simulated import gpus
from tests.support import ROOT, TINY, free_port, processes, small_pretraining, until

HEAD = "127.0.0.2"
"""Ray would replace 127.0.0.1 with the machine's outer address."""


class Cluster:
    """Each node has one CPU and one make-believe GPU. Where it can, it hides the folder `hidden` from its nodes."""

    def __init__(self, folder, hidden):
        self.nodes, self.port, self.client_port = [], free_port(), free_port()
        hiding = ["unshare", "--map-root-user", "--mount", "sh", "-c", 'mount -t tmpfs x "$0" && exec "$@"', hidden]
        can_hide = shutil.which("unshare") and subprocess.run([*hiding, "true"], capture_output=True).returncode == 0
        self._start = [*(hiding if can_hide else []), Path(sys.executable).with_name("ray"), "start", "--block"]
        self._start += ["--num-cpus=1", "--num-gpus=1", "--object-store-memory=200000000", "--disable-usage-stats"]
        # Even with its statistics off, Ray would ask cloud metadata services. This proxy keeps that on loopback.
        proxy = {
            "http_proxy": f"http://127.0.0.1:{free_port()}",
            "no_proxy": "127.0.0.0/8,127.0.0.2,127.0.0.3,localhost",
        }
        self.proxy = proxy | {name.upper(): value for name, value in proxy.items()}
        self._variables = os.environ | self.proxy
        self._variables |= {
            "TMPDIR": folder,
            "RAY_health_check_period_ms": "500",
            "RAY_health_check_failure_threshold": "3",
        }

    def start(self, folder):
        head = [
            "--head",
            f"--port={self.port}",
            f"--ray-client-server-port={self.client_port}",
            "--include-dashboard=false",
        ]
        self._add(*head, f"--temp-dir={folder}", f"--node-ip-address={HEAD}")
        self._add(f"--address={HEAD}:{self.port}", "--node-ip-address=127.0.0.3", "--dashboard-agent-listen-port=0")

    def _add(self, *options):
        node = subprocess.Popen(
            [*self._start, *options], env=self._variables, cwd="/", stdout=subprocess.PIPE, text=True
        )
        self.nodes.append(node)
        assert any("Ray runtime started" in line for line in node.stdout)

    def family(self, index):
        with contextlib.suppress(psutil.NoSuchProcess):
            return [root := psutil.Process(self.nodes[index].pid), *root.children(recursive=True)]
        return []

    def workers(self, index):
        found = []
        for process in self.family(index):
            with contextlib.suppress(psutil.Error):
                found += [process] * ("evalcore.executors.worker:serve" in process.cmdline())
        return found

    def close(self):
        for index in range(len(self.nodes)):
            faults.kill(self.family(index))


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("EVALCORE_SAVE_SECONDS", "0.5")
    # Not under tmp_path: the paths of Ray's sockets must be short.
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        contextlib.closing(Cluster(folder, tmp_path)) as started,
    ):
        started.start(folder)
        yield started


@pytest.mark.slow
def test_runs_on_two_nodes_equal_local_ones_and_survive_a_node(workspace, cluster, shrunken, tmp_path):
    model = shutil.copytree(shrunken("bert"), tmp_path / "model")
    own = shutil.copy(next(SAMPLE.glob("*eviews*/train.tsv")), tmp_path / "own.tsv")
    training = {"epochs": 25, "keep_weights": True}
    planned = study(data={"own": own}, tasks=["own"], recipes=[model], seeds=[1, 2], training=training)
    evalcore.launch(planned, ray=f"ray://{HEAD}:{cluster.client_port}")

    until(lambda: cluster.workers(1) and not study_state(workspace, "s").with_status("queued"))
    assert b"CUDA_VISIBLE_DEVICES=0\0" in Path(f"/proc/{cluster.workers(1)[0].pid}/environ").read_bytes()
    run_id = until(lambda: next(Path(cluster.workers(1)[0].cmdline()[-2]).glob("logs/" + "?" * 20 + ".log"), None)).stem
    until(lambda: workspace.state_file(run_id).exists() and is_training(workspace))
    assert not processes(workspace, "worker")
    faults.kill(cluster.family(1))

    assert finished(workspace).counts == {"done": 2}
    log = files.log_tail(workspace, run_id)
    assert ("The node went away" in log, "Resuming after step" in log) == (True, True), log
    members = studies.members(workspace, "s")

    extend_study(workspace, "s", lambda stored: stored.changed(training={"epochs": 1000}))  # it remembers its cluster
    until(lambda: is_training(workspace))
    held = cluster.workers(0)
    studies.cancel(workspace, "s")
    until(lambda: not any(worker.is_running() for worker in held))

    studies.retry(workspace, "s")
    until(lambda: is_training(workspace))
    cluster.close()
    state = finished(workspace)
    assert all("Cannot reach the Ray cluster" in run.error for run in state.runs), state.runs

    for member in members:
        assert_same_as_a_direct_run(workspace, member.run, tmp_path / member.run, has_weights=True)
        assert files.describe_damage(files.run_folder_of(workspace, member.run, member.result), member.result) == ""
        assert member.result.provenance.model == str(model)


@pytest.mark.slow
@pytest.mark.parametrize("address", [HEAD + ":{}", "auto"])
def test_on_one_of_its_nodes_a_cluster_is_reached_directly(workspace, cluster, tmp_path, monkeypatch, address):
    for name, value in (cluster.proxy | {"RAY_ADDRESS": f"{HEAD}:{cluster.port}"}).items():
        monkeypatch.setenv(name, value)
    file = shutil.copy(ROOT / "examples" / "rdrop.py", tmp_path)
    own = {"methods": {"rdrop": f"{file}:RDrop"}, "metrics": {"recall": "sklearn.metrics:recall_score"}}
    evalcore.run(study(training=SHORT | {"rdrop": {}}, **own), ray=address.format(cluster.port))
    assert not processes(workspace, "worker")
    assert_same_as_a_direct_run(workspace, studies.members(workspace, "s")[0].run, tmp_path / "direct")


@pytest.mark.slow
def test_a_run_outlasts_a_nodes_full_gpu_and_takes_the_launchs_path(workspace, request, tmp_path_factory, monkeypatch):
    gpus.write(described := tmp_path_factory.mktemp("gpus") / "gpus.json", {"others": 2**40})
    with monkeypatch.context() as on_the_nodes:
        for name, value in gpus.environment(described).items():
            on_the_nodes.setenv(name, value)
        cluster = request.getfixturevalue("cluster")
    monkeypatch.setenv("EVALCORE_PATH", "stock")
    monkeypatch.setenv("EVALCORE_RETRY_SECONDS", "1")
    evalcore.launch(study(), ray=f"ray://{HEAD}:{cluster.client_port}")
    run_id = study_state(workspace, "s").runs[0].run
    until(lambda: files.log_tail(workspace, run_id).count("Other programs hold") >= 2)
    gpus.write(described, {})
    assert finished(workspace).counts == {"done": 1}
    provenance = studies.members(workspace, "s")[0].result.provenance
    assert (provenance.device, provenance.path) == ("sim", "stock")


@pytest.mark.slow
def test_a_pre_training_is_stopped_on_one_node_and_ends_as_a_local_one_on_another(workspace, cluster, tmp_path):
    spec, place = small_pretraining(tmp_path, steps=1500, checkpoints=6), Place(f"ray://{HEAD}:{cluster.client_port}")
    launching.launch(workspace, launching.make_plan(workspace, spec.settings, place))
    until(lambda: launching.current_state(workspace, "small").fraction > 0.2)
    assert not processes(workspace, "worker")
    pretrainings.cancel(workspace, pretrainings.find(workspace, "small"))
    until(lambda: not cluster.workers(0) and not cluster.workers(1))  # with their workspaces
    pretrainings.resume(workspace, pretrainings.find(workspace, "small"))
    *_, stored = launching.follow(workspace, "small")
    assert (stored.status, "Resuming after step" in files.log_tail(workspace, stored.run)) == ("done", True)
    pretrain(spec, tmp_path / "local")
    for weights in (f"step-{step}/model.safetensors" for step in range(0, 1501, 250)):
        assert (stored.folder / weights).read_bytes() == (tmp_path / "local" / weights).read_bytes()


@pytest.mark.slow
def test_under_uv_run_the_workspace_is_not_uploaded(workspace, cluster, tmp_path):
    uv = shutil.which("uv", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    if not uv:
        pytest.skip("This needs uv.")
    (tmp_path / "s.yaml").write_text(dump_study(study()))
    launch = ["-m", "evalcore", "run", "s.yaml", "--ray", f"ray://{HEAD}:{cluster.client_port}"]
    subprocess.run([uv, "run", "--no-project", "--offline", "-p", sys.executable, *launch], cwd=tmp_path, check=True)
    assert study_state(workspace, "s").counts == {"done": 1}


@pytest.mark.parametrize(("address", "message"), [("local", "not a Ray address"), ("127.0.0.1:{}", "Cannot reach")])
def test_a_wrong_address_is_refused_before_anything_is_queued(workspace, address, message):
    with pytest.raises(EvalcoreError, match=message):
        evalcore.launch(study(), ray=address.format(free_port()))
    assert studies.names(workspace) == []


@pytest.mark.slow
def test_sets_folds_and_a_teacher_reach_a_node_that_sees_no_file(workspace, cluster, tmp_path):
    own = shutil.copy(next(SAMPLE.glob("*eviews*/dev.tsv")), tmp_path / "own.tsv")
    file = shutil.copy(ROOT / "examples" / "distillation.py", tmp_path)
    recipes = [
        {"name": "teacher", "model": TINY, "keep_weights": True},
        {"name": "student", "model": TINY, "distil": {"teacher": "run:teacher"}},
    ]
    taught = study(methods={"distil": f"{file}:Distillation"}, recipes=recipes)
    folded = study(name="folds", data={"own": {"train": own, "folds": 2}}, tasks=["own"], training={"epochs": 1})
    with_set = taught.changed(evaluate_on={"sample_reviews": {"mine": own}})
    local = Workspace.at(tmp_path / "local")
    for planned in (taught, folded, with_set):
        evalcore.run(planned, ray=f"ray://{HEAD}:{cluster.client_port}")
    for planned in (folded, with_set):
        inline.run(local, study=planned)
        pd.testing.assert_frame_equal(evalcore.table(planned.name), evalcore.table(planned.name, workspace=local.root))
    assert not processes(workspace, "worker")
