"""What was typed or chosen outlives the tab, and a form's errors are in its own words."""

import io
import shutil

import pytest
from playwright.sync_api import expect

import evalcore
from evalcore.store import archive, housekeeping
from tests.browser import driver as d
from tests.imported import imported
from tests.stored import delete_for_good, store
from tests.support import TINY

pytestmark = pytest.mark.browser


def test_the_launch_form_outlives_a_reload_and_two_tabs_keep_their_own(browser, url, workspace):
    page = d.open_form(browser, url)
    d.fill(page, "Study name", "kept")
    d.fill(page, "Learning rate", "1e-4, 3e-4")
    d.double_click(page, "Add a recipe")
    d.fill(page, "Recipe name", "third", -1)
    d.set_more(page, "Clipping", "0", owner=3)
    expect(d.widget(page, "Recipe name", 3)).to_have_count(0)
    expect(d.lead(page)).to_contain_text("runs. About")
    runs = d.lead(page).text_content().split(".")[0]
    d.go(page, "Runs")
    d.reload(page)
    d.go(page, "Launch")
    expect(d.widget(page, "Study name")).to_have_value("kept")
    other = d.open_page(browser, page.url)
    d.widget(other, "Study name").fill("another")
    assert "name: another" in d.download(other, "Study file")  # the click commits the text
    d.reload(page)
    d.reload(other)
    assert [d.widget(tab, "Study name").input_value() for tab in (page, other)] == ["kept", "another"]
    expect(d.widget(page, "Recipe name", -1)).to_have_value("third")
    expect(d.lead(page)).to_contain_text(runs)


@pytest.mark.slow
def test_back_leaves_a_page_and_the_exports_names_outlive_it_and_a_reload(browser, url, workspace, tmp_path):
    imported(tmp_path)
    page = d.open_page(browser, f"{url}/compare")
    d.pick(page, "Protocol", "I-STAR")
    d.go(page, "Seeds")
    d.go(page, "Export")
    d.pick(page, "Format", "Markdown")
    d.open_options(page)
    d.press(page, "Rename")
    page.get_by_role("textbox", name="Name 1").fill("Base")
    page.keyboard.press("Tab")
    page.keyboard.type("Ours", delay=250)  # while the page is drawn anew for the first name
    assert "| Ours | **" in d.download(page, "Download")  # the first download after typing
    for title in ("Seeds", "Compare"):
        page.go_back()
        expect(page.locator("h1")).to_have_text(title)
        d.settle(page)
    assert "±" in d.table(page)["a"][0]
    page.go_back()
    assert page.url == "about:blank"
    for title in ("Compare", "Seeds", "Export"):
        page.go_forward()
        expect(page.locator("h1")).to_have_text(title)
        d.settle(page)
    d.reload(page)
    assert list(d.table(page)) == ["Base", "Ours"]


@pytest.mark.slow
def test_a_measurement_of_ones_own_texts_ends_on_its_result(browser, url, workspace, tmp_path):
    (tmp_path / "mine.txt").write_text("".join(f"Line {n}, {'and so on ' * (n % 4)}\n" for n in range(40)))
    page = d.open_page(browser, f"{url}/geometry?view=score")
    d.press(page, "Measure a model")
    d.pick(page, "Model", TINY)
    d.upload(page.get_by_role("dialog"), tmp_path / "mine.txt")
    page.get_by_role("dialog").get_by_role("button", name="Measure", exact=True).click()
    expect(d.lead(page)).to_contain_text("has IsoScore")
    d.press(page, "Projection")
    expect(d.lead(page)).to_contain_text("lays out 40 examples")


def test_a_failed_measurement_says_so(browser, url, workspace):
    store(workspace, lambda *_: None, tasks=["sample_reviews"], recipes=[{"model": TINY, "geometry_only": True}])
    page = d.open_page(browser, f"{url}/geometry")
    expect(page.locator(".ec-error")).to_contain_text("1 run failed.")
    expect(page.locator(".ec-error")).to_contain_text("It went wrong.")
    expect(page.locator(".ec-info")).to_contain_text("none is waiting")


@pytest.mark.slow
def test_an_imported_study_on_own_data_can_be_started_from(browser, url, workspace, tmp_path):
    imported(tmp_path, rows=40, copies="keep")  # Its one file is also trained on.
    scores = evalcore.scores("s")
    archive.write_archive(workspace, "s", packed := io.BytesIO())
    delete_for_good(workspace, "s")
    shutil.rmtree(tmp_path / "files-0")
    archive.import_archive(workspace, packed)

    page = d.open_form(browser, url, height=1800)
    d.pick(page, "Start from", "Stored: s")
    expect(page.get_by_text("the stored study's copy is used")).to_be_visible()
    housekeeping.rename_study(workspace, "s", "renamed")
    d.fill(page, "Seeds", "1")
    d.press(page, "Add a recipe")
    d.pick(page, "Model", TINY, -1)
    d.launch(page, 1)
    expect(d.lead(page)).to_have_text("All 3 runs are done.")
    assert set(evalcore.scores("s")["run"]) > set(scores.loc[scores["seed"] == 1, "run"])
    assert set(evalcore.scores("s")["rows"]) == {40}


@pytest.mark.slow
def test_a_forms_errors_name_its_labels(browser, url, workspace, tmp_path):
    page = d.open_form(browser, url)
    for label, text, message in [
        ("Batch size", "1,200", "Batch size: '1,200' can be read two ways. Write 1200 for one number, or 1, 200 for"),
        ("Batch size", "0", "Batch size: should be at least 1, not '0'."),
        ("Max length", "999", "it takes at most 512 tokens, and Max length is 999."),
        ("Data folder", "~books", None),
        ("Study name", "", "Study name: is required."),
    ]:
        d.fill(page, label, text)
        if message:
            expect(page.locator(".ec-error")).to_contain_text(message)
        d.fill(page, label, "")

    d.go(page, "Pre-train")
    corpus = page.get_by_role("textbox", name="Corpus, one on each line")
    (tmp_path / "short.txt").write_text("\n\n".join(f"This is the short paragraph number {n}." for n in range(80)))
    for text, message in {
        "~books": "There is no file or folder",
        tmp_path / "short.txt": "corpus is too small",
    }.items():
        corpus.fill(str(text))
        corpus.blur()
        expect(page.locator(".ec-error")).to_contain_text(message)
        d.settle(page)
    expect(page.get_by_role("button", name="Start pre-training")).to_have_count(0)
    d.fill(page, "Learning rate", "fast")
    expect(page.locator(".ec-error")).to_have_text("Learning rate: should be a number, not 'fast'.")
    d.reload(page)
    expect(corpus).to_have_value(str(tmp_path / "short.txt"))


def test_a_link_keeps_its_search_and_follows_the_rename_of_one_of_two_studies(browser, url, workspace, tmp_path):
    first = imported(tmp_path, "one")
    evalcore.launch(first.changed(name="two", seeds=[1, 2]))
    page = d.open_page(browser, f"{url}/examples?study=one&with=two&baseline=two: b&a=two: a&examples=all")
    d.fill(page, "Search", "number 399")
    link = page.url
    housekeeping.rename_study(workspace, "two", "renamed")
    page = d.open_page(browser, link)
    expect(page.locator(".ec-card p")).to_have_text(["own text number 399"])
    expect(d.widget(page, "A")).to_have_value("renamed: a")
    d.go(page, "Compare")
    expect(d.widget(page, "Baseline")).to_have_value("renamed: b")
