"""The hub, Ray and spaCy, from the page."""

import platform
import shutil

import pytest
from playwright.sync_api import expect

import evalcore
from evalcore.store import pretrainings, studies
from evalcore.store.resolved_inputs import load_stored_study
from tests.browser import driver as d
from tests.data.test_hub import REPOSITORIES, hub, parquet, repository  # noqa: F401
from tests.executors.test_ray import HEAD, cluster  # noqa: F401
from tests.support import processes, sample_corpus

pytestmark = pytest.mark.browser


@pytest.fixture
def model(shrunken):
    """Made before the stand-in takes the hub's place."""
    return shrunken("bert")


@pytest.mark.slow
def test_a_hub_data_set_and_a_hub_corpus_split_by_spacy(browser, workspace, model, hub, tmp_path):  # noqa: F811
    paragraphs = [f"{text} It isn't." for text in sample_corpus(tmp_path).read_text().split("\n\n")]
    hub.repositories = REPOSITORIES | {"some/reviews": repository({"raw": {"train": parquet(body=paragraphs)}})}
    with d.server() as (url, _):
        page = d.open_empty_form(browser, url)
        d.press(page, "Add your own data")
        source = page.get_by_role("textbox", name="Training file, as a path")
        source.fill("hub:nyu-mll/glue:stsb")
        source.press("Enter")
        expect(page.get_by_role("dialog")).to_contain_text("2 train, 2 validation")
        d.fill(page, "Task name", "scores")
        d.press(page, "Add to the study")
        d.pick(page, "Tasks", "SST-5")
        d.pick(page, "Model", str(model))
        d.fill(page, "Seeds", "1")
        d.launch(page, 2)
        expect(d.lead(page)).to_have_text("All 2 runs are done.")
        data = load_stored_study(workspace, "my-study")[1].data
        assert (data["scores"].read("validation")["label"].tolist(), data["sst5"].source) == (
            pytest.approx([4.75, 1.333]),
            "hub: SetFit/sst5",
        )

        d.go(page, "Pre-train")
        for label, text in {"Steps": "4", "Context": "32", "Width": "32", "Vocabulary": "1,000"}.items():
            d.fill(page, label, text)
        page.get_by_text("Tokenizer, cleaning").click()
        page.get_by_text("Split words with spaCy").click()
        page.get_by_role("textbox", name="Corpus, one on each line").fill("hub:some/reviews:raw:body")
        page.locator("h1").click()
        expect(d.lead(page)).to_contain_text("4 steps of 512 tokens")
        d.press(page, "Start pre-training")
        expect(d.lead(page)).to_contain_text("my-decoder is done")
    vocabulary = (pretrainings.find(workspace, "my-decoder").folder / "step-4" / "tokenizer.json").read_text()
    assert '"Ġisn"' not in vocabulary  # spaCy makes it "is n't"


@pytest.mark.slow
def test_the_page_sends_runs_to_a_ray_cluster(browser, workspace, model, cluster, tmp_path):  # noqa: F811
    with d.server() as (url, _):
        page = d.open_empty_form(browser, url)
        d.pick(page, "Tasks", "Sample reviews")
        d.pick(page, "Model", str(shutil.copytree(model, tmp_path / "model")))
        d.fill(page, "Seeds", "1, 2")
        d.press(page, "A Ray cluster")
        address = page.get_by_role("textbox", name="Ray address")
        address.fill(f"ray://{HEAD}:{cluster.client_port}")
        address.press("Enter")
        expect(d.lead(page)).to_contain_text("on the Ray cluster at")
        d.reload(page)
        expect(d.lead(page)).to_contain_text("2 at a time")
        d.launch(page, 2)
        expect(d.lead(page)).to_have_text("All 2 runs are done.")
    assert not processes(workspace, "worker")
    assert {run.device for run in studies.members(workspace, "my-study")} == {f"cpu of {platform.node()}"}
    assert set(evalcore.scores("my-study")["seed"]) == {1, 2}
