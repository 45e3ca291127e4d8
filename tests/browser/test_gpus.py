"""The main job on the simulated GPU."""

import re
from operator import attrgetter

import pytest
from playwright.sync_api import expect

import evalcore
from evalcore.store import studies
from tests.browser import driver as d
from tests.simulated import gpus

pytestmark = [pytest.mark.browser, pytest.mark.slow]
A100, GIB = {"name": "NVIDIA A100-SXM4-40GB", "memory": 40 * 2**30}, 2**30


def test_the_quick_start_runs_on_a_gpu_beside_one_that_is_full_and_one_too_old(
    browser, workspace, tmp_path, monkeypatch
):
    described = [
        A100 | {"others": 40 * GIB, "use": 99},
        A100 | {"others": 2 * GIB},
        {"name": "Tesla V100", "capability": [7, 0]},
    ]
    gpus.write(tmp_path / "gpus.json", *described)
    for name, value in gpus.environment(tmp_path / "gpus.json").items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("EVALCORE_PATH", "graphed")
    monkeypatch.setenv("EVALCORE_RETRY_SECONDS", "600")
    monkeypatch.delenv("EVALCORE_WORKERS")
    with d.server() as (url, _):
        page = d.open_form(browser, url)
        expect(d.lead(page)).to_contain_text("on 2 × A100, bf16.")
        expect(page.locator(".ec-warning")).to_contain_text("no kernels for this machine's V100")
        expect(page.locator(".ec-warning")).to_contain_text("pip install torch==")
        d.launch(page, 18)
        expect(page.locator(".ec-warning")).to_contain_text(
            "A100 (sim:0) is set aside. Other programs hold nearly all of its memory. It is tried again in"
        )
        expect(page.get_by_text("40.0 of 40 GiB, 99% busy")).to_be_visible()
        expect(page.get_by_text("2.0 of 40 GiB, 0% busy")).to_be_visible()
        page.close()  # a page that follows the runs takes half a core
        with pytest.warns(UserWarning, match="no kernels"):
            evalcore.run(evalcore.preset("quick-start"))
        page = d.open_page(browser, f"{url}/compare")
        expect(d.lead(page)).to_contain_text(re.compile(r"full fine-tuning is [\d.]+ points better than head only"))
    runs = studies.members(workspace, "quick-start")
    used = {(run.device, *attrgetter("precision", "path", "attention")(run.result.provenance)) for run in runs}
    assert (len(runs), used) == (18, {("sim:1", "bf16", "packed+graphed", "flash")})
    scores = evalcore.scores("quick-start").query("recipe == 'full fine-tuning' and task == 'sample_reviews'")
    assert scores.query("metric == 'accuracy'")["value"].min() > 85
