import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import evalcore
from evalcore.store import studies
from tests.browser import driver as d
from tests.support import TINY

pytestmark = pytest.mark.browser


def remove(page, *chips):
    for chip in chips:
        page.get_by_role("button", name=f"Remove {chip}").click()
        d.settle(page)


@pytest.mark.slow
def test_a_reduced_istar_sweep(browser, url, workspace, data_dir):
    page = d.open_form(browser, url, height=2000)
    d.fill(page, "Data folder", str(data_dir))
    d.pick(page, "Start from", "I-STAR (reduced)")
    remove(page, "MRPC", "STS-B")
    for label, text in {"Seeds": "1, 2", "Epochs": "4", "Limit on training rows": "640", "I-STAR λ": "-3, 3"}.items():
        d.fill(page, label, text)
    d.launch(page, 8)
    expect(d.lead(page)).to_have_text("All 8 runs are done. This is a reduced study.", timeout=400_000)

    d.go(page, "Compare")
    assert list(d.table(page)) == ["plain", "CosReg", "I-STAR (istar.weight=-3)", "I-STAR (istar.weight=3)"]
    page.get_by_text("Best of each sweep").click()
    expect(d.footnotes(page)).to_contain_text("I-STAR (best), picked on a holdout from the training rows")
    expect(page.get_by_test_id("stMain")).to_contain_text("istar-reduced (reduced)")

    d.go(page, "Geometry")
    d.press(page, "Against λ")
    score, isotropy, *_ = (trace for trace in d.traces(page, "against-istar") if "fill" not in trace)
    assert isotropy["x"] == [-3, 0, 3]
    assert isotropy["y"][0] < isotropy["y"][1] < isotropy["y"][2]
    assert score["y"][1] == pytest.approx(evalcore.table("istar-reduced").at["plain", "SST-2"])
    assert d.traces(page, "against-cosreg")[1]["x"] == [0, 1]

    d.press(page, "Against score")
    results = [run.result for run in studies.members(workspace, "istar-reduced")]
    drawn = [x for trace in d.traces(page, "against-score")[:4] for x in trace["x"]]
    assert drawn == pytest.approx([result.details.geometry["all"]["isoscore"] for result in results])
    expect(page.locator(".ec-info").first).to_contain_text("Pearson")
    expect(page.locator(".ec-info").first).to_contain_text("95%")

    d.press(page, "Over training")
    assert d.traces(page, "over-training")[1]["x"] == pytest.approx([0, 1 / 3, 2 / 3, 1])
    d.press(page, "Pooled")  # These take more rows, which so short a training is not worth on the way.
    assert d.traces(page, "over-training")[1]["x"] == [0, 1]
    d.press(page, "Spectrum")
    assert d.traces(page, "spectrum")[3]["y"][-1] == pytest.approx(1, abs=1e-3)
    d.press(page, "Dimensions")
    assert [len(trace["y"]) for trace in d.traces(page, "dimensions")] == [128, 128]
    d.press(page, "Projection")
    negative, positive, *_ = d.traces(page, "projection")
    assert (negative["name"], len(negative["x"]) + len(positive["x"])) == ("negative", 200)
    lines = (data_dir / "SST-2" / "dev.tsv").read_text(encoding="utf-8").splitlines()
    assert [line[-1] for line in lines if line.startswith(positive["text"][0].split("<br>")[0])] == ["1"]


@pytest.mark.slow
def test_a_squad_2_run_from_the_amos_preset(browser, url, workspace, data_dir):
    page = d.open_form(browser, url, height=2000)
    d.fill(page, "Data folder", str(data_dir))
    d.pick(page, "Start from", "AMOS (reduced)")
    remove(page, "MNLI", "QQP", "QNLI", "SST-2", "CoLA", "RTE", "MRPC", "STS-B")
    for label, text in {"Seeds": "1", "Limit on training rows": "200", "Limit on scored rows": "150"}.items():
        d.fill(page, label, text)
    d.launch(page, 1)
    expect(d.lead(page)).to_contain_text("The run is done.", timeout=400_000)
    loss = d.traces(page, "loss-curves")[0]["y"]
    assert loss[-1] < loss[0]

    d.go(page, "Compare")
    metrics = evalcore.scores("amos-reduced").set_index("metric")["value"]
    assert {"answerable_f1", "unanswerable_em"} < set(metrics.index)
    assert [trace["x"][0] for trace in d.traces(page, "by-task")] == pytest.approx([metrics["f1"], metrics["em"]])
    expect(d.footnotes(page)).to_contain_text("scored on 150 of 11,873 rows")
    page.get_by_text("Every metric").click()
    expect(page.get_by_test_id("stDataFrame")).to_contain_text("unanswerable_f1")
    page.get_by_text("Published rows").click()
    expect(page.locator(".ec-published")).to_have_text("AMOS base++ (published)87.985.0")

    d.go(page, "Geometry")
    d.press(page, "Projection")
    assert {trace["name"] for trace in d.traces(page, "projection")} == {"answerable", "unanswerable"}


@pytest.mark.slow
def test_geometry_explains_itself_and_each_view_has_its_own_finding(browser, url, workspace):
    recipes = [
        {"name": "plain", "model": TINY},
        {"name": "CosReg", "model": TINY, "cosreg": {"weight": [0.01, 1, 100]}},
        {"name": "untrained", "model": TINY, "geometry_only": True},
    ]
    training = {"epochs": 1, "learning_rate": 1e-3, "max_train_rows": 320}
    evalcore.run(evalcore.Study(name="s", tasks="sample_reviews", seeds=[1, 2, 3], training=training, recipes=recipes))
    page = d.open_page(browser, f"{url}/geometry?a=CosReg (cosreg.weight=100)&b=plain&measure=mean_cosine", height=2200)
    headline = page.locator(".ec-lead").first
    expect(headline).to_contain_text(re.compile(r"is lower in layers? .*2 than for plain, by more than their seeds"))
    expect(page.locator(".ec-terms").first).to_contain_text("IsoScore")
    runs = studies.members(workspace, "s")
    means = pd.Series([run.result.details.geometry["all"]["isoscore"] for run in runs], [run.recipe for run in runs])
    means = means.groupby(level=0).mean()
    expect(d.main(page)).to_contain_text(f"lowest for {means.idxmin()}, at {means.min():.3f}")
    expect(d.main(page)).to_contain_text(f"highest for {means.idxmax()}, at {means.max():.3f}")
    expect(page.get_by_test_id("stDataFrame").locator("tbody tr")).to_have_count(9)

    headlines = {headline.text_content()}
    for view in ("Over training", "Against score", "Spectrum", "Dimensions", "Projection", "Against λ"):
        d.press(page, view)
        headlines.add(headline.text_content())
    assert len(headlines) == 7
    steps = np.diff(d.traces(page, "against-cosreg")[1]["x"])
    assert steps[1] == pytest.approx(steps[2])  # From 0.01 to 1 is as far as from 1 to 100.

    page.goto(f"{url}/geometry?tokens=pooled")
    assert {layer for trace in d.traces(page, "by-layer") for layer in trace["x"]} - {None} == {1, 2}
