"""Against a real Slurm, which each test starts."""

import time

import psutil
import pytest

import evalcore
from evalcore.config.cluster import Cluster, Slurm
from evalcore.errors import EvalcoreError
from evalcore.executors.slurm import commands, executor
from evalcore.executors.slurm.batch import BadNode
from evalcore.pretraining import launching
from evalcore.scheduler.progress import follow_study, study_state
from evalcore.store import files, pretrainings, studies
from tests.slurm_cluster import describe_gpus, jobs, slurm, slurm_says  # noqa: F401
from tests.store.test_housekeeping import cli
from tests.support import TINY, made_up_job, processes, read, small_pretraining, until

OPTIONS = {"partition": "low", "account": "lab", "gpus": 0, "cpus": 1}
TRAINING = {"epochs": 1, "batch_size": 4, "max_train_rows": 400, "max_eval_rows": 40, "learning_rate": 3e-4}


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
    return [run for run in study_state(workspace, "s").runs if run.phase == "training"]


@pytest.mark.slow
def test_a_job_is_pre_empted_meets_its_time_limit_and_outlives_its_scheduler(workspace, slurm, tmp_path):
    study = slow_study(tmp_path, seeds=[1, 2])
    evalcore.launch(study, slurm=OPTIONS | {"time": 2})
    (run,) = until(lambda: training(workspace))
    assert jobs("%P %a %l") == ["low lab 2:00"]  # one for both runs
    (job,) = jobs("%i")
    assert run.device.endswith(f"Slurm job {job}")
    in_the_job = [
        process for process in psutil.process_iter(["environ"]) if "SLURM_JOB_ID" in (process.info["environ"] or {})
    ]
    assert in_the_job
    assert not [file for process in in_the_job for file in process.open_files() if "evalcore.db" in file.path]

    def resumes():
        return files.log_tail(workspace, run.run).count("Resuming after step")

    slurm_says("sbatch", "--partition=high", "--output=/dev/null", "--wrap=sleep 15")
    until(lambda: any(f"Slurm job {job}" == place and "(" in why for place, why in study_state(workspace, "s").waits))
    assert f"Slurm job {job}" in cli("status", "s")
    until(lambda: resumes() == 1)
    for scheduler in processes(workspace, "scheduler"):
        scheduler.kill()
    until(lambda: resumes() == 2)  # the time limit
    (tmp_path / "slow").unlink()
    *_, state = follow_study(workspace, "s")
    assert [(run.status, f"job {job}" in run.device) for run in state.runs] == [("done", True)] * 2
    until(lambda: not jobs() and not list(workspace.slurm.glob("*/runs.json")))

    evalcore.run(study.changed(seeds=[1]), workspace=tmp_path / "local")
    here = read(tmp_path / "local/runs" / run.run)
    assert read(workspace.run_folder(run.run, False))["logits"].map(tuple).equals(here["logits"].map(tuple))


@pytest.mark.slow
def test_what_slurm_refuses_is_refused_and_a_cancel_reaches_it_from_either_side(workspace, slurm, tmp_path):
    study = slow_study(tmp_path, seeds=[1])
    for wrong, message in [
        ({"partition": "nope"}, "invalid partition"),
        ({"gpus": 1, "gpu_type": "t4"}, "node configuration is not available"),
        ({"constraint": "h100"}, "Invalid feature"),
        ({"reservation": "none"}, "reservation is invalid"),
        ({"sbatch": ["--no-such-option"]}, "unrecognized option"),
    ]:
        with pytest.raises(EvalcoreError, match=f"Slurm refuses it: .*{message}"):
            evalcore.launch(study, slurm=OPTIONS | wrong)
    with pytest.raises(EvalcoreError, match=r"will never start job .* \(Partition(TimeLimit|Config)\)"):
        evalcore.run(study, slurm=OPTIONS | {"partition": "gpu", "time": 301})
    until(lambda: not jobs())
    evalcore.launch(study, slurm=OPTIONS)
    until(lambda: training(workspace))
    slurm_says("scancel", "--me")
    *_, state = follow_study(workspace, "s")
    assert "was cancelled from outside evalcore" in state.runs[0].error

    studies.retry(workspace, "s")
    until(lambda: training(workspace))
    for scheduler in processes(workspace, "scheduler"):
        scheduler.kill()
    cli("cancel", "s")
    until(lambda: not jobs() and not processes(workspace, "worker"))
    assert study_state(workspace, "s").counts == {"cancelled": 1}


@pytest.mark.slow
def test_a_held_job_is_waited_for_and_its_run_resumes_on_another_kind_of_gpu(workspace, slurm, tmp_path, monkeypatch):
    for name, value in {"SQUEUE_PARTITION": "high", "SQUEUE_NAMES": "other", "SCANCEL_PARTITION": "high"}.items():
        monkeypatch.setenv(name, value)
    options = {"partition": "gpu", "cpus": 1, "setup": [slurm], "constraint": "a100|t4"}
    slurm_says("scontrol", "update", "nodename=b", "state=drain", "reason=test")
    evalcore.launch(slow_study(tmp_path, seeds=[1]), slurm=options)
    until(lambda: training(workspace))
    (job,) = jobs("%i")
    slurm_says("scontrol", "requeuehold", "state=SpecialExit", job)
    until(lambda: any("SPECIAL_EXIT" in why for _, why in study_state(workspace, "s").waits))
    (tmp_path / "slow").unlink()
    slurm_says("scontrol", "update", "nodename=a", "state=drain", "reason=test")
    slurm_says("scontrol", "update", "nodename=b", "state=resume")
    slurm_says("scontrol", "release", job)
    list(follow_study(workspace, "s"))
    (run,) = studies.members(workspace, "s")
    assert (run.status, run.device.endswith(f"Slurm job {job}")) == ("done", True)
    provenance = run.result.provenance
    (earlier,) = provenance.earlier_devices
    assert (earlier.precision, provenance.precision, earlier.until_step > 0) == ("bf16", "fp16", True)
    assert "another kind of device (A100 in bf16, then T4 in fp16)" in cli("table", "s")


def test_a_job_has_the_launchs_variables_and_a_lasting_refusal_stops_the_study(workspace, slurm, tmp_path, monkeypatch):
    study, options = slow_study(tmp_path, seeds=[1]), {"gpus": 0, "cpus": 1}
    evalcore.launch(study, slurm=options)  # its scheduler lacks the variables
    until(jobs)
    for name, value in {"ACCOUNT": "mine", "PARTITION": "nope", "TIMELIMIT": "33", "GRES": "gpu:9"}.items():
        monkeypatch.setenv(f"SBATCH_{name}", value)
    with pytest.raises(EvalcoreError, match="invalid partition"):
        evalcore.launch(study.changed(name="second", seeds=[2]), slurm=options)
    evalcore.launch(study.changed(name="second", seeds=[2]), slurm=options | {"partition": "gpu"})
    until(lambda: len(jobs()) == 2)
    assert "mine gpu 33:00 (null)" in jobs("%a %P %l %w")
    cli("cancel", "--all")
    until(lambda: not jobs())
    slurm_says("scontrol", "delete", "partitionname=gpu")
    studies.retry(workspace, "second")
    *_, state = follow_study(workspace, "second")
    assert state.counts == {"failed": 1}
    assert "invalid partition specified: gpu" in state.runs[0].error


@pytest.mark.slow
def test_a_pre_training_job_names_a_failed_set_up_line_and_is_stopped_and_resumed(workspace, slurm, tmp_path):
    settings = small_pretraining(tmp_path, steps=2000).settings
    with pytest.raises(EvalcoreError, match="This line of the job failed: module load nothing"):
        evalcore.pretrain(settings, slurm=OPTIONS | {"setup": "true\nmodule load nothing"})
    launching.launch(workspace, launching.make_plan(workspace, settings, Cluster.of("", OPTIONS)))
    until(lambda: launching.current_state(workspace, "small").fraction > 0.02)
    cli("cancel", "small")
    until(lambda: not jobs())
    stored = pretrainings.find(workspace, "small")
    assert stored.status == "cancelled"
    pretrainings.resume(workspace, stored)
    *_, stored = launching.follow(workspace, "small")
    assert (stored.status, "Slurm job" in stored.device) == ("done", True)
    assert "Resuming after step" in files.log_tail(workspace, stored.run)


BROKEN = {"error": "CUDA error: uncorrectable ECC error encountered"}


def quick_study(seeds):
    settings = TRAINING | {"max_train_rows": 8}
    return evalcore.Study(name="s", tasks=["sample_reviews"], recipes=[TINY], training=settings, seeds=seeds)


@pytest.mark.slow
def test_a_node_with_a_bad_gpu_is_excluded_and_drained_nodes_are_waited_for(workspace, slurm):
    describe_gpus("a", BROKEN, BROKEN)
    slurm_says("scontrol", "update", "nodename=b", "state=drain", "reason=test")
    evalcore.launch(quick_study([1, 2]), slurm={"partition": "gpu", "cpus": 1, "setup": [slurm]})
    until(lambda: jobs("%x") == ["a"])
    until(lambda: any("(" in why for _, why in study_state(workspace, "s").waits))
    slurm_says("scontrol", "update", "nodename=b", "state=resume")
    *_, state = follow_study(workspace, "s")
    assert state.counts == {"done": 2}
    assert {run.result.provenance.hardware for run in studies.members(workspace, "s")} == {"Tesla T4"}
    assert slurm_says("squeue", "--noheader", "--states=all", "--sort=i", "--format=%N").split() == ["a", "b"]


@pytest.mark.slow
def test_a_study_stops_when_every_node_has_a_bad_gpu_and_a_retry_tries_them_again(workspace, slurm):
    describe_gpus("a", BROKEN, BROKEN)
    describe_gpus("b", *[{"others": 16 * 2**30}] * 2)
    evalcore.launch(quick_study([1, 2]), slurm={"partition": "gpu", "cpus": 1, "setup": [slurm]})
    *_, state = follow_study(workspace, "s")
    assert state.counts == {"failed": 2}
    assert "The node a is excluded: It does not work." in state.runs[0].error
    assert "The node b is excluded: Other programs hold" in state.runs[0].error
    assert len(slurm_says("squeue", "--noheader", "--states=completed").splitlines()) == 2

    until(lambda: not list(workspace.slurm.glob("*/runs.json")))
    time.sleep(3)  # The executor forgets its bad nodes at its next poll.
    describe_gpus("a", {}, {})
    studies.retry(workspace, "s")
    *_, state = follow_study(workspace, "s")
    assert state.counts == {"done": 2}


def test_a_large_cluster_of_bad_gpus_gets_three_tries_and_the_users_exclusions_stay(workspace, monkeypatch):
    excluded, ended = [], {}

    def submit(workspace, batch, options):
        excluded.append(options.sbatch[-1])
        batch.report({})
        batch.report_bad_node(BadNode(name=f"n{len(excluded)}", cause="It does not work."))
        ended[batch.name] = commands.SlurmJob("1", "COMPLETED", "None")
        return "1"

    monkeypatch.setattr(commands, "submit", submit)
    monkeypatch.setattr(commands, "list_jobs", lambda options: ended)
    monkeypatch.setattr(executor, "_POLL_SECONDS", 0)
    cluster = executor.SlurmExecutor(workspace, Slurm(sbatch=["--exclude=old[1-2]"]).cluster, [])
    reasons = []
    for run in "xxxxy":
        cluster.start(made_up_job(run))
        reasons += [event.reason for event in cluster.events()]
    assert reasons == ["gpu fault"] * 3 + ["cannot run"] * 2
    assert excluded == ["--exclude=old[1-2]", "--exclude=old[1-2],n1", "--exclude=old[1-2],n1,n2"]


def test_a_job_that_waits_for_drained_nodes_may_still_start():
    assert not commands.SlurmJob("1", "PENDING", "PartitionNodeLimit").can_never_start
    assert commands.SlurmJob("1", "PENDING", "PartitionTimeLimit").can_never_start


@pytest.mark.parametrize("state", ["RESV_DEL_HOLD", "SPECIAL_EXIT", "EXPEDITING", "STAGE_OUT", "OF_A_LATER_SLURM"])
def test_a_job_in_a_state_that_is_not_final_has_not_ended(state):
    assert not commands.SlurmJob("1", state, "None").has_ended


@pytest.mark.parametrize(
    ("words", "own_jobs", "passes"),
    [
        ("QOSMaxSubmitJobPerUserLimit Job violates accounting/QOS policy (job submit limit, ...)", 1, True),
        ("AssocMaxSubmitJobLimit Job violates accounting/QOS policy (job submit limit, ...)", 0, False),
        ("QOSMaxWallDurationPerJobLimit Job violates accounting/QOS policy (job submit limit, ...)", 1, False),
        ("Unable to contact slurm controller (connect failure)", 0, True),
        ("Invalid account or account/partition combination specified", 1, False),
        ("A site's own rule", 1, False),
    ],
)
def test_only_a_temporary_refusal_is_retried(monkeypatch, words, own_jobs, passes):
    monkeypatch.setattr(commands, "list_jobs", lambda _: dict.fromkeys(range(own_jobs)))
    assert commands.may_pass_later(Slurm(), EvalcoreError(words)) == passes


def test_options_are_read_as_sbatch_reads_them_and_stay_text():
    assert [Slurm(time=time).time for time in ("90", "4:00:00", "1-00:00:30")] == [90, 240, 1441]
    assert Slurm.of_cluster(Slurm(partition="a,b").cluster).partition == "a,b"
    for wrong in ({"time": "4:30"}, {"partition": "a\n#SBATCH --nodes=9"}, {"partiton": "a"}):
        with pytest.raises(EvalcoreError, match=r"time: should be minutes|partition: String|Did you mean 'partition'"):
            Slurm(**wrong)
