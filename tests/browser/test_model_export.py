import zipfile

import pytest
from playwright.sync_api import expect

from tests.browser import driver as d
from tests.test_model_export import DEV, TRAIN

pytestmark = [pytest.mark.browser, pytest.mark.slow]


def test_from_a_file_to_a_model(workspace, browser, url, tmp_path):
    TRAIN.to_csv(tmp_path / "reviews.csv", index=False)
    DEV.to_csv(tmp_path / "dev.csv", index=False)
    page = d.open_empty_form(browser, url)
    d.start_with_own_data(page, tmp_path / "reviews.csv", tmp_path / "dev.csv", "1e-3")
    d.press(page, "Add to the study")
    d.fill(page, "Epochs", "1")
    d.set_more(page, "Limit on training rows", "50, 200")
    d.double_click(page, "Add a TF-IDF row")
    d.launch(page, 6)
    expect(page.locator(".ec-lead").first).to_contain_text("All 6 runs are done")
    d.go(page, "Compare")
    assert [cells[1] for cells in d.table(page, "cost").values()][:2] == ["4.4 M"] * 2
    assert [trace["x"] for trace in d.traces(page, "learning-curve") if trace["showlegend"]] == [[50, 200]] * 2
    d.go(page, "Examples")
    d.press(page, "By class")
    assert list(d.table(page, "breakdown")) == ["Bad", "Good"]
    d.press(page, "Where the gap lies")
    d.reload(page)
    assert {name: cells[0] for name, cells in d.table(page, "breakdown").items()} == {"web": "133", "=app": "67"}
    d.go(page, "Export")
    d.pick(page, "Format", "Trained model")
    d.double_click(page, "Train it again")
    expect(page.locator(".ec-alert").last).to_contain_text("all 200 of its predictions equal the stored ones")
    saved = d.downloaded(page, "Download")
    assert "-reviews-seed-" in saved.suggested_filename  # so the zips of two tasks differ
    with zipfile.ZipFile(saved.path()) as archive:
        assert {"README.md", "config.json", "model.safetensors", "tokenizer.json"} <= set(archive.namelist())
