"""Adapting an encoder to one's own texts."""

import pandas as pd
import pytest
import torch
import transformers

import evalcore
from evalcore.errors import EvalcoreError
from evalcore.models.batch import to_device
from evalcore.pretraining.training.objectives import MaskedTokens
from evalcore.pretraining.training.setup import initial_model, prepare_corpus
from tests import inline
from tests.support import ROOT, TINY, small_pretraining

NO_SHAPE = dict.fromkeys(("layers", "width", "heads"))


def test_the_loss_is_that_of_transformers_own_collator_and_model(tmp_path):
    spec = small_pretraining(tmp_path, source=TINY, start_from=TINY, **NO_SHAPE).model_copy(update={"is_masked": True})
    prepare_corpus(spec, tmp_path / "corpus", lambda progress: None)
    tokenizer = transformers.AutoTokenizer.from_pretrained(TINY)
    objective = MaskedTokens(spec, initial_model(spec, tokenizer), tokenizer, tmp_path / "corpus")
    windows = torch.arange(4).numpy()

    torch.manual_seed(1)
    texts = [[tokenizer.cls_token_id, *ids, tokenizer.sep_token_id] for ids in objective.train.read(windows).tolist()]
    collated = transformers.DataCollatorForLanguageModeling(tokenizer)(texts)
    expected = transformers.AutoModelForMaskedLM.from_pretrained(TINY)(**collated).loss.item()

    torch.manual_seed(1)
    items = objective.items(windows)
    network = objective.network.eval()
    for parts in ([items], [items[:2], items[2:]]):
        losses = []
        for part in parts:
            sequences = objective.inputs.sequences(part)
            batch = network.collate(sequences)
            batch.arrays.update(network.loss_arrays(sequences, part, batch))
            (batch,) = to_device([batch], network.device)
            losses.append(network.loss(network(batch), batch).item())
        assert sum(losses) / len(parts) == pytest.approx(expected, rel=1e-5)


def test_an_encoder_is_adapted_without_the_scored_texts_and_then_named_by_a_recipe(workspace, tmp_path):
    file = ROOT / "examples" / "reviews.csv"
    fields = {"data": {"reviews": str(file)}, "tasks": ["reviews"], "seeds": [1]}
    inline.run(workspace, **fields, recipes=[{"name": "TF-IDF", "model": "tfidf"}])
    settings = {"corpus": file, "start_from": TINY, "steps": 20, "context": 32, "batch_size": 8, "learning_rate": 1e-3}
    for name, more in {"ours": {"leave_out": "s"}, "leaky": {"steps": 1}}.items():
        evalcore.pretrain(evalcore.Pretraining(name=name, **settings | more), workspace=workspace.root)

    scored = set(evalcore.predictions("s", workspace=workspace.root)["text"])
    smaller = min(workspace.data.glob("*.txt"), key=lambda path: path.stat().st_size)
    kept = set(smaller.read_text(encoding="utf-8").splitlines())
    assert not kept & scored
    assert len(kept) > len(pd.read_csv(file)) / 2

    def adapted(name):
        return fields | {"name": name, "recipes": [{"name": name, "model": f"pretrained:{name}", "probe": True}]}

    assert inline.run(workspace, **adapted("ours")).runs[0].result
    with pytest.raises(EvalcoreError, match="adapted to texts that reviews scores"):
        inline.plan(workspace, **adapted("leaky"))
