"""The main job where its users run it: from the browser, through a real Slurm of two nodes, on simulated GPUs."""

import pytest
from playwright.sync_api import expect

import evalcore
from evalcore.store import pretrainings, studies
from tests.browser import driver as d
from tests.slurm_cluster import jobs, slurm  # noqa: F401
from tests.support import TINY, processes, sample_corpus, until

pytestmark = pytest.mark.browser


def fill_lines(page, label, text):
    page.get_by_role("textbox", name=label).fill(text)
    page.locator("h1").click()
    d.settle(page)


@pytest.fixture
def url(workspace, slurm):  # noqa: F811
    """A server of its own, which has the cluster's variables."""
    with d.server() as (address, _):
        yield address


@pytest.mark.slow
def test_the_page_sends_runs_to_a_gpu_of_slurm(browser, workspace, slurm, url):  # noqa: F811
    page = d.open_empty_form(browser, url)
    d.pick(page, "Tasks", "Sample reviews")
    d.pick(page, "Model", TINY)
    for label, text in {"Seeds": "1", "Epochs": "1"}.items():
        d.fill(page, label, text)
    d.press(page, "Slurm")
    d.fill(page, "CPUs a job", "1")
    page.get_by_text("QOS, constraint").click()
    fill_lines(page, "Set-up lines", slurm)
    expect(d.lead(page)).to_contain_text("on Slurm")
    d.launch(page, 1)
    expect(d.lead(page)).to_have_text("The run is done.", timeout=300_000)
    (run,) = studies.members(workspace, "my-study")
    assert ("Slurm job" in run.device, run.result.provenance.hardware) == (True, "NVIDIA A100-SXM4-40GB")
    until(lambda: not jobs())


@pytest.mark.slow
def test_a_glue_study_and_a_pre_training_run_on_the_gpus_of_two_nodes(
    browser,
    workspace,
    slurm,  # noqa: F811
    data_dir,
    tmp_path,
    monkeypatch,
):
    monkeypatch.setenv("EVALCORE_PATH", "graphed")
    monkeypatch.setenv("SBATCH_ACCOUNT", "lab")
    with d.server() as (url, _):
        page = d.open_empty_form(browser, url)
        d.fill(page, "Data folder", str(data_dir))
        for task in ("RTE", "MRPC", "STS-B"):
            d.pick(page, "Tasks", task)
        for label, text in {"Seeds": "1", "Epochs": "1", "Learning rate": "3e-4"}.items():
            d.fill(page, label, text)
        d.pick(page, "Model", TINY)
        d.press(page, "Slurm")
        for label, text in {"Partition": "gpu", "CPUs a job": "1", "GPU type": "h100"}.items():
            d.fill(page, label, text)
        expect(page.locator(".ec-error")).to_contain_text("Requested node configuration is not available")
        d.fill(page, "GPU type", "")
        page.get_by_text("QOS, constraint").click()
        fill_lines(page, "Set-up lines", slurm)
        fill_lines(page, "Other sbatch options", "--array=1-9")
        expect(page.locator(".ec-error")).to_contain_text("Other sbatch options: evalcore sets --array")
        fill_lines(page, "Other sbatch options", "#SBATCH --comment='a study'\n--nice=1")
        d.fill(page, "Minutes a job", "60")
        expect(d.lead(page)).to_contain_text("on Slurm")
        d.reload(page)
        d.launch(page, 3)
        until(lambda: set(jobs("%N")) - {""})
        d.press(page, "Add 2 seeds")  # which go into a second job
        until(lambda: len(set(jobs("%N")) - {""}) == 2)
        assert set(jobs("%a|%k|%b|%l")) == {"lab|a study|gres:gpu:1|1:00:00"}
        expect(d.lead(page)).to_have_text("All 9 runs are done.", timeout=900_000)
        d.go(page, "Compare")
        assert len(next(iter(d.table(page).values()))) == 4

        d.go(page, "Pre-train")
        for label, text in {"Steps": "4", "Context": "32", "Width": "32", "Vocabulary": "1,000"}.items():
            d.fill(page, label, text)
        fill_lines(page, "Corpus, one on each line", str(sample_corpus(tmp_path)))
        expect(d.lead(page)).to_contain_text("on Slurm")
        d.press(page, "Start pre-training")
        expect(d.lead(page)).to_contain_text("my-decoder is done")

    used = [run.result.provenance for run in studies.members(workspace, "my-study")]
    assert {(one.hardware, one.precision, one.path) for one in used} == {
        ("NVIDIA A100-SXM4-40GB", "bf16", "packed+graphed"),
        ("Tesla T4", "fp16", "packed+graphed"),
    }
    assert evalcore.scores("my-study").query("metric == 'spearman'")["value"].min() > 50
    pretraining = pretrainings.find(workspace, "my-decoder")
    assert ("Slurm job" in pretraining.device, pretraining.result.provenance.device) == (True, "sim")
    until(lambda: not jobs() and not processes(workspace, "worker"))
