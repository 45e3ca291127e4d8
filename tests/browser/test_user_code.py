"""A user's method and metric on the pages."""

import os
import shutil
import sys

import pytest
from playwright.sync_api import expect

from evalcore.store import studies
from tests.browser import driver as d
from tests.support import ROOT, TINY

pytestmark = pytest.mark.browser


def type_class(page, reference):
    d.press(page, "Your own method")
    d.fill(page, "Class", reference)


@pytest.mark.slow
def test_a_method_and_a_metric_are_added_swept_trained_and_shown(browser, url, tmp_path):
    file = shutil.copy(ROOT / "examples" / "rdrop.py", tmp_path)
    page = d.open_empty_form(browser, url, height=2200)
    d.pick(page, "Tasks", "Sample reviews")
    d.pick(page, "Model", TINY)
    for label, text in {"Seeds": "1, 2", "Epochs": "1"}.items():
        d.fill(page, label, text)
    type_class(page, f"{file}:RDrop")
    expect(page.get_by_role("dialog")).to_contain_text("R-Drop: Takes the loss on two dropout passes")
    d.double_click(page, "Add as a recipe")
    expect(page.get_by_role("dialog")).to_have_count(0)  # Add your own data lies behind that button
    d.fill(page, "R-Drop weight", "much")
    expect(page.locator(".ec-error")).to_contain_text("Recipe 2, R-Drop weight: should be a number")
    d.fill(page, "R-Drop weight", "0.5, 2")
    d.press(page, "Your own metric")
    d.fill(page, "Function", "sklearn.metrics:recall_score")
    d.press(page, "Add to the study")
    d.reload(page)
    expect(d.widget(page, "R-Drop weight")).to_have_value("0.5, 2")
    d.launch(page, 6)
    expect(d.lead(page)).to_contain_text("All 6 runs are done", timeout=300_000)

    d.go(page, "Compare")
    assert list(d.table(page))[1:] == ["R-Drop (rdrop.weight=0.5)", "R-Drop (rdrop.weight=2)"]
    expect(page.locator(".ec-results thead")).to_contain_text("recall_score")
    for title in ("Seeds", "Examples", "Export", "Geometry"):
        d.go(page, title)
        assert page.locator(".ec-error").count() == 0
    d.press(page, "Against λ")
    assert [0, 0.5, 2] in [trace["x"] for trace in d.traces(page, "against-rdrop")]


def test_an_uploaded_method_is_launched_with_one_press_during_the_check(browser, url, workspace, held):
    page = d.open_page(browser, f"{url}/?ask=method", height=2200)
    d.pick(page, "Or built-in tasks", "Sample reviews")
    d.pick(page, "Model", TINY)
    d.press(page, "Your own method")
    d.upload(page.get_by_role("dialog"), ROOT / "examples" / "rdrop.py")
    expect(page.get_by_role("dialog")).to_contain_text("R-Drop: Takes the loss on two dropout passes")
    d.press(page, "Add as a recipe")
    expect(page.locator(".ec-working")).to_be_visible()
    d.press(page, "Launch")
    expect(page.locator("h1")).to_have_text("Runs")
    expect(page.locator(".ec-info").first).to_contain_text("Each model is fine-tuned with")
    assert {run.recipe for run in studies.members(workspace, *studies.names(workspace))} == {"baseline", "R-Drop"}


def test_a_shared_server_runs_no_code_from_outside_its_folders(browser, workspace, tmp_path):
    (allowed := tmp_path / "allowed").mkdir()
    (tmp_path / "outside.py").write_text(f"open({str(tmp_path / 'it ran')!r}, 'w')")
    shutil.copy(ROOT / "examples" / "sgd.py", allowed)
    command = [
        sys.executable,
        "-m",
        "evalcore",
        "ui",
        "--no-browser",
        "--allow",
        allowed,
        "--data-dir",
        tmp_path,
        "--port",
    ]
    with d.server(command, env=os.environ | {"EVALCORE_PASSWORD": "a password"}) as (url, _):
        page = d.open_page(browser, f"{url}/?ask=form&token=a password", height=2200)
        type_class(page, f"{tmp_path}/outside.py:Mine")
        expect(page.get_by_role("dialog").locator("input[type=file]")).to_have_count(0)
        expect(page.get_by_role("dialog")).to_contain_text("takes code only from a folder that was given with --allow")
        d.fill(page, "Class", f"{allowed}/sgd.py:SGD")
        expect(page.get_by_role("dialog")).to_contain_text("SGD momentum")
    assert not (tmp_path / "it ran").exists()
