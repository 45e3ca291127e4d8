import csv
import io
import re
import shutil
from urllib.parse import parse_qs, urlsplit

import numpy as np
import psutil
import pytest
from playwright.sync_api import expect

import evalcore
from evalcore.scheduler.progress import study_state
from evalcore.store import queue, studies
from tests.browser import driver as d
from tests.stored import guesses, store
from tests.support import HOSTILE, TINY, fails_late, until

pytestmark = pytest.mark.browser


def test_launch_wait_compare_and_download(browser, workspace):
    with d.server() as (url, process):
        page = d.open_form(browser, url)
        expect(d.lead(page)).to_contain_text("18 runs. About")
        page.get_by_role("button", name="Remove Sample entailment").click()
        d.launch(page, 12)
        expect(page.locator(".ec-track")).to_have_count(2)  # the study's bar, and a run's
        assert len(d.traces(page, "loss-curves")[0]["y"]) > 0
        assert not any("libtorch" in region.path for region in psutil.Process(process.pid).memory_maps())
        page.close()
    done = queue.count_runs(workspace, "done")
    until(lambda: queue.count_runs(workspace, "done") > done)  # with the tab closed and the server killed

    with d.server() as (url, process):
        page = d.open_page(browser, f"{url}/runs")
        expect(d.lead(page)).to_have_text("All 12 runs are done.", timeout=400_000)
        scores = evalcore.scores("quick-start").set_index(["recipe", "task", "metric"]).sort_index()["value"]
        tuned = scores["full fine-tuning", "sample_reviews", "accuracy"].to_numpy()
        assert tuned.min() > 85

        d.go(page, "Compare")
        expect(d.lead(page)).to_contain_text(re.compile(r"full fine-tuning is [\d.]+ points better than head only"))
        assert d.table(page)["full fine-tuning"][0] == f"{tuned.mean():.1f} ± {tuned.std(ddof=1):.1f}"
        outcome = evalcore.table("quick-start", baseline="head only").loc["full fine-tuning", "Sample reviews verdict"]
        assert d.verdicts(page)["full fine-tuning"][0] == outcome == "better"
        drawn = [trace for trace in d.traces(page, "by-task") if trace["name"] == "full fine-tuning"]
        assert drawn[0]["x"] == pytest.approx([tuned.mean()])
        d.pick(page, "Protocol", "AMOS")
        spearman = np.median(scores["head only", "sample_similarity", "spearman"])
        assert d.table(page)["head only"][1] == f"{spearman:.1f}"

        d.go(page, "Seeds")
        dots = [t for t in d.traces(page, "seeds") if t["name"] == "full fine-tuning" and t["mode"] == "markers"]
        assert dots[0]["x"] == pytest.approx(tuned)
        assert dots[0]["marker"]["color"] == drawn[0]["marker"]["color"]

        d.go(page, "Geometry")
        lines = [t for t in d.traces(page, "by-layer") if t["name"] == "full fine-tuning" and "fill" not in t]
        results = [run.result for run in studies.members(workspace, "quick-start")[6:9]]
        assert [line["x"] for line in lines[:2]] == [[0, 1, 2]] * 2  # before, and after
        assert lines[1]["y"][-1] == pytest.approx(
            np.median([result.details.geometry["all"]["isoscore"] for result in results])  # AMOS takes medians.
        )

        d.go(page, "Export")
        assert parse_qs(urlsplit(page.url).query) == {"study": ["quick-start"], "protocol": ["amos"]}
        rows = list(csv.DictReader(io.StringIO(d.export(page, "CSV table"))))
        assert float(rows[0]["Sample similarity"]) == pytest.approx(spearman, abs=1e-4)
        assert rf"\textbf{{{np.median(tuned):.1f}}}" in d.export(page, "LaTeX table")
        assert f"**{np.median(tuned):.1f}**" in d.export(page, "Markdown table")
        assert not any("libtorch" in region.path for region in psutil.Process(process.pid).memory_maps())

        d.go(page, "Runs")
        d.press(page, "Add 2 seeds")
        expect(d.lead(page)).to_contain_text("of 20 runs done")
        d.press(page, "Add a recipe")
        d.fill(page, "Recipe name", "third")
        d.set_more(page, "Epochs", "1")
        d.press(page, "Add and launch")
        expect(d.lead(page)).to_contain_text("of 30 runs done")
        d.press(page, "Cancel")
        d.press(page, "Cancel unfinished runs")
        expect(d.lead(page)).to_contain_text("cancelled")
        assert not study_state(workspace, "quick-start").active


@pytest.mark.slow
def test_empty_pages_mistakes_and_a_failed_run_explain_themselves(browser, url, workspace, shrunken, tmp_path):
    page = d.open_page(browser, f"{url}/geometry")  # the server's first visit, straight to a page
    for title in ("Runs", "Compare", "Seeds", "Geometry", "Export"):
        d.go(page, title)
        expect(page.get_by_role("link", name="Launch a study")).to_be_visible()

    broken = shutil.copytree(shrunken("bert"), tmp_path / "broken")
    (broken / "model.safetensors").write_bytes(b"cut short")
    d.go(page, "Launch")
    d.press(page, "Full form")
    d.pick(page, "Start from", "An empty study")
    d.pick(page, "Tasks", "Sample reviews")
    d.pick(page, "Model", str(broken))
    d.fill(page, "Epochs", "many")
    expect(page.locator(".ec-error")).to_contain_text("Epochs: should be a whole number, not 'many'.")
    d.fill(page, "Epochs", "1")
    d.fill(page, "Max length", "999")
    expect(page.locator(".ec-error")).to_contain_text("it takes at most 512 tokens")
    expect(page.get_by_role("button", name="Launch")).to_have_count(0)
    d.fill(page, "Max length", "")
    expect(page.locator(".ec-error")).to_contain_text("header too large")
    late = {"name": "broken", "model": TINY, "late": {}}
    methods = {"late": fails_late(tmp_path)}
    evalcore.launch(evalcore.Study(name="s", tasks=["sample_reviews"], seeds=[1], methods=methods, recipes=[late]))
    d.go(page, "Runs")
    expect(page.locator(".ec-error")).to_contain_text("broken on Sample reviews, seed 1 failed.")
    d.settle(page)
    d.press(page, "Log")
    expect(page.get_by_test_id("stPopoverBody")).to_contain_text("Traceback")
    page.keyboard.press("Escape")

    d.go(page, "Geometry")
    d.press(page, "Measure a model")
    page.get_by_role("button", name="Measure", exact=True).click()
    expect(d.lead(page)).to_contain_text(f"{TINY.split('/')[1]} has IsoScore 0.")
    assert d.traces(page, "by-layer")[1]["x"] == [0, 1, 2]


@pytest.mark.slow
def test_a_link_restores_a_comparison_across_studies_and_names_stay_text(browser, url, workspace):
    def outcome(cell, seed):
        return guesses(0.5 if (cell.recipe, seed) == (HOSTILE, 3) else 0.8, seed)

    name = '<img src=x onerror="document.title=1">'
    store(workspace, outcome, name=name, tasks=["rte"], recipes=[{"name": HOSTILE, "model": "m"}, "hidden"])
    store(workspace, outcome, name="later", tasks=["rte"], recipes=["other"])
    page = d.open_page(browser, f"{url}/compare", scheme="dark")
    d.pick(page, "Study", name)
    d.pick(page, "Compare with", "later")
    d.pick(page, "Recipes", HOSTILE)
    d.pick(page, "Recipes", "other")
    d.pick(page, "Baseline", "other")
    page = d.open_page(browser, page.url)
    assert d.table(page) == {HOSTILE: ["80.0"], "other": ["80.0"]}
    assert d.verdicts(page) == {HOSTILE: ["not settled"], "other": [""]}
    assert "1 of 3 runs learned nothing" in d.hovers(page)[HOSTILE][0]
    expect(page.locator(".ec-verdict small")).to_contain_text("+0.0 points")  # the gap between the medians shown
    for title in ("Runs", "Export", "Seeds"):
        d.go(page, title)
        expect(page.locator('img[src="x"], a[href="y"], .katex')).to_have_count(0)
    assert [t["marker"]["symbol"] for t in d.traces(page, "seeds") if "text" in t] == [
        ["circle", "circle", "x"],
        ["circle"] * 3,
    ]
    assert page.locator(".ytick text").first.text_content().startswith(HOSTILE[:20])
    expect(page.locator(".ec-lead").first).to_contain_text(
        f"{HOSTILE} on RTE runs from 50.0 to 80.0. Of 6 runs, 1 learned nothing."
    )
