"""Each question of the Launch page, from a newcomer's first visit to its answer."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import expect

import evalcore
from evalcore.store import queue, studies
from evalcore.store.resolved_inputs import load_stored_study
from tests.browser import driver as d
from tests.imported import imported, paper
from tests.support import ROOT, TINY

pytestmark = pytest.mark.browser
REVIEWS = ROOT / "evalcore" / "data" / "sample" / "reviews"


def tickets(folder, rows=200):
    reviews = pd.read_csv(REVIEWS / "train.tsv", sep="\t")[:rows]
    table = pd.DataFrame(
        {"ticket": reviews["sentence"], "label": reviews["label"].map({"negative": "angry", "positive": "calm"})}
    )
    table.assign(stars=[[10, 2, 2, 1, 2][row % 5] for row in range(rows)]).to_csv(folder / "tickets.csv", index=False)
    return folder / "tickets.csv"


def assert_speaks_the_pages_words(page, workspace):
    text = d.main(page).inner_text()
    assert [word for word in (str(workspace.root), "seed 1000", "max_train_rows", *"†‡§¶▲▼∼") if word in text] == []


@pytest.mark.slow
def test_a_file_and_two_models_give_a_verdict_in_under_ten_clicks(browser, url, workspace, tmp_path, shrunken):
    page = d.open_page(browser, url)
    page.evaluate("() => { window.clicks = 0; addEventListener('click', () => window.clicks++, true) }")
    d.press(page, "Compare models on my data")
    d.upload(page, tickets(tmp_path))
    d.pick(page, "Models", TINY)
    d.pick(page, "Models", str(shutil.copytree(shrunken("bert"), tmp_path / "random")))
    expect(d.lead(page)).to_contain_text("runs. About")
    assert_speaks_the_pages_words(page, workspace)
    d.press(page, "Launch")
    page.get_by_role("link", name="See the verdict").click(timeout=900_000)
    expect(page.locator(".ec-verdict")).to_have_count(2)
    assert page.evaluate("window.clicks") + 1 < 10  # One more opens the file.
    study = load_stored_study(workspace, "tickets")[0]
    assert study.data["tickets"].folds == 5  # A cut split would have 40 rows.
    assert page.locator(".ec-word").all_text_contents() == [cells[0] for cells in d.verdicts(page).values()][1:]
    assert page.locator(".ec-verdicts").bounding_box()["y"] < page.locator(".ec-results").bounding_box()["y"]
    expect(d.footnotes(page).locator("p").first).to_be_hidden()
    assert_speaks_the_pages_words(page, workspace)

    d.go(page, "Examples")
    d.press(page, "Where the gap lies")
    expect(d.lead(page)).to_contain_text("gap")
    d.press(page, "Labels to check")
    assert len(pd.read_csv(d.downloaded(page, "Labels to check").path())) == 200
    d.go(page, "Export")
    assert len(pd.read_csv(d.exported(page, "Cost").path())) == 3


def test_new_data_against_the_old(browser, url, workspace, tmp_path, held):
    old = tickets(tmp_path)
    pd.read_csv(old)[20:].to_csv(tmp_path / "cleaned.csv", index=False)
    page = d.open_page(browser, url)
    d.press(page, "Did my new data help?")
    d.upload(page, old)
    d.upload(page, tmp_path / "cleaned.csv", -1)
    d.pick(page, "Model to train", TINY)
    d.reload(page)
    expect(d.main(page)).to_contain_text("0 added, 20 removed and 0 relabelled")
    d.double_click(page, "Launch")
    expect(page.locator("h1")).to_have_text("Runs")
    (name,) = studies.names(workspace)
    files = [recipe.training.get("train") for recipe in load_stored_study(workspace, name)[0].recipes]
    assert [file and Path(file).name for file in files] == [None, "cleaned.csv"]


@pytest.mark.slow
def test_a_method_against_a_baseline(browser, url, workspace, tmp_path, held):
    file = shutil.copy(ROOT / "examples" / "rdrop.py", tmp_path)
    page = d.open_page(browser, url)
    d.press(page, "Test my method against a baseline")
    d.pick(page, "Or built-in tasks", "Sample reviews")
    d.pick(page, "Model", TINY)
    d.press(page, "Your own method")
    d.fill(page, "Class", file)
    expect(page.get_by_role("dialog")).to_contain_text("Add the name of the class after a colon")
    expect(d.widget(page, "Class")).to_have_value(file)
    d.fill(page, "Class", f"{file}:RDrop")
    d.press(page, "Add as a recipe")
    d.press(page, "An hour")
    d.reload(page)
    expect(d.lead(page)).to_contain_text("runs. About")
    d.double_click(page, "Launch")
    expect(page.locator("h1")).to_have_text("Runs")
    study = load_stored_study(workspace, "Sample reviews")[0]
    assert ([recipe.name for recipe in study.recipes], len(study.seeds) >= 3) == (["baseline", "R-Drop"], True)


@pytest.mark.slow
def test_what_is_typed_after_a_short_form_is_stored_and_a_launch_leaves_nothing_over(
    browser, url, workspace, tmp_path, held
):
    page = d.open_page(browser, url)
    d.press(page, "Compare models on my data")
    d.upload(page, tickets(tmp_path))
    d.pick(page, "Models", TINY)
    d.press(page, "An hour")
    expect(d.main(page)).to_contain_text("tfidf: a linear model")
    d.press(page, "Open in the full form")
    d.fill(page, "Learning rate", "3e-4")
    d.fill(page, "Epochs", "1")
    expect(d.lead(page)).to_contain_text("runs. About")
    d.press(page, "Launch")
    expect(page.locator("h1")).to_have_text("Runs")
    specs = [queue.spec_of(workspace, member.run) for member in studies.members(workspace, "tickets")]
    trained = [spec.training for spec in specs if spec.run_type.is_fine_tuned]
    assert {(settings.learning_rate, settings.epochs) for settings in trained} == {(3e-4, 1)}

    d.go(page, "Launch")
    d.press(page, "Compare models on my data")
    expect(page.get_by_text("Give a file or pick a task")).to_be_visible()
    expect(d.main(page)).not_to_contain_text("tickets.csv")


@pytest.mark.slow
def test_a_paper_asks_once_for_the_data_folder_and_opens_in_the_full_form(browser, url, workspace, data_dir):
    page = d.open_page(browser, f"{url}/?ask=paper")
    expect(d.lead(page)).to_contain_text("18 runs. About")
    d.pick(page, "Study", "I-STAR (reduced)")
    d.fill(page, "Data folder", str(data_dir))
    expect(d.lead(page)).to_contain_text("runs. About")
    d.press(page, "Open in the full form")
    expect(d.widget(page, "Study name")).to_have_value("istar-reduced")

    other = d.open_page(browser, f"{url}/geometry")
    d.press(other, "Measure a model")
    d.pick(other, "Or the texts of", "RTE")
    expect(other.get_by_text("Data folder")).to_have_count(0)


def test_results_from_elsewhere_and_the_list_of_studies(browser, url, workspace, tmp_path):
    rows = [f"{name},{seed},{level + seed / 500}" for name, level in [("a", 0.7), ("b", 0.8)] for seed in (1, 2, 3)]
    (tmp_path / "runs.csv").write_text("\n".join(["model,seed,RTE", *rows]))
    page = d.open_page(browser, url)
    d.press(page, "Bring results from elsewhere")
    d.press(page, "Import scores")
    d.upload(page.get_by_role("dialog"), tmp_path / "runs.csv")
    d.press(page, "Add to the study")
    d.launch(page, 6)
    assert evalcore.table("RTE")["RTE"].tolist() == pytest.approx([70.4, 80.4])
    expect(page.get_by_role("button", name="Add a recipe")).to_be_visible()
    for label in ("Add 2 seeds", "Score on more data"):
        expect(page.get_by_role("button", name=label)).to_have_count(0)

    imported(tmp_path, "later", seeds=range(1, 6))
    d.go(page, "Launch")
    expect(page.locator(".ec-study b")).to_have_text(["later", "RTE"])
    expect(page.locator(".ec-study").first).to_contain_text("doneAgainst a on own: b is better.")
    d.press(page, "Open")
    expect(page.locator(".ec-word")).to_have_text(["better"])


@pytest.mark.slow
def test_every_page_fits_a_phone(browser, url, workspace, tmp_path):
    paper(tmp_path)
    page = d.open_page(browser, url)
    page.set_viewport_size({"width": 390, "height": 800})
    for path in ["?ask=models", "?ask=form", *(file.stem for file in (ROOT / "pages").glob("*.py"))]:
        page.goto(f"{url}/{path.replace('launch', '')}")
        expect(page.locator("h1")).to_be_in_viewport()
        d.settle(page)
        assert d.main(page).evaluate("own => own.scrollWidth <= own.clientWidth"), path
        if path != "export":
            assert_speaks_the_pages_words(page, workspace)
