"""What the GPU tests share. They need no network, Streamlit or `datasets`, so they run on a bare GPU machine."""

import re

import pytest
import torch
import transformers

NEEDS_CUDA = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="No CUDA GPU.")]
CUDA = pytest.param("cuda:0", marks=NEEDS_CUDA)


def home_made_model(data, folder, family="bert", **settings):
    text = " ".join(data.read("train").filter(like="text").stack()).lower()
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(set(re.findall(r"\w+|\S", text)) | {"a", "b"})]
    tokenizer = transformers.BertTokenizer({word: index for index, word in enumerate(words)})
    if family != "bert":
        tokenizer.model_input_names = ["input_ids", "attention_mask"]
    tokenizer.save_pretrained(folder)
    sizes = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 128}
    config = transformers.AutoConfig.for_model(family, vocab_size=len(words), pad_token_id=0, **sizes | settings)
    torch.manual_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    return folder
