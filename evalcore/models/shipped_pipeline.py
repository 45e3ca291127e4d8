"""A text-classification pipeline for a model whose prediction is more than one pass through a stock class.

A copy of this file is saved beside such a model, and its config names it. `transformers.pipeline` then asks for
`trust_remote_code=True`, where it would silently have given other predictions. The file imports nothing of evalcore's.

The config says what to do:
    markers          the ids of a decoder's start, delimiter and extract tokens
    both_orders      whether a pair is read in both orders, and the logits are added
    logit_pooling    mean, first or last, for a model that gives logits for each token
    logit_offsets    a number to add to each logit: a score's mean, or a picked threshold
    text_prefix      what is put before the first text
    evalcore_text    how the texts of its pre-training were cleaned
"""

import importlib
from functools import cache
from typing import Any

import torch
from transformers import TextClassificationPipeline


@cache
def _word_splitter() -> Any:
    return importlib.import_module("spacy").blank("en").tokenizer


class TrainedLayoutPipeline(TextClassificationPipeline):
    def preprocess(self, inputs: str | dict[str, str], **_: Any) -> dict[str, Any]:
        """Return the sequences of one example. Each is cut to the length that the model was trained with."""
        texts = [inputs] if isinstance(inputs, str) else [inputs[key] for key in ("text", "text_pair") if key in inputs]
        config = self.model.config
        texts[0] = getattr(config, "text_prefix", "") + texts[0]
        if not hasattr(config, "markers"):
            return dict(self.tokenizer(*texts, truncation=True, return_tensors="pt"))
        tokens = [self.tokenizer(self._cleaned(text), add_special_tokens=False)["input_ids"] for text in texts]
        orders = [tokens, tokens[::-1]] if config.both_orders else [tokens]
        input_ids = torch.tensor([self._with_markers(order) for order in orders])
        return {"input_ids": input_ids, "attention_mask": torch.ones_like(input_ids)}

    def _cleaned(self, text: str) -> str:
        cleaning = getattr(self.model.config, "evalcore_text", {})
        if cleaning.get("clean"):
            text = " ".join(importlib.import_module("ftfy").fix_text(text).split())
        if cleaning.get("split_words"):
            text = " ".join(word.text for word in _word_splitter()(text) if not word.is_space)
        return text

    def _with_markers(self, tokens: list[list[int]]) -> list[int]:
        start, delimiter, extract = self.model.config.markers
        room = self.tokenizer.model_max_length - len(tokens) - 1
        if len(tokens) == 1:
            return [start, *tokens[0][:room], extract]
        # Each text gets half the room, plus whatever the other leaves unused.
        first = tokens[0][: max(room // 2, room - len(tokens[1]))]
        second = tokens[1][: max(room // 2, room - len(tokens[0]))]
        return [start, *first, delimiter, *second, extract]

    def get_iterator(self, inputs: Any, num_workers: int, batch_size: int, *parameters: Any) -> Any:
        """Take one example at a time. The stock batching cannot keep an example's two orders together."""
        return super().get_iterator(inputs, num_workers, 1, *parameters)

    def _forward(self, model_inputs: dict[str, Any]) -> dict[str, Any]:
        config = self.model.config
        logits = self.model(**model_inputs).logits.float()
        pooling = getattr(config, "logit_pooling", None)
        if pooling == "mean":
            logits = logits.mean(dim=1)
        elif pooling:
            logits = logits[:, 0 if pooling == "first" else -1]
        offsets = logits.new_tensor(getattr(config, "logit_offsets", 0.0))
        return {"logits": logits.sum(dim=0, keepdim=True) + offsets}
