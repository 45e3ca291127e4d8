"""The pages that say why."""

from playwright.sync_api import expect

import evalcore
from tests import inline
from tests.browser import driver as d
from tests.imported import study_with_a_loss
from tests.support import HOSTILE, TINY


def test_where_the_gap_lies(browser, url, workspace, tmp_path):
    study_with_a_loss(tmp_path, {HOSTILE: -0.3, "book": 0})
    page = d.open_page(browser, url + "/compare?study=s")
    expect(page.locator(".st-key-under-verdicts")).to_contain_text(f"All of the gap is in channel = {HOSTILE}")

    page = d.open_page(browser, url + "/examples?study=s&examples=column")
    assert list(d.table(page, "slices")) == [f"channel = {HOSTILE}", "the rest"]
    d.pick(page, "Examples of", "the rest")
    d.reload(page)
    assert "slice=the+rest" in page.url
    assert len(d.traces(page, "where-the-gap-lies")) == 2


def test_similarity_and_a_column_of_geometry(browser, url, workspace):
    recipes = [{"name": "plain", "model": TINY}, {"name": "fast", "model": TINY, "learning_rate": 3e-3}]
    training = {"epochs": 1, "max_train_rows": 64, "batch_size": 8}
    inline.run(workspace, tasks=["sample_reviews"], seeds=range(5), training=training, recipes=recipes, columns="cka")
    page = d.open_page(browser, url + "/compare?study=s")
    expect(page.locator('td[data-word="lower"]')).to_have_count(1)
    d.go(page, "Geometry")
    last_layer = evalcore.geometry("s").query("reported and tokens == 'all' and layer == 2 and recipe == 'fast'")
    expect(d.main(page)).to_contain_text(f"for fast, at {last_layer['isoscore'].median():.3f}")
    d.press(page, "Similarity")
    assert {"plain", "fast", "fast with plain"} == {trace["name"] for trace in d.traces(page, "similarity")}
    expect(page.locator(".ec-lead")).to_contain_text("than a new seed does")
