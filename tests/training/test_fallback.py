"""Paths on the CPU. tests/gpu has those of a GPU."""

import pytest

from evalcore.models.packed.attention import PackedAttention
from evalcore.pretraining.training.run import pretrain
from evalcore.training import saving
from evalcore.training.acceleration import timing
from tests.gpu.support import NO_DROPOUT, home_made_model, logits, same_files
from tests.support import make_spec, run, small_dataset, small_pretraining


def break_packing_after(monkeypatch, fraction):
    def fail(*_):
        raise RuntimeError("a shape that nobody foresaw")

    def report(progress):
        if progress.fraction > fraction:
            monkeypatch.setattr(PackedAttention, "__call__", fail)

    return report


@pytest.mark.parametrize("saves", [True, False], ids=["from its saved state", "from the start"])
def test_a_run_whose_path_fails_ends_on_stock_with_the_same_logits(tmp_path, monkeypatch, saves):
    data = small_dataset(tmp_path)
    spec = make_spec(data, home_made_model(data, tmp_path / "model", **NO_DROPOUT), epochs=3, weight_decay=0.1)
    assert run(spec, tmp_path / "whole").provenance.path == "trimmed"
    monkeypatch.setattr(saving, "SAVE_SECONDS", 0 if saves else 1000)
    result = run(spec, tmp_path / "run", break_packing_after(monkeypatch, 0.5), state_file=tmp_path / "state.pt")
    assert (result.provenance.path, "nobody foresaw" in result.provenance.fallback) == ("stock", True)
    assert logits(tmp_path / "run") == pytest.approx(logits(tmp_path / "whole"), abs=1e-4)


def test_a_pre_training_whose_path_fails_ends_on_stock(tmp_path, monkeypatch):
    result = pretrain(small_pretraining(tmp_path), tmp_path / "run", break_packing_after(monkeypatch, 0.6))
    assert (result.provenance.path, "nobody foresaw" in result.provenance.fallback) == ("stock", True)
    assert result.perplexity[20] < result.perplexity[10] < result.perplexity[0]


def test_a_cache_that_cannot_be_written_stops_no_run(tmp_path, monkeypatch):
    (tmp_path / "a file").touch()
    monkeypatch.setenv("EVALCORE_CACHE_DIR", str(tmp_path / "a file" / "findings"))
    monkeypatch.setenv("EVALCORE_PATH", "auto")
    timed, real = [], timing.time_paths
    monkeypatch.setattr(timing, "time_paths", lambda *arguments: timed.append(1) or real(*arguments))
    for name in ("first", "again"):
        run(make_spec(small_dataset(tmp_path)), tmp_path / name)
    assert (timed, same_files(tmp_path / "first", tmp_path / "again")) == ([1], True)
