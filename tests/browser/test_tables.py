"""Every format has the page's figures, and a paper's table reads like one."""

import itertools
import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect

import evalcore
from evalcore.report.charts import sheet_of
from evalcore.report.exports import FORMATS
from evalcore.results.loading import Results
from tests.browser import driver as d
from tests.imported import PAPER_RECIPES, imported, paper
from tests.report.printed import READERS
from tests.stored import guesses, store
from tests.support import until

pytestmark = pytest.mark.browser


def figures(page):
    expect(page.locator(".ec-results tbody tr").first).to_be_visible()
    return {name: [re.match(r"-?[\d.]+|–", cell)[0] for cell in cells] for name, cells in d.table(page).items()}


def test_every_download_has_the_pages_rows_names_and_figures(browser, url, workspace):
    shares = {"a": 0.8925, "b": 0.7, "left out": 0.6}  # 89.25, which Python and Excel round differently
    store(workspace, lambda c, seed: guesses(shares[c.recipe], seed), tasks=["rte", "sst2"], recipes=list(shares))
    page = d.open_page(browser, f"{url}/export?row=b&row=a&col=RTE&col=AVG&name.a=Ours&decimals=1")
    shown = figures(page)
    assert shown == {"b": ["70.0", "70.0"], "Ours": ["89.2", "89.2"]}
    labels = {"latex": "LaTeX", "md": "Markdown", "csv": "CSV", "xlsx": "Excel", "json": "JSON", "html": "HTML report"}
    files = {name: d.exported(page, label).path().read_bytes() for name, label in labels.items()}
    assert {name: READERS[name](content) for name, content in files.items()} == dict.fromkeys(labels, shown)
    runs = pd.read_excel(d.exported(page, "Excel").path(), "Runs", engine="openpyxl")
    assert list(runs["recipe"].unique()) == ["b", "Ours"]
    d.open_options(page)
    d.press(page, "Auto")
    assert READERS["csv"](d.export(page, "CSV table").encode())["Ours"] == ["89.25", "89.25"]


def test_compare_with_changes_neither_baseline_nor_split_nor_metric(browser, url, workspace, tmp_path):
    both = {"validation": guesses(0.7), "test": guesses(0.8)}
    store(workspace, lambda *_: both, name="one", protocol="istar", tasks=["mrpc"], recipes=["a", "b"])
    store(workspace, lambda *_: {"validation": guesses(0.6)}, name="two", tasks=["mrpc"], recipes=["a", "b"])
    page = d.open_page(browser, f"{url}/compare?study=one&baseline=b")
    d.pick(page, "Compare with", "two")
    expect(d.widget(page, "Baseline")).to_have_value("one: b")
    assert figures(page) == {"one: a": ["80.0"], "one: b": ["80.0"], "two: a": ["–"], "two: b": ["–"]}
    notes = d.footnotes(page).text_content()
    assert "MRPC is shown on the test split, which was not scored for two: a and two: b." in notes
    assert "test labels are not public" not in notes

    page.goto(f"{url}/compare?study=two&protocol=istar&with=one&baseline=gone")
    expect(d.footnotes(page)).to_contain_text("because not every run was scored on the test split: MRPC")
    expect(page.locator(".ec-warning")).to_contain_text("Baseline: 'gone' cannot be chosen here")

    first = imported(tmp_path, "by accuracy")

    evalcore.launch(first.changed(name="by Matthews", data={"own": first.data["own"].changed(metric="matthews")}))
    page.goto(f"{url}/compare?study=by accuracy&with=by Matthews")
    expect(page.locator(".ec-results thead")).to_contain_text("accuracy, validation")
    expect(d.footnotes(page)).to_contain_text("own has the first study's metric, in place of Matthews")

    d.go(page, "Examples")
    d.press(page, "Always wrong")
    expect(d.lead(page)).to_contain_text("in the order of the data")


def test_a_hover_names_a_baseline_that_looks_like_markup(browser, url, workspace):
    baseline = "MNLI --> RTE [a]> </title>"
    recipes = [{"name": baseline, "model": "m"}, "other"]
    store(workspace, lambda _, seed: guesses(0.7, seed), tasks="rte", recipes=recipes)
    page = d.open_page(browser, f"{url}/compare")
    assert baseline in d.hovers(page)["other"][0].replace("\N{WORD JOINER}", "")


@pytest.mark.slow
def test_twelve_recipes_on_nine_tasks(browser, url, workspace, tmp_path):
    paper(tmp_path)
    page = d.open_page(browser, f"{url}/compare")
    lead = d.lead(page).text_content()
    assert (len(re.findall(r"\.(?: |$)", lead)), len(lead) < 160) == (1, True)
    notes = d.footnotes(page).locator("p").all_text_contents()
    assert [note for note in notes if "another tool" in note] == ["Imported: all (predictions made by another tool)."]
    colours = page.locator(".ec-results .ec-dot").evaluate_all("dots => dots.map(dot => dot.style.background)")
    assert len(set(colours)) == len(PAPER_RECIPES)
    scores = np.array(list(figures(page).values()), float)
    assert np.array(d.traces(page, "heat-map", ".hm")[0]["z"]) == pytest.approx(scores[1:] - scores[0], abs=0.101)

    page.set_viewport_size({"width": 900, "height": 900})
    scroller = page.locator(".ec-scroll").first
    scroller.evaluate("own => own.scrollIntoView({block: 'center'})")
    assert scroller.evaluate("own => own.scrollWidth > own.clientWidth")
    for offset in (0, 10_000):
        scroller.evaluate(f"own => own.scrollLeft = {offset}")
        row = page.locator(".ec-results tbody tr").first
        for cell in (row.locator("th"), row.locator("td").last):
            expect(cell).to_be_in_viewport(ratio=0.95)
    for title in ("Runs", "Seeds", "Examples", "Export", "Workspace"):
        d.go(page, title)
        expect(page.locator(".ec-error")).to_have_count(0)


def test_a_long_sweep_is_folded_under_its_best_point_on_the_holdout(browser, url, workspace):
    def outcome(cell, seed):
        epochs = cell.training.epochs
        return {"validation": guesses(0.6 + epochs / 50, seed), "holdout": 90 - abs(epochs - 5)}

    store(
        workspace, outcome, tasks=["rte"], recipes=["plain", {"name": "x", "model": "m", "epochs": list(range(1, 13))}]
    )
    page = d.open_page(browser, f"{url}/compare")
    assert list(d.table(page)) == ["plain", "x (epochs=5)"]
    expect(page.locator("[data-folded]").first).to_have_attribute("data-folded", "best on the holdout, of 12 points")
    expect(d.footnotes(page)).to_contain_text("correction for 11 comparisons")  # One is identical.
    page.get_by_text("Every point").click()
    expect(page.locator(".ec-results tbody tr")).to_have_count(13)


def test_on_a_phone_panels_stack_and_examples_keep_their_page(browser, url, workspace, tmp_path):
    imported(tmp_path, tasks=["one", "two"])
    page = d.open_page(browser, f"{url}/seeds")
    charts = page.locator(".st-key-seeds .js-plotly-plot")
    are_stacked = "all => all.map(({layout}) => layout && layout.xaxis2.domain[0] === 0 && layout.dragmode === false)"
    until(lambda: charts.evaluate_all(are_stacked) == [False], 20)
    page.set_viewport_size({"width": 390, "height": 800})
    # The old chart stays beside the new one until the page is redrawn.
    until(lambda: charts.evaluate_all(are_stacked) == [True], 20)

    page = d.open_page(browser, f"{url}/examples?examples=all&page=3")
    expect(d.main(page)).to_contain_text("one text number 30")
    page.get_by_test_id("stNumberInputStepUp").click()
    expect(page).to_have_url(re.compile("page=4"))
    d.reload(page)
    expect(d.main(page)).to_contain_text("one text number 45")
    offered = page.get_by_test_id("stButtonGroup").inner_text()
    assert [view in offered for view in ("Confusion", "Calibration", "By length", "Labels")] == [
        True,
        False,
        False,
        False,
    ]


@pytest.mark.slow
def test_the_report_and_a_saved_chart_are_whole_at_twelve_by_nine(browser, workspace, tmp_path):
    paper(tmp_path)
    results = Results.load(workspace, ["paper"]).read()
    (tmp_path / "report.html").write_bytes(FORMATS["html"].content(sheet_of(results, None), results))
    page = browser.new_page(viewport={"width": 1280, "height": 900})
    page.goto((tmp_path / "report.html").as_uri())
    for scroller in page.locator(".ec-scroll").all():
        assert scroller.evaluate("own => getComputedStyle(own).overflowX") == "visible"
    assert page.evaluate("document.documentElement.scrollWidth") <= 1280

    for name, width in itertools.product(("tasks", "seeds", "differences"), (219, 455)):
        evalcore.figure("paper", name, width=width).write_html(tmp_path / "chart.html")
        page.goto((tmp_path / "chart.html").as_uri())
        frame = page.locator(".main-svg").first.bounding_box()
        boxes = [title.bounding_box() for title in page.locator(".annotation-text, .gtitle, .legend").all()]
        corners = np.array([(box["x"], box["y"], box["x"] + box["width"], box["y"] + box["height"]) for box in boxes])
        assert (corners[:, :2] >= [frame["x"], frame["y"]]).all(), (name, width)
        assert (corners[:, 2:] <= [frame["x"] + frame["width"], frame["y"] + frame["height"]]).all(), (name, width)
        overlaps = ((corners[:, None, :2] < corners[:, 2:]) & (corners[:, None, 2:] > corners[:, :2])).all(axis=2)
        assert overlaps.sum() == len(corners), (name, width)  # Each overlaps only itself.


def test_saved_files_are_whole(browser, url, workspace):
    name = "DeBERTa-v3 large with layer-wise decay and a longer warm-up"
    store(workspace, lambda c, seed: guesses(0.7 + (seed + (c.recipe == name)) / 100), tasks="rte", recipes=["a", name])
    page = d.open_page(browser, f"{url}/export?export=charts&image=png&decimals=0", scheme="dark")
    expect(page.locator(".js-plotly-plot .point").first).to_be_attached()
    with page.expect_download() as saved:
        page.get_by_role("button", name="Download", exact=True).click()
    pixels = np.array(Image.open(saved.value.path()).convert("RGB"))
    assert (pixels[:, 0] == 255).all()  # It is white, and no name runs over its left edge.
    assert pixels.min() < 100

    assert 0.5 < pd.read_csv(d.exported(page, "CSV table").path())["RTE win chance"].iloc[1] < 1
    for empty in ("Cost", "Labels to check"):
        d.pick(page, "Format", empty)
        expect(page.get_by_test_id("stDownloadButton")).to_have_count(0)
