import re

import pytest
from playwright.sync_api import expect

import evalcore
from evalcore.pretraining import launching
from evalcore.store import files, housekeeping, pretrainings, queue, studies
from tests.browser import driver as d
from tests.support import processes, sample_corpus, small_pretraining, until

pytestmark = pytest.mark.browser


def test_pre_train_a_decoder_fine_tune_it_and_find_it_in_compare(browser, url, workspace, tmp_path):
    page = d.open_page(browser, f"{url}/pretrain")
    for label, text in {"Name": "mine", "Steps": "300", "Context": "32", "Width": "32", "Vocabulary": "500"}.items():
        d.fill(page, label, text)
    page.locator("input[type=file]").set_input_files(sample_corpus(tmp_path))
    expect(d.lead(page)).to_contain_text("300 steps of 512 tokens")
    d.press(page, "Start pre-training")
    expect(d.lead(page)).to_contain_text("mine is done")
    d.settle(page)
    perplexity = d.traces(page, "pretraining")[1]["y"]
    assert perplexity[0] / 20 > perplexity[-1] == pretrainings.find(workspace, "mine").result.perplexity[300]

    d.pick(page, "Tasks", "Sample reviews")
    d.press(page, "Evaluate every checkpoint")
    expect(page.locator(".st-key-series .point")).to_have_count(5)
    line = d.traces(page, "series")[1]
    assert line["x"] == [0, 75, 150, 225, 300]
    assert line["y"] == pytest.approx(evalcore.table("mine, zero-shot by step")["Sample reviews"].tolist())

    d.press(page, "Fine-tune it")
    expect(page.locator("h1")).to_have_text("Launch")
    d.pick(page, "Tasks", "Sample reviews")
    d.fill(page, "Seeds", "1")
    d.fill(page, "Learning rate", "5e-3")
    d.fill(page, "Epochs", "6")
    d.launch(page, 1)
    expect(d.lead(page)).to_have_text("The run is done.")
    d.go(page, "Compare")
    assert float(d.table(page)["mine"][0]) > 70
    d.pick(page, "Compare with", "mine, zero-shot by step")
    assert "zero-shot" in d.hovers(page)["step 300"][0]
    expect(d.footnotes(page)).to_contain_text("(zero-shot)")


@pytest.mark.slow
def test_stop_saves_and_another_pre_training_cannot_take_its_name(browser, url, workspace, tmp_path):
    spec = small_pretraining(tmp_path, name="long", steps=1_000_000)
    launching.launch(workspace, launching.make_plan(workspace, spec.settings))
    page = d.open_page(browser, f"{url}/pretrain")
    until(lambda: any(point["step"] == 100 for point in pretrainings.find(workspace, "long").curve))
    expect(d.lead(page)).to_contain_text("tokens per second. About")
    d.double_click(page, "Stop")  # the second click must not meet Resume
    until(lambda: not processes(workspace, "worker"))
    expect(d.lead(page)).to_contain_text(re.compile(r"long was stopped .*step \d"))

    d.press(page, "New")
    page.locator("input[type=file]").set_input_files(tmp_path / "corpus.txt")
    d.fill(page, "Name", "long")
    expect(page.locator(".ec-error")).to_contain_text("'long' is a pre-training with other text or settings")
    d.press(page, "Stored")
    d.press(page, "Resume")
    resumed = until(lambda: re.search(r"Resuming after step (\d+)", files.log_tail(workspace, spec.id)))
    assert int(resumed[1]) >= 100  # no state was due, and no checkpoint


@pytest.mark.slow
def test_series_stand_side_by_side_with_a_line_for_each_point_whatever_their_names(browser, url, workspace, tmp_path):
    evalcore.pretrain(small_pretraining(tmp_path, checkpoints=1, vocabulary=300).settings)
    page = d.open_page(browser, f"{url}/pretrain", height=2000)
    d.pick(page, "Evaluation", "Fine-tuned")
    d.pick(page, "Tasks", "Sample reviews")
    d.fill(page, "Epochs", "1")
    d.fill(page, "Limit on training rows", "32")
    for rates, runs in {"1e-3, 1e-2": 12, "3e-3": 6}.items():
        d.fill(page, "Learning rate", rates)
        expect(d.main(page)).to_contain_text(f"{runs} runs. About")
        d.double_click(page, "Evaluate every checkpoint")
    assert studies.names(workspace) == ["small, fine-tuned by step 2", "small, fine-tuned by step"]
    until(lambda: not queue.count_runs(workspace, "queued", "running"))
    housekeeping.rename_study(workspace, "small, fine-tuned by step", "sweep")
    d.reload(page)
    lines = {trace["name"]: trace["y"] for trace in d.traces(page, "series") if "fill" not in trace}
    expect(d.lead(page)).to_contain_text("From step 0 to step 20, Sample reviews")
    assert lines.pop("chance") == pytest.approx([50, 50], abs=5)
    assert list(lines) == ["sweep (learning_rate=0.001)", "sweep (learning_rate=0.01)", "small, fine-tuned by step 2"]
    table = evalcore.table("sweep")["Sample reviews"]
    assert lines["sweep (learning_rate=0.01)"] == pytest.approx(table[table.index.str.endswith("=0.01)")].tolist())


@pytest.mark.slow
def test_a_divergence_is_named_and_fine_tune_it_keeps_the_form(browser, url, workspace, tmp_path):
    evalcore.pretrain(small_pretraining(tmp_path, name="hot*", learning_rate=1, checkpoints=1).settings)
    page = d.open_form(browser, url)
    d.fill(page, "Study name", "kept")
    d.fill(page, "Max length", "32")
    d.go(page, "Pre-train")
    expect(page.locator(".ec-warning")).to_contain_text("hot* has diverged")
    d.press(page, "Fine-tune it")
    expect(d.widget(page, "Study name")).to_have_value("kept")
    expect(d.lead(page)).to_contain_text("27 runs")
