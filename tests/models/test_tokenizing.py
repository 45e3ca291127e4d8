from functools import cache

import numpy as np
import pytest
import transformers

from evalcore.models import tokenizing
from evalcore.models.tokenizing import plain_tokens, tokenize_pairs, tokens_with_offsets
from tests.support import FAMILIES, TINY

TOKENIZERS = [TINY, FAMILIES["roberta"], FAMILIES["albert"], "google-t5/t5-small", "in Python"]
WORDS = ["a", "film", "Naïve", "unbelievably", "don't", "3.5", "東京", "—"]


@cache
def load(name):
    return transformers.ByT5Tokenizer() if name == "in Python" else transformers.AutoTokenizer.from_pretrained(name)


def texts(count, seed, longest=14):
    random = np.random.default_rng(seed)
    return [" ".join(random.choice(WORDS, random.integers(1, longest))) for _ in range(count)]


@pytest.mark.parametrize("name", TOKENIZERS)
@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("max_length", [16, 17])
@pytest.mark.parametrize("count", [1, 2])
def test_texts_are_cut_and_joined_as_the_tokenizer_does_it(name, side, max_length, count, monkeypatch):
    tokenizer, columns = load(name), [texts(150, seed) for seed in range(count)]
    monkeypatch.setattr(tokenizer, "truncation_side", side)
    ours, cut = tokenize_pairs(tokenizer, columns, max_length)
    stock = tokenizer(*columns, truncation=True, max_length=max_length)
    assert [tokens.ids.tolist() for tokens in ours] == stock["input_ids"]
    if "token_type_ids" in stock:
        assert [tokens.types.tolist() for tokens in ours] == stock["token_type_ids"]
    assert 0 < cut == sum(len(ids) > max_length for ids in tokenizer(*columns)["input_ids"])


@pytest.mark.parametrize("name", TOKENIZERS[:3])
def test_a_long_text_is_tokenized_in_pieces_with_the_same_result(name, monkeypatch):
    monkeypatch.setattr(tokenizing, "_PIECE_CHARACTERS", 50)
    tokenizer, long = load(name), [*texts(5, 0, longest=200), ""]
    stock = tokenizer(long, add_special_tokens=False, return_offsets_mapping=True)
    assert [ids.tolist() for ids in plain_tokens(tokenizer, long)] == stock["input_ids"]
    ours = tokens_with_offsets(tokenizer, long)
    for text, (_, offsets), expected in zip(long, ours, stock["offset_mapping"], strict=True):
        assert [text[a:b].strip() for a, b in offsets] == [text[a:b].strip() for a, b in expected]
