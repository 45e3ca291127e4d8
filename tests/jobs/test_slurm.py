"""Against a real Slurm of one node, which the test starts: Debian's slurm-wlm and munge."""

import getpass
import os
import platform
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

import evalcore
from evalcore.errors import EvalcoreError
from evalcore.jobs.watch import follow, look
from evalcore.spec.slurm import Slurm
from evalcore.store import files, studies
from tests.store.test_housekeeping import cli
from tests.support import TINY, free_port, processes, read, until

OPTIONS = {"partition": "low", "account": "lab", "gpus": 0, "cpus": 1}
TRAINING = {"epochs": 1, "batch_size": 4, "max_train_rows": 400, "max_eval_rows": 40, "learning_rate": 3e-4}


def slurm_says(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def jobs(fields="%T"):
    return slurm_says("squeue", "--noheader", f"--format={fields}").splitlines()


@pytest.fixture
def slurm(monkeypatch):
    if not all(map(shutil.which, ("slurmctld", "slurmd", "munged"))) or os.geteuid():
        pytest.skip("This needs slurm-wlm and munge, and root to start them.")
    with ExitStack() as stack:
        folder, node = Path(stack.enter_context(tempfile.TemporaryDirectory())), platform.node().partition(".")[0]
        folder.chmod(0o755)
        (folder / "key").write_bytes(os.urandom(128))
        (folder / "key").chmod(0o600)
        (folder / "slurm.conf").write_text(f"""
            ClusterName=test
            SlurmctldHost={node}(127.0.0.1)
            SlurmctldPort={free_port()}
            SlurmdPort={free_port()}
            CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
            SlurmUser={getpass.getuser()}
            AuthInfo=socket={folder}/munge,cred_expire=10
            StateSaveLocation={folder}/state
            SlurmdSpoolDir={folder}/spool
            SlurmctldPidFile={folder}/ctld.pid
            SlurmdPidFile={folder}/d.pid
            ProctrackType=proctrack/linuxproc
            TaskPlugin=task/none
            MpiDefault=none
            SelectType=select/cons_tres
            SelectTypeParameters=CR_CPU
            SlurmdParameters=config_overrides
            SchedulerParameters=sched_interval=2,batch_sched_delay=0
            PreemptType=preempt/partition_prio
            PreemptMode=REQUEUE
            KillWait=10
            ReturnToService=2
            NodeName={node} NodeAddr=127.0.0.1 CPUs=1
            PartitionName=low Nodes=ALL Default=YES PriorityTier=1
            PartitionName=high Nodes=ALL PriorityTier=2
            """)
        monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        munge = [f"--{name}={folder}/{file}" for name, file in [("socket", "munge"), ("key-file", "key")]]
        munge += [f"--{name}-file={folder}/munge.{name}" for name in ("pid", "log", "seed")]
        for command in (["munged", "--foreground", "--force", *munge], ["slurmctld", "-D"], ["slurmd", "-D"]):
            process = subprocess.Popen(command, cwd=folder)
            stack.callback(process.wait)
            stack.callback(process.terminate)
            until((folder / "munge").exists)
        until(lambda: slurm_says("sinfo", "--noheader", "--format=%T") == "idle", 60)
        yield
        slurm_says("scancel", "--me")
        until(lambda: not jobs())


def slow_study(tmp_path, **fields):
    """Its runs take two seconds a step for as long as the file `slow` is there."""
    (tmp_path / "slow").touch()
    (tmp_path / "pause.py").write_text(
        "import os, time\nimport evalcore\n\nclass Pause(evalcore.Method):\n    def after_step(self, step):\n"
        f"        time.sleep(2 * os.path.exists({str(tmp_path / 'slow')!r}))\n"
    )
    about = {"tasks": ["sample_reviews"], "training": TRAINING, "methods": {"pause": f"{tmp_path}/pause.py:Pause"}}
    return evalcore.Study(**about | {"name": "s", "recipes": [{"model": TINY, "pause": {}}]} | fields)


def training(workspace):
    return [run for run in look(workspace, "s").runs if run["phase"] == "training"]


@pytest.mark.slow
def test_a_job_is_pre_empted_meets_its_time_limit_and_outlives_its_scheduler(workspace, slurm, tmp_path):
    study = slow_study(tmp_path, seeds=[1, 2])
    evalcore.launch(study, slurm=OPTIONS | {"time": 2})
    (run,) = until(lambda: training(workspace))
    assert jobs("%P %a %l") == ["low lab 2:00"]  # one for both runs
    (job,) = jobs("%i")
    assert run["device"].endswith(f"Slurm job {job}")
    in_the_job = [
        process for process in psutil.process_iter(["environ"]) if "SLURM_JOB_ID" in (process.info["environ"] or {})
    ]
    assert in_the_job
    assert not [file for process in in_the_job for file in process.open_files() if "evalcore.db" in file.path]

    def resumes():
        return files.log_tail(workspace, run["run"]).count("Resuming after step")

    slurm_says("sbatch", "--partition=high", "--output=/dev/null", "--wrap=sleep 15")
    until(lambda: any(f"Slurm job {job}" == place and "(" in why for place, why in look(workspace, "s").waits))
    assert f"Slurm job {job}" in cli("status", "s")
    until(lambda: resumes() == 1)
    for scheduler in processes(workspace, "scheduler"):
        scheduler.kill()
    until(lambda: resumes() == 2)  # the time limit
    (tmp_path / "slow").unlink()
    *_, state = follow(workspace, "s")
    assert [(run["status"], f"job {job}" in run["device"]) for run in state.runs] == [("done", True)] * 2
    until(lambda: not jobs() and not list(workspace.slurm.glob("*/runs.json")))

    evalcore.run(study.changed(seeds=[1]), workspace=tmp_path / "local")
    here = read(tmp_path / "local/runs" / run["run"])
    assert read(workspace.run_folder(run["run"], False))["logits"].map(tuple).equals(here["logits"].map(tuple))


@pytest.mark.slow
def test_what_slurm_refuses_is_refused_and_a_cancel_reaches_it_from_either_side(workspace, slurm, tmp_path):
    study = slow_study(tmp_path, seeds=[1])
    for wrong, message in [({"partition": "nope"}, "invalid partition"), ({"gpus": 1}, "Invalid generic resource")]:
        with pytest.raises(EvalcoreError, match=f"Slurm refuses it: .*{message}"):
            evalcore.launch(study, slurm=OPTIONS | wrong)
    evalcore.launch(study, slurm=OPTIONS)
    until(lambda: training(workspace))
    slurm_says("scancel", "--me")
    *_, state = follow(workspace, "s")
    assert "was cancelled from outside evalcore" in state.runs[0]["error"]

    studies.retry(workspace, "s")
    until(lambda: training(workspace))
    for scheduler in processes(workspace, "scheduler"):
        scheduler.kill()
    cli("cancel", "s")
    until(lambda: not jobs() and not processes(workspace, "worker"))
    assert look(workspace, "s").counts == {"cancelled": 1}


def test_options_are_read_as_sbatch_reads_them_and_stay_text():
    assert [Slurm(time=time).time for time in ("90", "4:00:00", "1-00:00:30")] == [90, 240, 1441]
    assert Slurm.of_cluster(Slurm(partition="a,b").cluster).partition == "a,b"
    for wrong in ({"time": "4:30"}, {"partition": "a\n#SBATCH --nodes=9"}, {"partiton": "a"}):
        with pytest.raises(EvalcoreError, match=r"time: should be minutes|partition: String|Did you mean 'partition'"):
            Slurm(**wrong)
