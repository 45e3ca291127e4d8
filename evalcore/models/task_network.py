"""A network with a head for one task."""

import copy
from pathlib import Path
from typing import Any

import pandas as pd
from torch import Tensor

from evalcore.models.batch import Batch
from evalcore.models.head import head_of
from evalcore.models.inputs import Inputs
from evalcore.models.network import Network, Output
from evalcore.spec.training import Training
from evalcore.tasks.kind import kind_of
from evalcore.tasks.task import Task


class TaskNetwork(Network):
    def __init__(self, model: Any, tokenizer: Any, task: Task, auto_class: str = "") -> None:
        super().__init__(model, tokenizer)
        self.task, self.head = task, head_of(task, auto_class)
        self.sequences_per_item = kind_of(task).sequences_per_example

    def encode(self, rows: pd.DataFrame, settings: Training) -> Inputs:
        raise NotImplementedError

    def finish(self, per_sequence: Tensor) -> Tensor:
        return self.head.item_logits(per_sequence)

    def loss(self, output: Output, batch: Batch) -> Tensor:
        return self.head.loss(output.logits, batch["targets"], batch.arrays.get("class_weights"))

    def save(self, folder: Path, max_length: int | None = None) -> None:
        self.model.save_pretrained(folder)
        tokenizer = self.tokenizer_to_keep()
        if hasattr(tokenizer, "backend_tokenizer"):  # it remembers the last call's truncation, and would save it
            tokenizer.backend_tokenizer.no_truncation()
        tokenizer.model_max_length = max_length or tokenizer.model_max_length
        tokenizer.save_pretrained(folder)

    def tokenizer_to_keep(self) -> Any:
        return copy.deepcopy(self.tokenizer)
