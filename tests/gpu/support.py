"""What the GPU tests share. They need no network, Streamlit or `datasets`, so they run on a bare GPU machine."""

import contextlib
import warnings

import numpy as np
import torch
import transformers

from evalcore.training.checks.tiny_model import word_tokenizer
from tests.simulated import backend
from tests.support import read

FAMILIES = {
    "bert": {},
    "distilbert": {"hidden_dim": 128},
    "roberta": {},
    "albert": {"embedding_size": 16},
    "modernbert": {"local_attention": 8, "bos_token_id": 2, "eos_token_id": 3, "cls_token_id": 2, "sep_token_id": 3},
    "gpt2": {"bos_token_id": 2, "eos_token_id": 3},
    "llama": {"num_key_value_heads": 1},
}
NO_DROPOUT = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}


def home_made_model(data, folder, family="bert", **settings):
    tokenizer = word_tokenizer(data.read("train").filter(like="text").stack())
    if family != "bert":
        tokenizer.model_input_names = ["input_ids", "attention_mask"]
    tokenizer.save_pretrained(folder)
    sizes = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 128}
    sizes |= FAMILIES.get(family, {}) | settings
    config = transformers.AutoConfig.for_model(family, vocab_size=len(tokenizer), pad_token_id=0, **sizes)
    torch.manual_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    return folder


def logits(folder):
    return np.stack(read(folder)["logits"])


def same_files(one, other):
    names = [f"{name}.parquet" for name in ("predictions", "geometry", "curve")]
    return all((one / name).read_bytes() == (other / name).read_bytes() for name in names)


@contextlib.contextmanager
def counting_waits(device):
    """Yields a function that gives the count so far."""
    if device.startswith("sim"):
        with backend.counting() as counts:
            yield counts.waits.total
        return
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield lambda: sum("synchronizing CUDA operation" in str(warning.message) for warning in caught)
        finally:
            torch.cuda.set_sync_debug_mode("default")
