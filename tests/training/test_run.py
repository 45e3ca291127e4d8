import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

from evalcore.data.dataset import store_dataset
from evalcore.data.sources import load_built_in_task
from evalcore.errors import EvalcoreError
from evalcore.hidden_states.measures import SCALARS, measure_geometry
from evalcore.runs.rows import select_rows
from evalcore.training import saving, snapshots, state_sample
from tests.support import FAMILIES, ROOT, TINY, make_spec, read, run, small_dataset


def stock_logits(source, rows):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(source).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    with torch.no_grad():
        return np.concatenate(
            [
                model(
                    **tokenizer(
                        *(list(part[n]) for n in ("text", "text2") if n in part), padding=True, return_tensors="pt"
                    )
                ).logits
                for part in (rows[start : start + 8] for start in range(0, len(rows), 8))
            ]
        )


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.slow
def test_a_real_model_trains_and_stock_transformers_loads_its_weights(tmp_path, family):
    data = small_dataset(tmp_path, "sample_entailment", train=8, validation=4)
    result = run(make_spec(data, FAMILIES[family], learning_rate=2e-5, keep_weights=True), tmp_path / "run")
    logits = np.stack(read(tmp_path / "run")["logits"])
    np.testing.assert_allclose(logits, stock_logits(tmp_path / "run" / "weights", data.read("validation")), atol=2e-4)
    geometry = read(tmp_path / "run", "geometry").query("tokens == 'all'").set_index(["moment", "layer"])["isoscore"]
    assert len(geometry["after"]) == transformers.AutoConfig.from_pretrained(FAMILIES[family]).num_hidden_layers + 1
    assert geometry["after"].iloc[-1] == result.details.geometry["all"]["isoscore"] != geometry["before"].iloc[-1]


@pytest.mark.slow
def test_an_untrained_checkpoint_predicts_sst2_as_stock_transformers_does(data_dir, tmp_path):
    model, data = (
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        load_built_in_task("sst2", data_dir, tmp_path),
    )
    result = run(make_spec(data, model, epochs=0), tmp_path / "run")
    rows = data.read("validation")[::8].sort_values("text", key=lambda texts: texts.str.len())
    assert (
        read(tmp_path / "run")["prediction"][rows.index].tolist() == stock_logits(model, rows).argmax(axis=1).tolist()
    )
    assert result.splits["validation"].metrics["accuracy"] == pytest.approx(100 * 794 / 872)  # its model card
    assert result.splits["validation"].subset == ""


@pytest.mark.slow
def test_an_untrained_checkpoint_answers_squad_as_a_stock_reference_does(data_dir, tmp_path):
    name, whole = "distilbert/distilbert-base-cased-distilled-squad", load_built_in_task("squad", data_dir, tmp_path)
    rows = whole.read("validation")[::600].reset_index(drop=True)
    data = store_dataset(whole.task, {"train": rows, "validation": rows}, "test", tmp_path)
    result = run(make_spec(data, name, epochs=0, max_length=128, stride=32), tmp_path / "run")
    model = transformers.AutoModelForQuestionAnswering.from_pretrained(name).eval()
    tokenizer, expected = transformers.AutoTokenizer.from_pretrained(name), []
    options = {"max_length": 128, "stride": 32, "truncation": "only_second", "padding": True, "return_tensors": "pt"}
    for row in rows.itertuples():
        windows = tokenizer(row.text.strip(), row.text2, return_overflowing_tokens=True, **options)
        with torch.no_grad():
            output = model(windows["input_ids"], windows["attention_mask"])
        spans = []
        for index, window in enumerate(windows.encodings):
            starts, ends = output.start_logits[index].tolist(), output.end_logits[index].tolist()
            inside = [token for token, owner in enumerate(window.sequence_ids) if owner == 1]
            pairs = [(start, end) for start in inside for end in inside if 0 <= end - start < 30]
            spans += [(starts[s] + ends[e], row.text2[window.offsets[s][0] : window.offsets[e][1]]) for s, e in pairs]
        expected.append(max(spans)[1])
    assert read(tmp_path / "run")["prediction"].tolist() == expected
    assert result.splits["validation"].subset == "18 of 10,570 rows"


def test_the_same_spec_gives_the_same_predictions_whatever_ran_before(tmp_path):
    data = small_dataset(tmp_path)
    run(make_spec(data), tmp_path / "first")
    run(make_spec(data, seed=2), tmp_path / "other")
    run(make_spec(small_dataset(tmp_path, "squad_v2"), istar={"weight": 1}), tmp_path / "between")
    run(make_spec(data), tmp_path / "again")
    first, other, again = (np.stack(read(tmp_path / name)["logits"]) for name in ("first", "other", "again"))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_recorded_geometry_is_that_of_stock_hidden_states_without_padding(tmp_path):
    data = small_dataset(tmp_path, validation=40)
    run(make_spec(data, geometry_only=True), tmp_path / "run")
    texts = list(data.read("validation")["text"])
    batch = transformers.AutoTokenizer.from_pretrained(TINY)(texts, padding=True, return_tensors="pt")
    with torch.no_grad():
        states = transformers.AutoModel.from_pretrained(TINY)(**batch, output_hidden_states=True).hidden_states
    found = read(tmp_path / "run", "geometry").set_index(["tokens", "layer"])
    for layer in (1, 2):
        for tokens, points in (("all", states[layer][batch["attention_mask"].bool()]), ("pooled", states[layer][:, 0])):
            assert found.at[(tokens, layer), "points"] == len(points)
            spectrum = np.linalg.eigvalsh(np.cov(points.T))[::-1]
            np.testing.assert_allclose(found.at[(tokens, layer), "spectrum"], spectrum, atol=1e-4)
            expected = measure_geometry(points)["isoscore"]
            assert found.at[(tokens, layer), "isoscore"] == pytest.approx(expected, abs=1e-5)


def test_a_shared_snapshot_is_the_one_that_the_run_would_have_taken(shrunken, tmp_path):
    data, model = small_dataset(tmp_path, train=8), shrunken("bert")
    changes = [{"seed": 2}, {"max_length": 8}, {"from_scratch": True}, {"transfer_layers": 1}, {"geometry_only": True}]
    specs = [make_spec(data, model, **own) for own in changes]
    specs += [make_spec(small_dataset(tmp_path, validation=20), model), make_spec(data, shrunken("roberta"))]
    for spec in specs:
        snapshots.Snapshots._measure_once.cache_clear()
        run(spec, tmp_path / "alone")
        snapshots.Snapshots._measure_once.cache_clear()
        run(make_spec(data, model), tmp_path / "first")
        run(spec, tmp_path / "second")
        assert len({(tmp_path / own / "geometry.parquet").read_bytes() for own in ("alone", "second")}) == 1


@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_a_frozen_encoder_is_measured_once_and_ends_as_recorded(shrunken, tmp_path, monkeypatch, family):
    data, passes, measure = small_dataset(tmp_path), [], snapshots.Snapshots._measure
    spec = make_spec(data, shrunken(family), freeze_encoder=True, weight_decay=0.1, keep_weights=True)
    snapshots.Snapshots._measure_once.cache_clear()
    monkeypatch.setattr(snapshots.Snapshots, "_measure", lambda *a, **k: passes.append(1) or measure(*a, **k))
    recorded = run(spec, tmp_path / "run").details.geometry
    assert len(passes) == 1
    measured = run(
        make_spec(data, tmp_path / "run" / "weights", geometry_only=True), tmp_path / "kept"
    ).details.geometry
    assert recorded["all"] == pytest.approx(measured["all"], rel=1e-4)


@pytest.mark.parametrize("frozen", [False, True])
def test_rows_scored_during_the_last_snapshot_and_after_it_both_have_stock_logits(
    shrunken, tmp_path, monkeypatch, frozen
):
    monkeypatch.setattr(state_sample, "ROWS", 20)
    data = small_dataset(tmp_path, "sample_entailment", validation=50)
    settings = {"epochs": 2, "learning_rate": 0.01, "max_eval_rows": 30, "freeze_encoder": frozen}
    run(make_spec(data, shrunken("bert"), keep_weights=True, **settings), tmp_path / "run")
    found = read(tmp_path / "run")
    expected = stock_logits(tmp_path / "run" / "weights", data.read("validation").loc[found["row"]])
    np.testing.assert_allclose(np.stack(found["logits"]), expected, atol=1e-5)


@pytest.mark.parametrize(("family", "task"), [("bert", "race"), ("llama", "sample_similarity")])
def test_a_sample_of_the_tokens_has_the_same_geometry_on_the_stock_path(shrunken, tmp_path, monkeypatch, family, task):
    monkeypatch.setattr(state_sample, "TOKENS", 100)
    spec, found = make_spec(small_dataset(tmp_path, task), shrunken(family), max_length=48), {}
    for requested in ("packed", "stock"):
        monkeypatch.setenv("EVALCORE_PATH", requested)
        path = run(spec, tmp_path / requested).provenance.path
        found[path] = read(tmp_path / requested, "geometry").query("moment == 'before'")[list(SCALARS)]
    assert found["stock"]["points"].max() == 100
    pd.testing.assert_frame_equal(found["trimmed"], found["stock"], rtol=1e-3)


def test_a_holdout_is_never_trained_on_and_is_the_same_for_every_seed(tmp_path):
    data = small_dataset(tmp_path, train=100)
    one, two = (select_rows(make_spec(data, seed=seed, holdout=0.2, max_train_rows=50)) for seed in (1, 2))
    assert (len(one["train"]), len(one["holdout"])) == (50, 20)
    assert one["train"].index.intersection(one["holdout"].index).empty
    pd.testing.assert_frame_equal(one["holdout"], two["holdout"])


def test_the_best_epoch_is_the_one_reported(tmp_path):
    data, scores = small_dataset(tmp_path, "sample_similarity", 24, 60), []
    same = {"schedule": "constant", "learning_rate": 3e-3}
    for epochs in (1, 2, 3, 4):
        scores.append(
            run(make_spec(data, epochs=epochs, **same), tmp_path / "run").splits["validation"].metrics["spearman"]
        )
    best = run(make_spec(data, epochs=4, pick_epoch="best", **same), tmp_path / "best")
    assert (best.details.epoch, best.epoch_picked_on) == (np.argmax(scores) + 1, "validation")
    assert best.splits["validation"].metrics["spearman"] == max(scores)


@pytest.mark.parametrize("stop", [2, 4, 12], ids=["within an epoch", "between epochs", "after the last step"])
def test_a_stopped_run_resumes_to_the_very_same_files(shrunken, tmp_path, monkeypatch, stop):
    spec = make_spec(
        small_dataset(tmp_path), shrunken("bert"), epochs=3, istar={"weight": 1}, pick_epoch="best", learning_rate=0.01
    )
    whole, steps = run(spec, tmp_path / "whole"), []
    monkeypatch.setattr(saving, "SAVE_SECONDS", 0)

    def report(progress):
        if progress.phase == "training" and steps[-1:] != [progress.fraction]:
            steps.append(progress.fraction)
            if len(steps) == stop:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(spec, tmp_path / "stopped", report, state_file=tmp_path / "state.pt")
    resumed = run(spec, tmp_path / "stopped", report, state_file=tmp_path / "state.pt")
    assert (len(steps), resumed.model_dump(exclude={"seconds", "cost"})) == (
        12,
        whole.model_dump(exclude={"seconds", "cost"}),
    )
    for name in ("predictions", "geometry", "curve"):
        assert len({(tmp_path / own / f"{name}.parquet").read_bytes() for own in ("whole", "stopped")}) == 1

    (tmp_path / "state.pt").write_bytes((tmp_path / "state.pt").read_bytes()[:5000])
    assert run(spec, tmp_path / "damaged", state_file=tmp_path / "state.pt").details.geometry == whole.details.geometry


def test_row_limits_are_recorded_and_progress_only_rises(tmp_path):
    reports = []
    result = run(
        make_spec(small_dataset(tmp_path), max_train_rows=20, max_eval_rows=10), tmp_path / "run", reports.append
    )
    assert (result.train_subset, result.splits["validation"].subset) == ("20 of 32 rows", "10 of 16 rows")
    fractions = [report.fraction for report in reports]
    assert fractions == sorted(fractions)
    assert fractions[-1] == pytest.approx(1)


def test_a_loss_that_is_not_finite_fails_the_run_with_its_step(tmp_path):
    with pytest.raises(EvalcoreError, match="not finite at step 1"):
        run(
            make_spec(small_dataset(tmp_path), istar={"weight": 1}, cosreg={"weight": 1}, model=broken(tmp_path)),
            tmp_path / "run",
        )


def broken(tmp_path):
    model = transformers.AutoModel.from_pretrained(TINY)
    torch.nn.init.constant_(model.pooler.dense.bias, torch.nan)
    model.save_pretrained(tmp_path / "broken")
    transformers.AutoTokenizer.from_pretrained(TINY).save_pretrained(tmp_path / "broken")
    return tmp_path / "broken"


def test_a_run_works_without_streamlit_and_datasets(tmp_path):
    program = """
import sys; from pathlib import Path
sys.modules.update(streamlit=None, datasets=None)
from tests.support import make_spec, run, small_dataset
folder = Path(sys.argv[1]); run(make_spec(small_dataset(folder)), folder / "run")"""
    subprocess.run([sys.executable, "-c", program, tmp_path], cwd=ROOT, check=True)
    assert len(read(tmp_path / "run")) == 16


@pytest.mark.parametrize(("train", "moments"), [(4, 2), (32, 4)])
def test_geometry_is_measured_on_the_way_unless_that_would_take_long_beside_the_training(tmp_path, train, moments):
    spec = make_spec(small_dataset(tmp_path, train=train, validation=16), epochs=3)
    run(spec, tmp_path / "run")
    assert read(tmp_path / "run", "geometry")["progress"].nunique() == moments
