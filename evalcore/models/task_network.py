"""A network with a head for one task."""

import copy
from pathlib import Path
from typing import Any

import pandas as pd
from torch import Tensor
from torch.nn import functional

from evalcore.models.batch import Batch
from evalcore.models.inputs import Inputs
from evalcore.models.network import Network, Output
from evalcore.spec.training import Training
from evalcore.tasks.task import Task


def task_loss(kind: str, logits: Tensor, targets: Tensor) -> Tensor:
    if kind == "regression":
        return functional.mse_loss(logits[:, 0], targets)
    if kind == "span":  # the mean of the start's loss and the end's
        return functional.cross_entropy(logits.transpose(1, 2).flatten(0, 1), targets.flatten())
    return functional.cross_entropy(logits, targets)


class TaskNetwork(Network):
    def __init__(self, model: Any, tokenizer: Any, task: Task) -> None:
        super().__init__(model, tokenizer)
        self.task = task
        self.sequences_per_item = len(task.labels) if task.kind == "choice" else 1

    def encode(self, rows: pd.DataFrame, settings: Training) -> Inputs:
        raise NotImplementedError

    def finish(self, per_sequence: Tensor) -> Tensor:
        return per_sequence.view(-1, self.sequences_per_item) if self.task.kind == "choice" else per_sequence

    def loss(self, output: Output, batch: Batch) -> Tensor:
        return task_loss(self.task.kind, output.logits, batch["targets"])

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder)
        tokenizer = copy.deepcopy(self.tokenizer)
        if hasattr(tokenizer, "backend_tokenizer"):  # it remembers the last call's truncation, and would save it
            tokenizer.backend_tokenizer.no_truncation()
        tokenizer.save_pretrained(folder)
