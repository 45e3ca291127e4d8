"""A button acts on what it showed, and pressing twice is pressing once."""

import subprocess

import pandas as pd
import pytest
from playwright.sync_api import expect

import evalcore
from evalcore.scheduler.editing import extend_study
from evalcore.scheduler.progress import study_state
from evalcore.store import archive, housekeeping, queue, studies, trash
from evalcore.store.resolved_inputs import load_stored_study
from evalcore.store.workspace import Workspace
from tests.browser import driver as d
from tests.imported import imported
from tests.scheduler.faults import CLI
from tests.scheduler.test_running import study
from tests.stored import delete_for_good, guesses, store
from tests.support import TINY, until

pytestmark = pytest.mark.browser


def test_delete_removes_the_study_that_it_names_and_can_be_undone(browser, url, workspace, tmp_path):
    for name in ("first", "second"):
        imported(tmp_path, name, seeds=[len(name), 9])
    scores = evalcore.scores("second")
    page, stale = (d.open_page(browser, f"{url}/workspace") for _ in range(2))
    d.press(page, "Delete")
    d.press(stale, "Delete")
    expect(page.get_by_role("dialog")).to_contain_text("Delete the study 'second', with its 4 runs?")
    imported(tmp_path, "third")  # from a terminal, while the confirmation is open
    d.double_click(page, "Delete it")
    assert studies.names(workspace) == ["third", "first"]

    d.press(stale, "Delete it")
    expect(stale.get_by_role("dialog")).to_contain_text("'second' has been changed or deleted since it was shown")
    assert studies.names(workspace) == ["third", "first"]
    stale.goto(f"{url}/compare?study=second")
    expect(stale.locator(".ec-warning")).to_contain_text("'second' has been deleted. The Workspace page can undo")

    d.reload(page)
    d.double_click(page, "Undo")
    assert d.alerts(page) == "Restored 'second'."
    assert evalcore.scores("second").equals(scores)
    for button in ("Delete", "Delete it", "Clean up"):
        d.press(page, button)
    expect(page.get_by_role("dialog")).to_contain_text("Remove 'second' for good?")
    d.press(page, "Remove for good")
    assert (studies.names(workspace), trash.items(workspace, deleted=True)) == (["third", "first"], [])
    assert not workspace.run_folder(scores["run"].iloc[0], False).exists()


@pytest.mark.slow
def test_seeds_and_recipes_are_added_once_and_leave_other_runs_alone(browser, url, workspace, held):
    evalcore.launch(study(seeds=[1, 2]))
    queue.record_failure(workspace, queue.claim_next(workspace, lambda job: "cpu").id, "It went wrong.")
    studies.cancel(workspace, "s")
    page, stale = (d.open_page(browser, f"{url}/runs") for _ in range(2))
    d.press(stale, "Add a recipe")
    d.fill(stale, "Recipe name", "stale")
    d.set_more(stale, "Epochs", "6")
    d.double_click(page, "Add 2 seeds")
    assert [(run.seed, run.status) for run in study_state(workspace, "s").runs] == [
        (1, "failed"),
        (2, "cancelled"),
        (3, "queued"),
        (4, "queued"),
    ]
    expect(d.lead(stale)).to_contain_text("0 of 4 runs done")  # the page behind the dialog is drawn anew
    expect(d.widget(stale, "Recipe name")).to_have_value("stale")
    d.press(stale, "Add and launch")
    expect(stale.get_by_role("dialog")).to_contain_text("'s' has been changed or deleted since it was shown")

    d.press(page, "Add a recipe")
    d.set_more(page, "Epochs", "7")
    d.widget(page, "Recipe name").fill("longer")
    d.double_click(page, "Add and launch")
    assert study_state(workspace, "s").counts == {"failed": 1, "cancelled": 1, "queued": 6}
    assert [recipe.name for recipe in load_stored_study(workspace, "s")[0].recipes][1:] == ["longer"]

    d.press(page, "Cancel")
    d.press(page, "Cancel unfinished runs")
    d.press(page, "Take out cancelled seeds")
    page.get_by_role("button", name="Remove 2").click()
    expect(page.get_by_role("dialog")).to_contain_text("This takes 4 runs out of 's', of which 0 finished.")
    d.press(page, "Take them out")
    assert (load_stored_study(workspace, "s")[0].seeds, study_state(workspace, "s").counts) == (
        (1, 2),
        {"failed": 1, "cancelled": 3},
    )


def test_the_seeds_button_queues_as_many_runs_as_it_says(browser, url, workspace, held):
    def outcome(cell, seed):
        right = 0.7 + 0.06 * (cell.recipe == "B") + 0.05 * (seed % 3 - 1)
        return {"validation": guesses(right, rows=4000)} if seed < 4 else None

    recipes = [{"name": "A", "model": TINY}, {"name": "B", "model": TINY, "epochs": 4}]
    store(workspace, outcome, real_ids=True, tasks=["sample_reviews"], seeds=[1, 2, 3, 4], recipes=recipes)
    page = d.open_page(browser, f"{url}/seeds", height=2000)
    assert d.traces(page, "noise")[0]["x"] == pytest.approx([5 / 3**0.5] * 2)
    expect(page.locator(".ec-info")).to_contain_text("a gap of 6.0 would take about 10 seeds each")
    stale = d.open_page(browser, f"{url}/seeds", height=2000)
    d.double_click(page, "Queue 7 more seeds: 14 runs, about")
    expect(page.locator("h1")).to_have_text("Runs")
    assert study_state(workspace, "s").counts == {"done": 6, "failed": 2, "queued": 14}
    d.press(stale, "Queue 7 more seeds: 14 runs, about")
    assert "nothing was done" in d.alerts(stale)
    assert study_state(workspace, "s").counts["queued"] == 14


@pytest.mark.slow
def test_more_seeds_train_nothing_again_after_dropped_weights_or_an_import(browser, url, workspace, tmp_path):
    evalcore.run(study(recipes=[{"model": TINY, "keep_weights": True}]))
    with (tmp_path / "s.zip").open("wb") as file:
        archive.write_archive(workspace, "s", file)
    finished = study_state(workspace, "s").runs[0].finished
    page = d.open_page(browser, f"{url}/workspace")
    d.press(page, "Drop weights")
    expect(page.get_by_role("dialog")).to_contain_text("Drop the weights of 1 run of 's'")
    d.press(page, "Drop them")
    d.go(page, "Runs")
    d.press(page, "Add 2 seeds")
    expect(d.lead(page)).to_have_text("All 3 runs are done.")
    runs = study_state(workspace, "s", results=True).runs
    assert [run.result.has_weights for run in runs] == [False, True, True]
    assert runs[0].started < finished

    other = Workspace.at(tmp_path / "other")
    archive.import_archive(other, tmp_path / "s.zip")
    extend_study(other, "s", lambda own: own.with_more_seeds(0))
    assert queue.count_runs(other, "queued", "running") == 0


def test_launch_asks_before_it_replaces_a_study(browser, url, workspace, tmp_path, held):
    imported(tmp_path, "taken")
    page = d.open_form(browser, url)
    expect(d.lead(page)).to_contain_text("18 runs")
    d.widget(page, "Study name").fill("taken")
    page.get_by_role("button", name="Launch").click()
    expect(page.get_by_role("dialog")).to_contain_text("replaces the stored study 'taken', and takes 6 runs out")
    assert study_state(workspace, "taken").counts == {"done": 6}
    d.settle(page)  # a click within half a second of Launch counts as its second, and confirms nothing
    d.double_click(page, "Replace it")
    expect(page.locator("h1")).to_have_text("Runs")
    assert (studies.names(workspace), study_state(workspace, "taken").counts) == (["taken"], {"queued": 18})


@pytest.mark.slow
def test_an_upload_keeps_an_earlier_one_of_its_name_and_the_kind_follows_the_label(browser, url, workspace, tmp_path):
    page = d.open_empty_form(browser, url)
    for folder, rows in (("one", 50), ("two", 100)):
        (tmp_path / folder).mkdir()
        columns = {"text": [f"row {n}" for n in range(rows)], "label": [0, 1] * (rows // 2)}
        pd.DataFrame(columns | {"stars": [n / 7 for n in range(rows)]}).to_csv(
            tmp_path / folder / "mine.csv", index=False
        )
        d.press(page, "Add your own data")
        page.get_by_role("dialog").locator("input[type=file]").first.set_input_files(tmp_path / folder / "mine.csv")
        expect(page.get_by_role("dialog")).to_contain_text(f"{rows} rows")
        d.settle(page)
        if folder == "two":
            expect(d.widget(page, "Task name")).to_have_value("mine-2")
            expect(d.widget(page, "Kind")).to_have_value("classification")
            d.pick(page, "Label", "stars")
            expect(d.widget(page, "Kind")).to_have_value("regression")
            d.fill(page, "Task name", "mine")
            d.press(page, "Add to the study")
            expect(page.get_by_role("dialog")).to_contain_text("this study has other data called 'mine' already")
            d.fill(page, "Task name", "other")
        d.press(page, "Add to the study")
    d.pick(page, "Model", TINY)
    for said in ("mine: 40 train, 10 validation rows", "other: 80 train, 20 validation rows", "as regression"):
        expect(page.get_by_test_id("stMain")).to_contain_text(said)


@pytest.mark.slow
def test_a_link_never_shows_another_study_and_a_rename_disturbs_nothing(browser, url, workspace, tmp_path, held):
    imported(tmp_path, "other")
    (tmp_path / "s.json").write_text(study().model_dump_json())
    waiting = subprocess.Popen([*CLI, "run", tmp_path / "s.json"], stdout=subprocess.PIPE, text=True)
    until(lambda: "s" in studies.names(workspace))
    missing = d.open_page(browser, f"{url}/compare?study=never")
    assert (d.alerts(missing).startswith("There is no study 'never'"), d.table(missing)) == (True, {})

    page = d.open_page(browser, f"{url}/runs?study=s")
    expect(page.get_by_text("This run has not started.")).to_be_visible()
    housekeeping.rename_study(workspace, "s", "renamed")
    expect(d.widget(page, "Study")).to_have_value("renamed")
    held.release()
    expect(page.get_by_test_id("stCode")).to_contain_text("Settings:")  # with no click
    assert ("renamed" in waiting.communicate()[0], waiting.returncode) == (True, 0)
    expect(d.lead(page)).to_have_text("The run is done.")
    d.settle(page)
    missing.goto(f"{url}/compare?study=s")
    expect(missing.locator(".ec-page + .ec-notes")).to_contain_text("renamed.")

    delete_for_good(workspace, "renamed")
    expect(page.locator(".ec-warning")).to_contain_text("There is no study 'renamed'")
    d.settle(page)


def test_a_late_refresh_of_the_page_that_was_left_does_not_blank_the_next(browser, url, workspace, held):
    workspace.cache.unlink()  # The model is checked anew, and the page refreshes itself meanwhile.
    workspace.cache.mkdir()
    page = d.open_page(browser, f"{url}/")
    errors = []
    page.on("pageerror", errors.append)
    # As on a slow network, some refreshes are always on their way.
    page.evaluate(
        """() => {
            const send = WebSocket.prototype.send;
            WebSocket.prototype.send = function (message) { setTimeout(() => send.call(this, message), 150); };
            const repeat = window.setInterval;
            window.setInterval = (action, delay) => repeat(action, delay === 500 ? 50 : delay);
        }"""
    )
    d.press(page, "Full form")
    expect(page.locator(".ec-working")).to_be_visible()
    page.get_by_role("button", name="Launch").click()
    expect(page.locator("h1")).to_have_text("Runs")
    page.wait_for_timeout(1500)  # for one refresh of Runs
    assert (errors, page.locator("h1").all_inner_texts()) == ([], ["Runs"])
