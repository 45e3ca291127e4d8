import pytest
from playwright.sync_api import expect

import evalcore
from evalcore.store import pretrainings
from tests.browser import driver as d
from tests.support import sample_corpus

pytestmark = pytest.mark.browser


def test_pre_train_a_decoder_fine_tune_it_and_find_it_in_compare(browser, url, workspace, tmp_path):
    page = d.open_page(browser, f"{url}/pretrain")
    for label, text in {"Name": "mine", "Steps": "300", "Context": "32", "Width": "32", "Vocabulary": "500"}.items():
        d.fill(page, label, text)
    page.locator("input[type=file]").set_input_files(sample_corpus(tmp_path))
    expect(d.lead(page)).to_contain_text("300 steps of 512 tokens")
    d.press(page, "Start pre-training")
    expect(d.lead(page)).to_contain_text("tokens per second. About")
    expect(d.lead(page)).to_contain_text("mine is done")
    d.settle(page)
    perplexity = d.traces(page, "pretraining")[1]["y"]
    assert perplexity[0] / 20 > perplexity[-1] == pretrainings.find(workspace, "mine").result["perplexity"]["300"]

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
    assert "¶" in d.table(page)["step 300"][0]
    expect(page.locator(".ec-notes").first).to_contain_text("(zero-shot)")
