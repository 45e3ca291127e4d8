"""A model that needs no download, for checking a device."""

import re
from collections.abc import Iterable
from typing import Any

import torch
import transformers

SPECIAL_TOKENS = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")


def word_tokenizer(texts: Iterable[str]) -> Any:
    """Build a tokenizer with one token for each word of these texts."""
    words = sorted({"a", "b", *re.findall(r"\w+|\S", " ".join(texts).lower())})
    return transformers.BertTokenizer({word: index for index, word in enumerate([*SPECIAL_TOKENS, *words])})


def tiny_bert(tokenizer: Any, dropout: float) -> Any:
    """Build a BERT with fixed weights. Its attention heads have BERT-base's size, so they use the same kernels."""
    config = transformers.BertConfig(
        vocab_size=len(tokenizer),
        hidden_size=128,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=128,
        max_position_embeddings=128,
        hidden_dropout_prob=dropout,
        attention_probs_dropout_prob=dropout,
        initializer_range=0.05,
    )
    torch.manual_seed(0)
    return transformers.BertForSequenceClassification(config)
