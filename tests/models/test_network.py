import numpy as np
import pytest
import torch
import transformers

from evalcore.errors import EvalcoreError
from evalcore.models.batch import to_device
from evalcore.models.build import build_network
from evalcore.models.collation import StaticShape, collate
from evalcore.models.facts import inspect_checkpoint
from evalcore.models.inputs import Tokens
from evalcore.models.packed.attention import PackedAttention
from evalcore.models.packed.dropout import dropout
from tests.support import FAMILIES, TINY, checkpoint, make_spec, quick_network, small_dataset


def without_dropout(network):
    for module in network.modules():
        for name in ("p", "dropout_prob", "attention_dropout"):
            if isinstance(getattr(module, name, None), float):
                setattr(module, name, 0.0)
    return network.train()


@pytest.mark.parametrize("layout", ["stock", "grouped", "quickest", "static"])
@pytest.mark.parametrize("task", ["sample_entailment", "sample_similarity"])
@pytest.mark.parametrize("family", FAMILIES)
def test_loss_and_gradients_equal_the_stock_padded_models(shrunken, tmp_path, family, task, layout):
    spec = make_spec(small_dataset(tmp_path, task), shrunken(family))
    network, rows = without_dropout(quick_network(spec)), spec.data.read("train")
    rows.loc[:3, "text"] *= 9  # lengths far enough apart that the batch is split
    # ModernBERT's head reads the mean of all tokens, so its last layer cannot be trimmed.
    assert network.layout == ("packed" if family == "modernbert" else "trimmed")
    if layout in ("stock", "grouped"):
        network.layout, network._pass_cost = layout, 10
    inputs = network.encode(rows, spec.training)
    targets = torch.tensor(inputs.targets)
    if layout == "static":  # as for a CUDA graph, with more padding and with filler
        shape = StaticShape(128, int(inputs.lengths.sum()) + 300)
        batch = collate(inputs.sequences(np.arange(32)), "packed", network.tokenizer.pad_token_id, 0, shape=shape)
    else:
        batch = network.collate(inputs.sequences(np.arange(32)))
    assert (len(batch.groups) > 1) == (layout in ("grouped", "quickest"))
    ours = network.head.loss(network(*to_device([batch], network.device)).logits, targets)
    padded = network.tokenizer(
        list(rows["text"]), list(rows["text2"]), padding=True, truncation=True, max_length=128, return_tensors="pt"
    )
    stock = network.model(**padded, labels=targets).loss
    torch.testing.assert_close(ours, stock)
    gradients = [torch.autograd.grad(loss, list(network.parameters())) for loss in (ours, stock)]
    torch.testing.assert_close(*gradients, atol=2e-5, rtol=1e-3)


@pytest.mark.parametrize("family", FAMILIES)
def test_span_logits_and_states_are_the_same_when_packed(shrunken, tmp_path, family):
    spec = make_spec(small_dataset(tmp_path, "squad_v2"), shrunken(family))
    network = quick_network(spec).eval()
    sequences = network.encode(spec.data.read("train"), spec.training).sequences(np.arange(32))
    assert network.layout == "packed"

    def outputs(layout):
        network.layout, network._pass_cost = layout, 10
        output = network(batch := network.batch(sequences), with_states=True)
        rows = np.concatenate([start + np.arange(len(s.ids)) for start, s in zip(batch.starts, sequences, strict=True)])
        return [output.logits, *(layer[rows] for layer in output.states)]

    for layout in ("packed", "grouped"):
        torch.testing.assert_close(outputs(layout), outputs("stock"))


def test_a_model_that_packing_would_change_is_not_packed(tmp_path):
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    transformers.ConvBertModel(transformers.ConvBertConfig(embedding_size=32, **sizes)).save_pretrained(tmp_path / "m")
    transformers.AutoTokenizer.from_pretrained(TINY).save_pretrained(tmp_path / "m")
    assert quick_network(make_spec(small_dataset(tmp_path), tmp_path / "m")).layout in ("stock", "grouped")


def test_attention_with_dropout_has_the_mean_of_attention_without():
    torch.manual_seed(0)
    batch = collate([Tokens(np.ones(length, int)) for length in (9, 4, 3)], "packed", 0, 0)
    attention, states = PackedAttention(*to_device([batch], torch.device("cpu"))), torch.randn(3, 1, 2, 16, 8)
    draws = torch.stack([attention(*states, 0.3, 0.1, False, None) for _ in range(1000)])
    torch.testing.assert_close(draws.mean(dim=0), attention(*states, 0.3, 0, False, None), atol=0.05, rtol=0)
    assert draws.std(dim=0).min() > 0


def test_dropout_drops_its_share_keeps_the_mean_and_follows_torchs_seed():
    ones = torch.ones(1001, 999, requires_grad=True)
    torch.manual_seed(1)
    first, second = dropout(ones, 0.1), dropout(ones, 0.1)
    assert (first == 0).float().mean().item() == pytest.approx(0.1, abs=0.001)
    assert first.mean().item() == pytest.approx(1, abs=0.001)
    assert ((first == 0) & (second == 0)).float().mean().item() == pytest.approx(0.01, abs=0.001)
    assert torch.equal(torch.autograd.grad(first.sum(), ones)[0], first)
    torch.manual_seed(1)
    assert torch.equal(dropout(ones, 0.1), first)


def test_text_that_spells_a_special_token_stays_text(tmp_path):
    spec = make_spec(small_dataset(tmp_path))
    network = build_network(spec)
    rows = spec.data.read("train")[:1].assign(text="a [SEP] b [PAD]")
    ids = network.encode(rows, spec.training).item(0)[0].ids.tolist()
    assert ids.count(network.tokenizer.sep_token_id) == 1
    assert network.tokenizer.pad_token_id not in ids


def test_the_share_of_truncated_inputs_is_exact(tmp_path):
    spec = make_spec(small_dataset(tmp_path), max_length=8)
    rows = spec.data.read("train")[:4].assign(text=["a " * count for count in (5, 6, 7, 20)])
    inputs = build_network(spec).encode(rows, spec.training)
    assert (inputs.lengths.tolist(), inputs.truncated) == ([7, 8, 8, 8], 0.5)


def test_a_head_trained_on_another_task_is_reinitialised(tmp_path):
    stock = transformers.AutoModelForSequenceClassification.from_pretrained(TINY)
    torch.nn.init.constant_(stock.classifier.weight, 7)
    stock.save_pretrained(tmp_path / "tuned")
    transformers.AutoTokenizer.from_pretrained(TINY).save_pretrained(tmp_path / "tuned")
    data = small_dataset(tmp_path)
    one, two = (build_network(make_spec(data, tmp_path / "tuned", seed)).model for seed in (1, 2))
    assert one.classifier.weight.abs().max() < 1
    assert not torch.equal(one.classifier.weight, two.classifier.weight)
    assert torch.equal(one.bert.pooler.dense.weight, stock.bert.pooler.dense.weight)


def test_a_folder_without_its_tokenizer_is_refused(tmp_path):
    transformers.AutoModel.from_pretrained(TINY).save_pretrained(tmp_path)
    with pytest.raises(EvalcoreError, match="no tokenizer files"):
        inspect_checkpoint(checkpoint(str(tmp_path)))


def test_roberta_has_two_positions_fewer_than_its_table(shrunken):
    assert inspect_checkpoint(checkpoint(str(shrunken("roberta")))).max_length == 512
