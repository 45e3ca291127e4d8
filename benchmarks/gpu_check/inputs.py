"""BERT-base with random weights, and random text of GLUE's lengths. A GPU's time depends on the sizes alone."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
import transformers

from evalcore.data.catalogue import find_task
from evalcore.training.checks.tiny_model import SPECIAL_TOKENS, word_tokenizer

_PERCENTILES = (0, 10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 99, 100)
LENGTHS = {
    "cola": (4, 7, 8, 9, 10, 10, 11, 12, 14, 17, 20, 25, 47),
    "sst2": (3, 4, 6, 7, 8, 10, 13, 16, 20, 27, 33, 44, 66),
    "mrpc": (19, 36, 41, 45, 50, 53, 57, 61, 64, 70, 74, 83, 103),
    "stsb": (10, 16, 18, 19, 21, 23, 25, 28, 35, 51, 60, 75, 125),
    "qqp": (11, 19, 21, 23, 25, 27, 30, 33, 38, 47, 55, 75, 128),
    "mnli": (8, 19, 25, 29, 33, 38, 43, 50, 57, 67, 77, 93, 128),
    "qnli": (15, 31, 36, 40, 44, 48, 52, 57, 63, 76, 87, 118, 128),
    "rte": (13, 33, 40, 45, 50, 56, 62, 72, 103, 128, 128, 128, 128),
}
"""Tokens at those percentiles, by bert-base-uncased's tokenizer and cut at 128. QQP, MNLI and QNLI are from samples."""
_WORDS = [f"w{index}" for index in range(30_522 - len(SPECIAL_TOKENS) - 2)]


def save_model(folder: Path, small: bool) -> None:
    """A `small` one is for a rehearsal."""
    sizes = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 128}
    torch.manual_seed(0)
    transformers.BertModel(transformers.BertConfig(**sizes if small else {})).save_pretrained(folder)
    word_tokenizer(_WORDS).save_pretrained(folder)


def random_rows(task: str, count: int, seed: int = 0) -> pd.DataFrame:
    random = np.random.RandomState(seed)
    lengths = np.interp(100 * random.rand(count), _PERCENTILES, LENGTHS[task]).round().astype(int)
    texts = [" ".join(_WORDS[index] for index in random.randint(len(_WORDS), size=length - 2)) for length in lengths]
    is_score = find_task(task).task.kind == "regression"
    return pd.DataFrame({"text": texts, "label": 5 * random.rand(count) if is_score else random.randint(2, size=count)})
