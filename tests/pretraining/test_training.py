import math
import subprocess
import sys
from itertools import groupby

import numpy as np
import pytest
import torch
import transformers

from evalcore.errors import EvalcoreError
from evalcore.models.build import build_network
from evalcore.models.cleaning import Cleaning
from evalcore.pretraining.training.objectives import NextTokens
from evalcore.pretraining.training.run import pretrain
from evalcore.pretraining.training.setup import prepare_corpus
from evalcore.pretraining.training.tokens import TokenFile, permuted
from evalcore.training import saving
from evalcore.training.devices import prepare_device
from tests.support import GPT2, TINY, make_spec, read, small_dataset, small_pretraining


def tokens(folder, name):
    return np.fromfile(folder / f"{name}.bin", "<i4")


def prepared(folder, spec):
    prepare_corpus(spec, folder, lambda progress: None)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return [tokenizer.decode(tokens(folder, name), skip_special_tokens=True) for name in ("train", "heldout")]


@pytest.mark.parametrize("count", [1, 2, 5, 16, 17, 1000])
def test_the_permutation_has_every_index_once(count):
    assert sorted(permuted(np.arange(count), count, 1)) == list(range(count))


def test_the_permutation_is_uncorrelated_with_the_original_order():
    order = permuted(np.arange(5000), 5000, 1)
    others = [np.arange(5000), np.roll(order, 1), permuted(np.arange(5000), 5000, 2)]
    assert np.abs(np.corrcoef(order, others)[0, 1:]).max() < 0.05


def test_held_out_text_is_apart_and_shuffling_moves_whole_sentences_of_the_rest(tmp_path):
    sentences = [f"Mr. Kay counted {number}." for number in range(900)]
    (tmp_path / "a.txt").write_text("\n\n".join(" ".join(sentences[at : at + 6]) for at in range(0, 900, 6)))
    train, heldout = prepared(tmp_path / "plain", small_pretraining(tmp_path, tmp_path / "a.txt"))
    shuffled, same = prepared(tmp_path / "mixed", small_pretraining(tmp_path, tmp_path / "a.txt", order="shuffled"))
    numbers = [
        [int(own.split(".")[0]) for own in text.split("Mr. Kay counted ")[1:]] for text in (train, heldout, shuffled)
    ]
    assert sorted(numbers[0] + numbers[1]) == list(range(900))
    assert numbers[0] == sorted(numbers[0]) == sorted(numbers[2])
    assert np.mean(np.diff(numbers[2]) == 1) < 0.02
    assert (same, sorted(tokens(tmp_path / "mixed", "train"))) == (heldout, sorted(tokens(tmp_path / "plain", "train")))
    windows = TokenFile(tmp_path / "plain" / "train.bin", 32)
    epoch = windows.in_random_order(windows.windows, windows.windows, seed=1)
    assert sorted(epoch.tolist()) == list(range(windows.windows)) != epoch.tolist()


def test_perplexity_on_gpt2_agrees_with_stock(tmp_path):
    spec = small_pretraining(tmp_path, source=GPT2, tokenizer=GPT2, holdout=0.03)
    prepared(tmp_path / "corpus", spec)
    text, model = (
        TokenFile(tmp_path / "corpus" / "heldout.bin", 32),
        transformers.AutoModelForCausalLM.from_pretrained(GPT2),
    )
    windows = torch.from_numpy(text.read(np.arange(text.windows)))
    with torch.no_grad():
        expected = math.exp(model(windows, labels=windows).loss)
    objective = NextTokens(spec, model, transformers.AutoTokenizer.from_pretrained(GPT2), tmp_path / "corpus")
    assert objective.perplexity(prepare_device("cpu")) == pytest.approx(expected, rel=1e-4)
    assert expected < 200


class KilledError(BaseException):
    pass


@pytest.mark.parametrize("architecture", ["transformer", "lstm"])
def test_a_resumed_job_ends_with_the_very_same_weights(tmp_path, monkeypatch, architecture):
    spec = small_pretraining(tmp_path, architecture=architecture, gradient_accumulation=2)
    whole, seen = pretrain(spec, tmp_path / "whole"), []
    assert whole.perplexity[0] > whole.perplexity[10] > whole.perplexity[20]

    def report(progress):
        seen.append(round(progress.fraction * 20))
        if seen[-1] in (7, 13) and seen.count(seen[-1]) == 1:
            raise KilledError

    for seconds in (0, 1000):  # stopped just after a save, and then three steps after one
        monkeypatch.setattr(saving, "SAVE_SECONDS", seconds)
        with pytest.raises(KilledError):
            pretrain(spec, tmp_path / "stopped", report)
    assert pretrain(spec, tmp_path / "stopped", report).perplexity == whole.perplexity
    assert [step for step, _ in groupby(seen) if step] == [*range(1, 14), *range(10, 21)]
    assert len({(tmp_path / name / "step-20" / "model.safetensors").read_bytes() for name in ("whole", "stopped")}) == 1
    assert read(tmp_path / "stopped", "curve")["loss"].equals(read(tmp_path / "whole", "curve")["loss"])
    assert not (tmp_path / "stopped" / "working").exists()


def test_stock_transformers_loads_both_architectures_without_evalcore(tmp_path):
    results = [
        pretrain(small_pretraining(tmp_path, architecture=name), tmp_path / name) for name in ("transformer", "lstm")
    ]
    prepared(tmp_path / "corpus", small_pretraining(tmp_path))
    program = """
import sys, numpy, torch, transformers
sys.modules["evalcore"] = None
ids = numpy.fromfile("corpus/heldout.bin", "<i4")
ids = torch.tensor(ids[: len(ids) // 32 * 32]).long().view(-1, 32)
for name in ("transformer", "lstm"):
    model = transformers.AutoModelForCausalLM.from_pretrained(f"{name}/step-20", trust_remote_code=name == "lstm")
    print(model(ids, labels=ids).loss.exp().item())"""
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert list(map(float, printed.split())) == pytest.approx([own.perplexity[20] for own in results], rel=1e-4)


def test_cleaning_is_applied_again_at_fine_tuning_and_when_continuing(tmp_path):
    first = pretrain(small_pretraining(tmp_path, split_words=True), tmp_path / "first")
    start = tmp_path / "first" / "step-20"
    more = pretrain(small_pretraining(tmp_path, source=start, start_from=str(start), width=None), tmp_path / "more")
    assert more.perplexity[20] < more.perplexity[0] == pytest.approx(first.perplexity[20])
    spec = make_spec(small_dataset(tmp_path), tmp_path / "more" / "step-20", max_length=32)
    network = build_network(spec)
    assert network.text.cleaning == Cleaning(clean=True, split_words=True)
    ids = network.encode(spec.data.read("train")[:1].assign(text="I  don’t like cafÃ©s."), spec.training).item(0)[0].ids
    assert network.tokenizer.decode(ids[1:-1]) == "I do n't like cafés ."


def test_a_tokenizer_can_be_borrowed_from_an_encoder(tmp_path):
    pretrain(small_pretraining(tmp_path, source=TINY, tokenizer=TINY, steps=2), tmp_path / "run")
    network = build_network(make_spec(small_dataset(tmp_path), tmp_path / "run" / "step-2", max_length=32))
    assert network.specials.start == 30522


def test_a_changed_or_too_small_corpus_is_named(tmp_path):
    with pytest.raises(EvalcoreError, match=r"its held-out text has \d+ tokens, and a window takes 2048"):
        pretrain(small_pretraining(tmp_path, context=2048), tmp_path / "small")
    spec = small_pretraining(tmp_path)
    (tmp_path / "corpus.txt").write_text("something else")
    with pytest.raises(EvalcoreError, match="has changed or moved since the launch"):
        pretrain(spec, tmp_path / "changed")
