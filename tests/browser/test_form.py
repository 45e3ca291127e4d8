"""The full form launches the study that was meant, or says why it cannot."""

import io
import shutil

import pytest
import yaml
from playwright.sync_api import expect

import evalcore
from evalcore.scheduler.progress import study_state
from evalcore.store import archive
from evalcore.store.resolved_inputs import load_stored_study
from tests.browser import driver as d
from tests.browser.test_questions import REVIEWS, tickets
from tests.stored import delete_for_good
from tests.support import ROOT, TINY

pytestmark = pytest.mark.browser


def one_recipe(browser, url):
    page = d.open_empty_form(browser, url, height=2400)
    d.pick(page, "Tasks", "Sample reviews")
    d.pick(page, "Model", TINY)
    return page


def study_file(page):
    return yaml.safe_load(d.download(page, "Study file"))


@pytest.mark.slow
def test_no_recipe_is_a_silent_copy_of_another(browser, url, workspace, tmp_path, held):
    page = one_recipe(browser, url)
    d.press(page, "Add a recipe")
    d.fill(page, "Recipe name", "LoRA", 1)
    expect(page.locator(".ec-error")).to_contain_text("and 'LoRA' are the same in every setting")
    expect(page.get_by_role("button", name="Launch")).to_have_count(0)
    d.set_more(page, "LoRA rank", "", owner=2)
    assert study_file(page)["recipes"][1]["lora"] == {}

    d.press(page, "Your own method")
    d.fill(page, "Class", f"{shutil.copy(ROOT / 'examples' / 'rdrop.py', tmp_path)}:RDrop")
    d.press(page, "Add as a recipe")
    expect(d.widget(page, "Recipe name", 2)).to_have_value("R-Drop")
    d.remove(page, "Remove this method")
    expect(d.widget(page, "Recipe name", 2)).to_have_count(0)

    d.press(page, "Add a recipe")
    page.get_by_role("button", name=f"Remove {TINY}").last.click()
    d.pick(page, "Model", "tfidf", 2)
    d.press(page, "Add a recipe")
    expect(page.get_by_role("button", name=f"Remove {TINY}")).to_have_count(3)
    d.remove(page, "Remove this recipe")
    d.launch(page, 11)

    d.press(page, "Add a recipe")
    d.fill(page, "Recipe name", "again")
    d.press(page, "Add and launch")
    expect(page.get_by_role("dialog")).to_contain_text("and 'again' are the same in every setting")


@pytest.mark.slow
def test_fields_can_be_found_changed_and_taken_back(browser, url, workspace, tmp_path):
    page = one_recipe(browser, url)
    d.fill(page, "Learning rate", "1e-5 3e-5")
    expect(page.get_by_text("Tune, in place of a sweep")).to_be_visible()
    page.get_by_role("button", name="More settings").first.click()
    d.widget(page, "Settings to show", -1).fill("limit")
    expect(page.get_by_role("option").first).to_contain_text("Limit on")
    for _ in range(2):
        page.keyboard.press("Escape")

    d.press(page, "Add your own data")
    d.upload(page.get_by_role("dialog"), tickets(tmp_path))
    d.press(page, "Add to the study")
    d.press(page, "Edit")
    d.fill(page, "Task name", "moods")
    page.get_by_role("spinbutton", name="Folds").fill("4")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("200 rows: 4 folds.")
    d.press(page, "Save")
    assert {name: data["folds"] for name, data in study_file(page)["data"].items()} == {"moods": 4}
    d.remove(page, "Remove this data", 0)
    assert study_file(page)["tasks"] == ["sample_reviews"]

    d.pick(page, "Start from", "An empty study")
    expect(d.widget(page, "Learning rate")).to_have_value("")


def test_a_press_is_not_lost_to_an_input_that_comes_at_once(browser, url, workspace):
    page = one_recipe(browser, url)
    for count in range(2, 6):
        d.widget(page, "Study name").fill(f"name {count}")
        page.evaluate(
            """() => {
                const press = text => [...document.querySelectorAll("button, label")]
                    .find(own => own.innerText.trim().endsWith(text)).click();
                press("Add a recipe");
                setTimeout(() => press("Add seeds until it is settled"));
            }"""
        )
        page.wait_for_timeout(600)
        d.settle(page)
        assert page.get_by_text("Recipe name", exact=True).count() == count


@pytest.mark.slow
def test_sets_shots_probes_prompts_and_metrics_from_the_form_to_the_tables(browser, url, workspace, tmp_path):
    page = one_recipe(browser, url)
    d.fill(page, "Seeds", "1, 2")
    d.fill(page, "Epochs", "1")
    d.set_more(page, "Shots", "4, 16", owner=1)
    d.press(page, "Add a probe")
    d.press(page, "Add a prompt")
    d.pick(page, "Model", "distilbert/distilgpt2", 2)
    page.get_by_role("textbox", name="Prompt", exact=True).fill("Review: {text}\nIt was")
    d.fill(page, "A word for each class", "negative: bad, positive: good")
    d.pick(page, "More metrics", "AUROC")
    d.press(page, "Score on more data")
    d.fill(page, "File, as a path", str(shutil.copy(REVIEWS / "dev.tsv", tmp_path / "again.tsv")))
    d.press(page, "Add to the study")
    d.reload(page)
    d.launch(page, 6)
    expect(d.lead(page)).to_contain_text("runs are done", timeout=400_000)

    d.go(page, "Compare")
    expect(page.locator(".ec-results thead")).to_contain_text("AUROC")
    table = evalcore.table("my-study")
    assert table["again"].tolist() == pytest.approx(table["Sample reviews"].tolist())
    assert [cells[-1].endswith(" ms") for cells in d.table(page, "cost").values()] == [True] * 4
    assert d.traces(page, "learning-curve")[1]["x"] == [4, 16]
    d.go(page, "Geometry")
    d.press(page, "Probes")
    expect(page.locator(".ec-lead").first).to_contain_text("the task can be read best from layer")

    d.go(page, "Runs")
    d.press(page, "Score on more data")
    d.fill(page, "File, as a path", str(shutil.copy(REVIEWS / "dev.tsv", tmp_path / "third.tsv")))
    expect(page.get_by_role("dialog")).to_contain_text("4 runs kept no weights, and must train again.")
    d.press(page, "Add and launch")
    assert list(load_stored_study(workspace, "my-study")[0].evaluate_on["sample_reviews"]) == ["again", "third"]


@pytest.mark.slow
def test_an_imported_study_with_its_own_method_is_extended_once_it_is_trusted(browser, url, workspace, tmp_path):
    file = shutil.copy(ROOT / "examples" / "rdrop.py", tmp_path)
    recipe = {"model": TINY, "rdrop": {}, "epochs": 1, "max_train_rows": 32}
    evalcore.run(
        evalcore.Study(
            name="s", tasks="sample_reviews", seeds=[1], methods={"rdrop": f"{file}:RDrop"}, recipes=[recipe]
        )
    )
    archive.write_archive(workspace, "s", packed := io.BytesIO())
    delete_for_good(workspace, "s")
    (tmp_path / "rdrop.py").unlink()
    (tmp_path / "s.zip").write_bytes(packed.getvalue())
    (tmp_path / "no.zip").write_bytes(b"This is no archive.")

    page = d.open_page(browser, f"{url}/workspace")
    page.get_by_text("Import an archive", exact=True).click()
    d.upload(page, tmp_path / "no.zip")
    d.press(page, "Import it")
    assert d.alerts(page) and "BadZipFile" not in d.alerts(page) and str(workspace.root) not in d.alerts(page)
    archive.import_archive(workspace, tmp_path / "s.zip")
    page.goto(f"{url}/runs")
    d.press(page, "Read the code")
    expect(page.get_by_role("dialog")).to_contain_text("class RDrop")
    d.press(page, "Trust it")
    d.press(page, "Add 2 seeds")
    expect(d.lead(page)).to_have_text("All 3 runs are done.")
    assert study_state(workspace, "s").counts == {"done": 3}


@pytest.mark.slow
def test_the_end_of_the_check_does_not_move_the_recipes(browser, url, workspace):
    workspace.cache.unlink()  # The model is checked anew, which takes seconds.
    workspace.cache.mkdir()
    page = d.open_form(browser, url)
    button = page.get_by_role("button", name="Add a recipe")
    expect(page.locator(".ec-working")).to_be_visible()
    during_the_check = button.bounding_box()
    expect(d.main(page)).to_contain_text("The recipes differ in")
    d.settle(page)
    assert button.bounding_box() == during_the_check
