"""A network with a head for one task."""

import copy
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor, nn

from evalcore.config.training import Training
from evalcore.data.kind import kind_of
from evalcore.data.task import Task
from evalcore.models.batch import Batch
from evalcore.models.head import head_of
from evalcore.models.inputs import Inputs
from evalcore.models.network import Network, Output
from evalcore.models.starting import SCORE_OFFSET


def with_prefix(rows: pd.DataFrame, settings: Training) -> pd.DataFrame:
    """A pair that is read as one input gets the prefix once."""
    return rows.assign(text=settings.prefix + rows["text"]) if settings.prefix else rows


class TaskNetwork(Network):
    new_tokens: tuple[int, ...] = ()
    """The ids of the tokens that this run has added to the checkpoint's vocabulary."""

    def __init__(self, model: Any, tokenizer: Any, task: Task, auto_class: str = "") -> None:
        super().__init__(model, tokenizer)
        self.task = task
        self.head = head_of(task, auto_class)
        self.sequences_per_item = kind_of(task).sequences_per_example

    def encode(self, rows: pd.DataFrame, settings: Training) -> Inputs:
        raise NotImplementedError

    def finish(self, per_sequence: Tensor) -> Tensor:
        return self.head.item_logits(per_sequence)

    def loss(self, output: Output, batch: Batch) -> Tensor:
        return self.head.loss(output.logits, batch["targets"], batch.arrays.get("class_weights"))

    def scoring_costs(self, inputs: Inputs) -> np.ndarray:
        """Return what scoring each item takes, in tokens."""
        return inputs.lengths

    def fit_threshold(self, logits: np.ndarray, labels: np.ndarray) -> None:
        """Fit the decision threshold of a zero-shot network to the training rows."""
        raise NotImplementedError

    def details(self) -> dict[str, Any]:
        """Return the fields of the run's details that only this network knows."""
        return {}

    def save(self, folder: Path, max_length: int | None = None) -> None:
        self.model.save_pretrained(folder, state_dict=self.weights_in_score_units())
        self.save_tokenizer(folder, max_length)

    def save_tokenizer(self, folder: Path, max_length: int | None) -> None:
        tokenizer = self.tokenizer_to_save()
        if hasattr(tokenizer, "backend_tokenizer"):  # It remembers the last call's truncation, and would save it.
            tokenizer.backend_tokenizer.no_truncation()
        tokenizer.model_max_length = max_length or tokenizer.model_max_length
        tokenizer.save_pretrained(folder)

    def weights_in_score_units(self) -> dict[str, Tensor]:
        """Fold the score's scale into the last layer. A decoder's head has no bias, so its mean goes in the config."""
        mean, deviation = self.head.score_scale
        weights = self.model.state_dict()
        if (mean, deviation) == (0, 1):
            return weights
        modules = self.model.named_modules()
        *_, last = (name for name, module in modules if isinstance(module, nn.Linear) and module.out_features == 1)
        weights[f"{last}.weight"] = weights[f"{last}.weight"] * deviation
        if f"{last}.bias" in weights:
            weights[f"{last}.bias"] = weights[f"{last}.bias"] * deviation + mean
        else:
            self.model.config.update({SCORE_OFFSET: mean})
        return weights

    def tokenizer_to_save(self) -> Any:
        return copy.deepcopy(self.tokenizer)
