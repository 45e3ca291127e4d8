"""A probe reads a sentence-transformers model as that library does."""

import json
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

from evalcore.data.user.config import DatasetConfig
from evalcore.errors import EvalcoreError
from evalcore.models.build import build_network
from evalcore.planning.checkpoints import local_checkpoint
from evalcore.report import model_export
from evalcore.runners.predicting import predict_file
from evalcore.training.devices import prepare_device
from evalcore.training.frozen_states import FrozenStates
from tests import inline

ROWS = pd.DataFrame(
    {
        "text": [f"{word} film number {row}" + " indeed" * row for row in range(20) for word in ("Good", "Bad")],
        "label": [0, 1] * 20,
    }
)


def saved_model(folder, base, pooling="mean", include_prompt=True):
    torch.manual_seed(0)
    transformer = modules.Transformer(str(base))
    width = transformer.get_embedding_dimension()
    parts = [transformer, modules.Pooling(width, pooling, include_prompt), modules.Dense(width, 6), modules.Normalize()]
    SentenceTransformer(modules=parts, prompts={"topic": "The topic of: "}, default_prompt_name="topic").save(
        str(folder)
    )
    config = folder / "sentence_bert_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"max_seq_length": 20}))
    return folder


def states(workspace, model, **settings):
    plan = inline.plan(workspace, data={"own": ROWS}, recipes=[{"model": str(model), "probe": True} | settings])
    (spec,) = plan.specs
    return FrozenStates(build_network(spec), spec, prepare_device("cpu")).features(ROWS, [-1])[0], plan


@pytest.mark.parametrize(("pooling", "include_prompt"), [("mean", True), ("mean", False), ("cls", True)])
def test_the_vectors_are_the_librarys(workspace, tmp_path, shrunken, pooling, include_prompt):
    folder = saved_model(tmp_path / "model", shrunken("bert"), pooling, include_prompt)
    reference = SentenceTransformer(str(folder), device="cpu")
    ours, plan = states(workspace, folder)
    assert ours == pytest.approx(reference.encode(ROWS["text"].tolist()), abs=1e-5)
    assert any("puts 'The topic of: ' before each text" in note.text for note in plan.notes)
    assert plan.specs[0].training.prefix == "The topic of: "  # This tokenizer would not show a lost space.
    for prefix in ("query: ", ""):
        expected = reference.encode(ROWS["text"].tolist(), prompt=prefix)
        assert states(workspace, folder, prefix=prefix)[0] == pytest.approx(expected, abs=1e-5)


def test_an_exported_probe_keeps_the_prompt_and_the_modules(workspace, tmp_path, shrunken):
    recipe = {"model": str(saved_model(tmp_path / "model", shrunken("bert"))), "probe": True, "keep_weights": True}
    results = inline.run(workspace, data={"own": ROWS}, recipes=[recipe])
    with mock.patch.object(model_export, "in_subprocess", lambda function: function):
        model_export.choose_run(results.read(), None, None, None).write(tmp_path / "export")
    run = results.runs[0].run
    results.examples(run, "validation")[["text"]].to_csv(tmp_path / "new.csv", index=False)
    predicted, _ = predict_file(local_checkpoint(tmp_path / "export"), DatasetConfig(train=str(tmp_path / "new.csv")))
    assert np.allclose(predicted["confidence"], results.probabilities(run, "validation").max(axis=1), atol=1e-4)


def test_a_module_that_cannot_be_followed_is_refused_and_the_advice_works(workspace, tmp_path, shrunken):
    folder = saved_model(tmp_path / "model", shrunken("bert"))
    listing = folder / "modules.json"
    listing.write_text(listing.read_text().replace('.Normalize"', '.Whitening"'))
    with pytest.raises(EvalcoreError, match=r"a Whitening module.*`modules: false`"):
        states(workspace, folder)
    assert states(workspace, folder, probe={"modules": False})[0].shape[1] > 6
