import numpy as np
import pytest
import torch

from evalcore.models.build import build_network
from evalcore.training.devices import prepare_device
from evalcore.training.evaluation import predict
from tests.support import make_spec, small_dataset


def scored(tmp_path, model, words, max_length=512, spoil=lambda network: None):
    """Return our logits, the stock model's on each whole sequence, and our share of its tokens."""
    data = small_dataset(tmp_path)
    prompt = {"template": "Review: {text}\nIt was", "labels": dict(zip(data.task.labels, words, strict=True))}
    spec = make_spec(data, model, prompt=prompt, shots=3, max_length=max_length)
    network = build_network(spec)
    rows = data.read("validation")
    inputs = network.encode(rows, spec.training)
    with torch.no_grad():
        items = (network.batch(inputs.item(index)) for index in range(len(inputs)))
        expected = np.concatenate([network(item, with_states=True).logits for item in items])
    tokens = []
    network.model.get_input_embeddings().register_forward_hook(lambda _, ids, __: tokens.append(ids[0].numel()))
    spoil(network)
    found = np.stack(predict(network, inputs, rows, prepare_device("cpu"))["logits"])
    return found, expected, sum(tokens) / inputs.lengths.sum()


@pytest.mark.parametrize("family", ["llama", "gemma2", "distilgpt2"])
@pytest.mark.parametrize("words", [["bad", "good"], ["not good at all", "very good"]], ids=["one token", "several"])
def test_the_examples_and_the_row_are_run_once(tmp_path, shrunken, family, words):
    found, expected, share = scored(tmp_path, shrunken(family), words)
    np.testing.assert_allclose(found, expected, atol=2e-4)
    assert share < 0.45


def test_rows_that_are_cut_share_nothing(tmp_path, shrunken):
    data = small_dataset(tmp_path)
    spec = make_spec(data, shrunken("llama"), prompt="Review: {text}\nIt was", shots=3, max_length=512)
    middle = int(np.median(build_network(spec).encode(data.read("validation"), spec.training).lengths))
    found, expected, _ = scored(tmp_path, shrunken("llama"), ["negative", "not negative"], middle)
    np.testing.assert_allclose(found, expected, atol=2e-4)


def test_a_model_whose_cache_gives_other_states_takes_the_stock_pass(tmp_path, shrunken):
    def forget_the_cache(network):
        def without(module, args, kwargs):
            return args, kwargs | {"past_key_values": None}

        network.model.base_model.register_forward_pre_hook(without, with_kwargs=True)

    found, expected, share = scored(tmp_path, shrunken("llama"), ["bad", "good"], spoil=forget_the_cache)
    np.testing.assert_allclose(found, expected, atol=2e-4)
    assert share > 1
