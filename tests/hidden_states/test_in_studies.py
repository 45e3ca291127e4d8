"""Geometry as columns, exports and data frames, from real runs."""

import io

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from scipy import stats

import evalcore
from evalcore.analysis.similarity import moved_layers, similarities
from evalcore.hidden_states.measures import measure_geometry
from evalcore.report.charts import Charts, sheet_of
from evalcore.report.exports import FORMATS
from evalcore.runs.kept_states import pack_states
from tests import inline
from tests.report.printed import exported
from tests.support import TINY

SHORT = {"epochs": 1, "max_train_rows": 64, "learning_rate": 1e-3}


def mean_length(states):
    return np.linalg.norm(states, axis=1).mean()


def stock_states(folder, texts):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModel.from_pretrained(folder).eval()
    with torch.no_grad():
        return [model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0] for text in texts]


@pytest.mark.parametrize("recipe", [{"probe": True}, {"pooling": "mean", "keep_weights": True} | SHORT])
def test_the_pooled_state_is_what_the_head_reads(workspace, recipe):
    results = inline.run(workspace, tasks=["sample_reviews"], seeds=[1], recipes=[{"model": TINY} | recipe])
    folder = TINY if "probe" in recipe else results.files[results.runs[0].run].folder / "weights"

    pooled = evalcore.states("s", pooled=True)
    every = stock_states(folder, pooled.index.get_level_values("text"))
    means = torch.stack([states.mean(dim=0) for states in every])
    np.testing.assert_allclose(pooled, means, atol=5e-3)
    assert len(pooled) == results.runs[0].result.splits["validation"].rows
    measured = evalcore.geometry("s").query("reported and tokens == 'pooled' and layer == 2")
    assert measured["isoscore"].item() == pytest.approx(measure_geometry(means)["isoscore"], rel=1e-3)

    tokens = evalcore.states("s")[:20]
    every = stock_states(folder, tokens.index.get_level_values("text"))
    positions = tokens.index.get_level_values("position")
    np.testing.assert_allclose(tokens, [states[at] for states, at in zip(every, positions, strict=True)], atol=5e-3)


def test_a_measure_is_a_column_with_a_verdict_that_changes_no_other(workspace):
    recipes = [{"name": "plain", "model": TINY}, {"name": "I-STAR", "model": TINY, "istar": {"weight": 30}}]
    fields = {
        "tasks": ["sample_reviews"],
        "seeds": [1, 2, 3],
        "training": SHORT | {"batch_size": 8},
        "recipes": recipes,
    }
    (before,) = inline.run(workspace, **fields).read().verdicts("plain")

    fields |= {
        "columns": ["isoscore", "pooled_cka@1"],
        "metrics": {"length": {"function": mean_length, "states": True}},
    }
    planned = inline.plan(workspace, **fields)
    assert not planned.missing
    results = inline.run(workspace, planned).read()
    sheet = sheet_of(results, "plain")
    score, isotropy, *_ = sheet.verdicts
    assert (score, isotropy.outcome) == (before, "higher")
    assert not sheet.table.best(isotropy.key)

    geometry = evalcore.geometry("s")
    last = geometry.query("reported and tokens == 'all' and layer == 2").groupby("recipe")
    table = evalcore.table("s")
    name = results.columns[0].title
    assert table[f"{name} IsoScore"].to_dict() == last["isoscore"].median().to_dict()
    assert table[f"{name} length"].to_dict() == last["length"].median().to_dict()
    assert last["length"].first()["plain"] == pytest.approx(mean_length(evalcore.states("s", "plain").to_numpy()))
    assert (table[f"{name} CKA with the start (pooled, layer 1)"] < 1).all()

    for chart in ("layers", "over-training"):
        lines = [
            line for line in Charts(sheet, results).draw(chart).data if line.name == "I-STAR" and line.xaxis == "x"
        ]
        assert table.at["I-STAR", f"{name} IsoScore"] in [line.y[-1] for line in lines]

    contents = exported(sheet, results)
    printed = f"{table.at['I-STAR', f'{name} IsoScore']:.4f}"
    assert all(printed.encode() in contents[format] for format in ("latex", "md", "json", "html"))
    assert "↗".encode() in contents["md"]
    written = pd.read_csv(io.BytesIO(FORMATS["geometry"].content(sheet, results)))
    np.testing.assert_allclose(written["effective_rank"], geometry["effective_rank"])
    assert "I-STAR with plain" in {trace.name for trace in Charts(sheet, results).draw("similarity").data}


@pytest.mark.parametrize(
    ("columns", "model", "message"),
    [
        (["isoscor"], TINY, "Did you mean 'isoscore'"),
        (["isoscore@3"], TINY, "the last is 2"),
        (["isoscore"], "tfidf", "needs a recipe that scores with a transformer"),
    ],
)
def test_a_column_that_would_stay_empty_is_refused(workspace, columns, model, message):
    with pytest.raises(evalcore.EvalcoreError, match=message):
        inline.plan(workspace, tasks=["sample_reviews"], recipes=[model], columns=columns)


def test_only_the_layers_that_a_method_moves_are_named():
    random = np.random.default_rng(0)

    def study(shift):
        shared, method = random.normal(size=(2, 4, 64, 16))
        method[:2] = 0

        def run(is_moved):
            states = (shared + 0.3 * random.normal(size=shared.shape) + shift * is_moved * method).astype(np.float32)
            origins = {"rows": np.arange(64), "positions": None, "token_ids": None}
            return pd.DataFrame(
                [{"layer": layer} | pack_states(points) | origins for layer, points in enumerate(states)]
            )

        return similarities({name: {seed: run(name == "b") for seed in range(5)} for name in "ab"})

    assert moved_layers(study(0.4)) == [2, 3]
    assert sum(bool(moved_layers(study(0))) for _ in range(20)) <= stats.binom.ppf(0.95, 20, 0.05)
