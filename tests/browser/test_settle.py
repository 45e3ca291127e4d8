import re

import pytest
from playwright.sync_api import expect

from evalcore.store.resolved_inputs import load_stored_study
from tests.browser import driver as d
from tests.support import TINY

pytestmark = pytest.mark.browser


@pytest.mark.slow
def test_tuning_and_settling_from_the_form_to_the_table(workspace, browser, url):
    page = d.open_empty_form(browser, url)
    d.pick(page, "Tasks", "Sample reviews")
    d.fill(page, "Seeds", "1, 2, 3")
    d.fill(page, "Epochs", "1")
    d.fill(page, "Learning rate", "1e-6, 1e-3")
    d.pick(page, "Tune, in place of a sweep", "Learning rate")
    d.pick(page, "Model", TINY)
    d.fill(page, "Recipe name", "plain")
    d.press(page, "Add a recipe")
    d.fill(page, "Recipe name", "no clipping", 1)
    d.set_more(page, "Clipping", "0", owner=2)
    d.pick(page, "Baseline", "plain")
    d.fill(page, "Margin", "2")
    page.get_by_text("Add seeds until it is settled").click()
    d.settle(page)
    d.fill(page, "Most seeds", "2")
    assert "Most seeds: should be at least 3" in d.alerts(page)
    d.fill(page, "Most seeds", "5")
    d.reload(page)
    expect(d.lead(page)).to_contain_text("6 of the runs wait for what tuning picks. Open comparisons then get more")
    d.launch(page, 10)
    study = load_stored_study(workspace, "my-study")[0]
    assert (study.tune, study.baseline, study.margin) == ({"learning_rate": [1e-6, 1e-3]}, "plain", 2)
    expect(page.locator(".ec-lead").first).to_contain_text("runs are done", timeout=300_000)
    d.settle(page)
    assert d.traces(page, "settling")[-1]["x"][0] == 3
    assert d.traces(page, "tuning")[-1]["x"] == [1, 2]
    expect(page.locator(".ec-lines")).to_contain_text("no clipping")
    assert not re.search(r"\b1,?000,?00\d\b", d.main(page).inner_text())  # the seeds of trials
    d.go(page, "Compare")
    assert list(d.table(page)) == ["plain", "no clipping"]
    expect(d.footnotes(page)).to_contain_text("Sample reviews learning_rate=0.001")


@pytest.mark.slow
def test_scores_alone_are_imported_and_hiding_rows_changes_no_verdict(workspace, browser, url, tmp_path):
    rows = [
        f"{name},{seed},{level + seed % 3 / 500},0.5"
        for name, level in [("a", 0.7), ("b", 0.72), ("c", 0.6)]
        for seed in range(4)
    ]
    (tmp_path / "runs.csv").write_text("\n".join(["model,seed,RTE,HANS", *rows]))
    page = d.open_empty_form(browser, url)
    d.press(page, "Import scores")
    page.get_by_role("dialog").locator("input[type=file]").set_input_files(tmp_path / "runs.csv")
    expect(page.get_by_role("dialog")).to_contain_text("It has scores for RTE.")
    d.settle(page)
    d.double_click(page, "Add to the study")
    expect(page.locator("body")).to_contain_text("columns that are not used: HANS")
    d.launch(page, 12)
    d.go(page, "Compare")
    assert d.table(page) == {"a": ["70.1"], "b": ["72.1"], "c": ["60.1"]}
    whole = d.hovers(page)
    assert [("over seeds only" in cells[0]) for cells in whole.values()] == [False, True, True]
    d.pick(page, "Recipes", "c")
    assert d.hovers(page) == {"c": whole["c"]}
    d.go(page, "Seeds")
    assert d.traces(page, "seeds")[2]["x"] == pytest.approx([60, 60.2, 60.4, 60])
    for title in ("Examples", "Geometry", "Export", "Runs"):
        d.go(page, title)
        assert not page.locator(".ec-error").count()
