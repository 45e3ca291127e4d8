"""An encoder against a LoRA decoder in half precision, from the form to the exported adapter."""

import zipfile

import pytest
from playwright.sync_api import expect

from evalcore.store import studies
from tests.browser import driver as d
from tests.browser.test_form import one_recipe
from tests.simulated import gpus
from tests.support import TINY

pytestmark = pytest.mark.browser


@pytest.mark.slow
@pytest.mark.parametrize("device", ["sim", "cpu"])
def test_an_encoder_is_compared_with_a_lora_decoder(browser, workspace, shrunken, monkeypatch, device):
    decoder = str(shrunken("llama"))
    if device == "sim":
        for name, value in gpus.environment().items():
            monkeypatch.setenv(name, value)
    with d.server() as (url, _):
        page = one_recipe(browser, url)
        d.fill(page, "Study name", "s")
        d.fill(page, "Seeds", "1, 2")
        d.fill(page, "Epochs", "1")
        d.set_more(page, "Limit on training rows", "64")
        d.press(page, "Add a recipe")
        d.fill(page, "Recipe name", "decoder", 1)
        page.get_by_role("button", name=f"Remove {TINY}").last.click()
        d.pick(page, "Model", decoder, 1)
        d.set_more(page, "LoRA rank", "4", owner=2)
        d.choose_more(page, "Gradient checkpointing", "true", owner=2)
        d.choose_more(page, "Keep weights", "true", owner=2)
        if device == "cpu":
            d.choose_more(page, "Precision", "bf16", owner=2)
            d.choose_more(page, "Quantize", "4bit", owner=2)
        d.launch(page, 4)
        expect(page.locator(".ec-lead").first).to_contain_text("All 4 runs are done")
        d.go(page, "Compare")
        assert "decoder" in "".join(d.table(page))
        assert len(d.table(page)) == 2

        d.go(page, "Export")
        d.pick(page, "Format", "Trained model")
        d.pick(page, "Recipe", "decoder")
        with zipfile.ZipFile(d.downloaded(page, "Download").path()) as archive:
            assert "model.safetensors" in archive.namelist()
        page.get_by_text("Only the adapter").click()
        d.settle(page)
        d.reload(page)
        with zipfile.ZipFile(d.downloaded(page, "Download").path()) as archive:
            assert archive.getinfo("adapter_model.safetensors").file_size < 20_000
    results = [run.result for run in studies.members(workspace, "s") if run.recipe == "decoder"]
    assert [(result.provenance.device, result.provenance.precision) for result in results] == [(device, "bf16")] * 2
