"""The GPT-1 paper's prompts. They differ from a user's in how they are tokenised and how answers are compared."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from evalcore.config.training import Training
from evalcore.data.task import Task
from evalcore.models.cleaning import Cleaning
from evalcore.models.frozen import WeightFormat
from evalcore.models.inputs import Examples, Inputs, Tokens
from evalcore.models.layouts import encode_choices, join_tokens
from evalcore.models.loading import load_config, load_tokenizer
from evalcore.models.prompt import AnswerNetwork, language_model_of
from evalcore.models.tokenizing import plain_tokens
from evalcore.runs.spec import RunSpec


class ZeroShotNetwork(AnswerNetwork):
    def __init__(self, model: Any, tokenizer: Any, task: Task) -> None:
        super().__init__(model, tokenizer, task)
        self.threshold = 0.0
        self.is_calibrated = False
        # A word's probability is the product over its tokens. Options of different lengths compare by their mean.
        self.averages_tokens = task.zero_shot != "sentiment"
        self.register_buffer("without_a_text", torch.zeros(()), persistent=False)
        self.sequences_per_item = 1 if task.zero_shot == "acceptability" else len(task.labels)
        # Something must come before the first word for that word to have a probability.
        marker = next((token for token in (tokenizer.bos_token_id, tokenizer.eos_token_id) if token is not None), None)
        self._opening = self.text.tokenize(["."])[0][-1] if marker is None else marker

    def encode(self, rows: pd.DataFrame, settings: Training) -> Inputs:
        assert settings.max_length is not None
        room = settings.max_length - 1
        rows = rows.assign(text=rows["text"].str.strip())
        if self.task.zero_shot == "acceptability":
            texts = self.text.tokenize(rows["text"])
            items = [[Tokens(join_tokens(self._opening, text[:room]), scored=len(text[:room]))] for text in texts]
            return Examples(items, self.task, rows, sum(len(text) > room for text in texts))
        if self.task.zero_shot == "sentiment":
            rows = rows.assign(text2="very", options=[list(self.task.labels)] * len(rows))

        def join(context: np.ndarray, question: np.ndarray, option: np.ndarray) -> Tokens:
            return Tokens(join_tokens(self._opening, context, question, option), scored=len(option))

        return encode_choices(rows, self.task, self.text.tokenize, room, join, keep_end=True)

    def calibrate(self, settings: Training) -> None:
        """Subtract each label's score on an empty text.

        Otherwise a label with more tokens would always be less likely.
        """
        items = self.encode(pd.DataFrame({"text": [""], "label": [0]}), settings).item(0)
        with torch.no_grad():
            self.without_a_text = self.eval()(self.batch(items)).logits[0]
            self.is_calibrated = True

    def fit_threshold(self, logits: np.ndarray, labels: np.ndarray) -> None:
        self.threshold = best_threshold(logits[:, 1], labels)

    def details(self) -> dict[str, Any]:
        if self.task.zero_shot != "sentiment":
            return {}
        words = self.text.tokenize(list(self.task.labels), before=" ")
        counts = dict(zip(self.task.labels, map(len, words), strict=True))
        return {"label_tokens": counts, "calibrated": self.is_calibrated}

    def finish(self, per_sequence: Tensor) -> Tensor:
        if self.task.zero_shot == "acceptability":
            return torch.cat([torch.full_like(per_sequence, self.threshold), per_sequence], dim=1)
        return super().finish(per_sequence) - self.without_a_text


def best_threshold(values: np.ndarray, labels: np.ndarray) -> float:
    """Return the threshold with the highest Matthews correlation, where a value above it means label 1."""
    order = np.argsort(values, kind="stable")
    values = values[order].astype(float)
    labels = labels[order].astype(float)
    below = np.arange(1.0, len(values))
    ones_below = labels.cumsum()[:-1]
    count = len(values)
    ones = labels.sum()
    # Matthews' correlation, up to a constant factor
    merit = (below * ones - count * ones_below) / np.sqrt(below * (count - below))
    merit[values[1:] == values[:-1]] = -np.inf
    return float(values[merit.argmax() :][:2].mean()) if count > 1 else float(values[0])


def build_zero_shot(spec: RunSpec, frozen_format: WeightFormat | None) -> ZeroShotNetwork:
    network = ZeroShotNetwork(
        language_model_of(spec, frozen_format), load_tokenizer(spec.model, spec.keeps_special_tokens), spec.data.task
    )
    network.vocabulary.check()
    if spec.calibrates_labels:
        network.calibrate(spec.training)
    return network


def has_uneven_labels(spec: RunSpec) -> bool:
    """Return whether the labels that zero-shot sentiment compares have unequal numbers of tokens."""
    if not (spec.run_type.is_zero_shot and spec.run_type.has_scores and spec.data.task.zero_shot == "sentiment"):
        return False
    cleaning = Cleaning.of(load_config(spec.model))
    words = plain_tokens(load_tokenizer(spec.model), [f" {cleaning(label)}" for label in spec.data.task.labels])
    return len(set(map(len, words))) > 1
