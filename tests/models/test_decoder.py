import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from sklearn.metrics import matthews_corrcoef

from evalcore.data.catalogue import find_task
from evalcore.data.dataset import store_dataset
from evalcore.errors import EvalcoreError
from evalcore.models import vocabulary
from evalcore.models.zero_shot import best_threshold
from evalcore.training.methods import build_methods
from tests.models.test_network import without_dropout
from tests.support import DISTILGPT2, GPT2, TINY, forward, make_spec, quick_network, small_dataset, term


def network_and_inputs(tmp_path, model, task, rows=None, **settings):
    spec = make_spec(small_dataset(tmp_path, task), model, **settings)
    network, data = quick_network(spec), spec.data.read("train")
    return network, network.encode(
        data[: len(next(iter(rows.values())))].assign(**rows) if rows else data, spec.training
    )


def spelt(network, inputs, item=0):
    names = dict(zip(network.specials, ("<s>", "$", "<e>"), strict=True))
    return ["".join(names.get(i) or network.tokenizer.decode(i) for i in own.ids.tolist()) for own in inputs.item(item)]


@pytest.mark.parametrize(
    ("task", "rows", "expected"),
    [
        ("sample_reviews", {"text": ["Good."]}, ["<s>Good.<e>"]),
        ("sample_entailment", {"text": ["B"], "text2": ["A"]}, ["<s>B$A<e>"]),
        ("sample_similarity", {"text": ["B"], "text2": ["A"]}, ["<s>A$B<e>", "<s>B$A<e>"]),
        (
            "story_cloze",
            {"text": ["C."], "text2": ["Q?"], "options": [["x", "y"]]},
            ["<s>C. Q?$ x<e>", "<s>C. Q?$ y<e>"],
        ),
        ("sample_reviews", {"text": ["a b c d e f g h"]}, ["<s>a b c d e f<e>"]),
        ("sample_entailment", {"text": ["a b c d e f"], "text2": ["x"]}, ["<s>a b c d$x<e>"]),
        (
            "story_cloze",
            {"text": ["a b c d"], "text2": ["q"], "options": [["x", "y z w"]]},
            ["<s>a q$ x<e>", "<s>a q$ y z w<e>"],
        ),
    ],
    ids=["one text", "entailment", "similarity", "choice", "long text", "long premise", "long context"],
)
def test_decoder_inputs_are_laid_out_and_truncated_as_in_the_paper(shrunken, tmp_path, task, rows, expected):
    assert spelt(*network_and_inputs(tmp_path, shrunken("gpt2"), task, rows, max_length=8)) == expected


@pytest.mark.parametrize("model", ["gpt2", "bert"])
def test_an_option_is_refused_rather_than_cut(shrunken, tmp_path, model):
    with pytest.raises(EvalcoreError, match="Row 1 of Story Cloze has an option that is 2 tokens too long"):
        network_and_inputs(
            tmp_path, shrunken(model), "story_cloze", {"options": [["a", "a b c d e f g"]]}, max_length=8
        )


def test_text_that_spells_a_special_token_stays_text_also_after_fine_tuning(shrunken, tmp_path):
    rows, model = {"text": ["a <|extract|> <|start|> <|endoftext|>"]}, shrunken("gpt2")
    for _ in range(2):
        network, inputs = network_and_inputs(tmp_path, model, "sample_reviews", rows)
        assert (network.specials, inputs.item(0)[0].ids[1:-1].max() < 50256) == ((50257, 50258, 50259), True)
        network.save(model := tmp_path / f"kept{len(str(model))}")


def test_the_new_embeddings_are_drawn_from_the_seed_and_learn(shrunken, tmp_path):
    network, inputs = network_and_inputs(tmp_path, shrunken("llama"), "sample_entailment")
    other, _ = network_and_inputs(tmp_path, shrunken("llama"), "sample_entailment", seed=2)
    table = network.model.get_input_embeddings().weight
    assert table[-3:].std().item() == pytest.approx(0.02, rel=0.25)
    assert not torch.equal(table[-3:], other.model.get_input_embeddings().weight[-3:])
    forward(network, inputs.sequences(np.arange(4))).logits.sum().backward()
    assert table.grad[-3:].abs().sum(dim=1).min() > 0


def test_a_similarity_is_the_same_when_the_texts_are_swapped(shrunken, tmp_path):
    long, short = "one two three four five six seven eight nine ten", "a b c d e f g"
    rows = {"text": [long, short, long], "text2": [short, long, "other"]}
    network, inputs = network_and_inputs(tmp_path, shrunken("llama"), "sample_similarity", rows, max_length=14)
    one, swapped, other = (forward(network.eval(), inputs.item(index)).logits for index in range(3))
    assert one == swapped != other


@pytest.mark.parametrize(
    ("family", "path"), [("gpt2", "trimmed"), ("llama", "trimmed"), ("gemma2", None), ("openai-gpt", "grouped")]
)
def test_both_losses_and_their_gradients_equal_stock_one_sequence_at_a_time(
    shrunken, tmp_path, monkeypatch, family, path
):
    monkeypatch.setattr(vocabulary, "CHUNK_LOGITS", 50257 * 16)
    spec = make_spec(small_dataset(tmp_path, "sample_entailment"), shrunken(family), aux_lm={})
    network = without_dropout(quick_network(spec))
    inputs, (objective,) = network.encode(spec.data.read("train"), spec.training), build_methods(spec).values()
    assert path in (network.layout, None)
    sequences = inputs.sequences(np.arange(4))
    ours = [forward(network, sequences).logits.square().sum(), term(objective, network, sequences)]
    stock = [0, 0]
    for sequence in sequences:
        ids = torch.tensor(sequence.ids).long()[None]
        stock[0] += network.model.score(network.model.base_model(ids).last_hidden_state[0, -1]).square().sum()
        targets = ids[0, 1:].masked_fill(ids[0, 1:] >= 50257, -100)
        stock[1] += torch.nn.functional.cross_entropy(network.model(ids).logits[0, :-1, :50257], targets) / 4
    torch.testing.assert_close(ours, stock, atol=1e-4, rtol=1e-4)
    gradients = [torch.autograd.grad(one + 0.5 * two, list(network.parameters())) for one, two in (ours, stock)]
    torch.testing.assert_close(*gradients, atol=2e-4, rtol=1e-3)


def test_log_probabilities_on_gpt2_agree_with_stock(tmp_path):
    rows = {
        "text": ["Ann was thirsty.", "It rained."],
        "text2": ["What did she do?", ""],
        "options": [["She drank some water.", "No."]] * 2,
    }
    network, inputs = network_and_inputs(tmp_path, GPT2, "story_cloze", rows, zero_shot=True, max_length=32)
    stock, tokenizer, expected = (
        transformers.AutoModelForCausalLM.from_pretrained(GPT2),
        transformers.AutoTokenizer.from_pretrained(GPT2),
        [],
    )
    for prompt in ("<|endoftext|>Ann was thirsty. What did she do?", "<|endoftext|>It rained."):
        for option in rows["options"][0]:
            ids = tokenizer(f"{prompt} {option}", return_tensors="pt")["input_ids"]
            labels = ids.index_fill(1, torch.arange(len(tokenizer(prompt)["input_ids"])), -100)
            expected.append(-stock(ids, labels=labels).loss.item())
    assert forward(network.eval(), inputs.sequences(np.arange(2))).logits.flatten().tolist() == pytest.approx(
        expected, abs=1e-4
    )


def test_zero_shot_sentiment_and_acceptability_agree_with_stock(tmp_path):
    stock, tokenizer = (
        transformers.AutoModelForCausalLM.from_pretrained(DISTILGPT2),
        transformers.AutoTokenizer.from_pretrained(DISTILGPT2),
    )
    rows, found = pd.DataFrame({"text": ["a lovely film . "], "label": [1]}), {}
    for name in ("sst2", "cola"):
        spec = make_spec(
            store_dataset(find_task(name).task, {"train": rows}, "test", tmp_path),
            DISTILGPT2,
            zero_shot=True,
            max_length=16,
        )
        network = quick_network(spec).eval()
        found[name] = forward(network, network.encode(rows, spec.training).item(0)).logits[0].tolist()
    logits = stock(**tokenizer("<|endoftext|>a lovely film . very", return_tensors="pt")).logits
    words = tokenizer(" negative positive")["input_ids"]
    assert found["sst2"] == pytest.approx(logits[0, -1].log_softmax(0)[words].tolist(), abs=1e-4)
    ids = tokenizer("<|endoftext|>a lovely film .", return_tensors="pt")["input_ids"]
    assert found["cola"][1] == pytest.approx(-stock(ids, labels=ids).loss.item(), abs=1e-4)


def test_the_threshold_is_the_one_with_the_best_matthews():
    random = np.random.RandomState(0)
    labels = (random.rand(120) < 0.7).astype(int)
    values = (labels + random.randn(120)).round(1)
    best = max(matthews_corrcoef(labels, values > cut) for cut in np.unique(values))
    assert matthews_corrcoef(labels, values > best_threshold(values, labels)) == pytest.approx(best)


@pytest.mark.parametrize("model", ["gpt2", "llama", TINY])
def test_each_ablation_loads_the_right_weights_from_the_checkpoint(shrunken, tmp_path, model):
    def weights(**settings):
        network, _ = network_and_inputs(
            tmp_path, model if model == TINY else shrunken(model), "sample_reviews", **settings
        )
        base = network.model.base_model
        layers = [next(p for p in layer.parameters() if p.ndim > 1) for layer in network._stack]
        return [base.get_input_embeddings().weight[:1000], *layers]

    whole = weights()
    for settings, kept in (({"transfer_layers": 1}, 2), ({"transfer_layers": 0}, 1), ({"from_scratch": True}, 0)):
        same = [torch.equal(a, b) for a, b in zip(weights(**settings), whole, strict=True)]
        assert same == [True] * kept + [False] * (3 - kept)
