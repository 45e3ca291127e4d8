"""Encoders, with the head that transformers gives their family."""

import copy
import inspect
from typing import Any

import pandas as pd
import transformers
from torch import Tensor

from evalcore.models.inputs import Inputs
from evalcore.models.loading import load_config, load_tokenizer
from evalcore.models.starting import name_outputs, starting_model
from evalcore.models.task_network import TaskNetwork
from evalcore.spec.checkpoint import Checkpoint
from evalcore.spec.training import Training
from evalcore.tasks.kind import kind_of
from evalcore.tasks.task import Task


class Encoder(TaskNetwork):
    def __init__(self, model: Any, tokenizer: Any, task: Task, order: list[int] | None = None) -> None:
        super().__init__(model, tokenizer, task)
        self._order = order
        self._input_names = ["input_ids", "attention_mask"]
        # A model's own class may hand all its arguments on to the stock one.
        forwards = [vars(base)["forward"] for base in type(model).__mro__ if "forward" in vars(base)]
        if any("token_type_ids" in inspect.signature(forward).parameters for forward in forwards):
            self._input_names.append("token_type_ids")

    def encode(self, rows: pd.DataFrame, settings: Training) -> Inputs:
        assert settings.max_length is not None
        return self.head.encode(self.tokenizer, rows, settings.max_length, settings)

    def run_padded(self, inputs: dict[str, Tensor], with_states: bool) -> tuple[Tensor, tuple[Tensor, ...]]:
        inputs = {name: inputs[name] for name in self._input_names if name in inputs}
        output = self.model(**inputs, output_hidden_states=with_states, return_dict=True)
        return self.head.sequence_logits(output, inputs["attention_mask"]), output.hidden_states if with_states else ()

    def finish(self, per_sequence: Tensor) -> Tensor:
        return per_sequence[:, self._order] if self._order else super().finish(per_sequence)


def build_encoder(checkpoint: Checkpoint, task: Task, settings: Training, seed: int) -> Encoder:
    """With the checkpoint's own head if it is only scored; otherwise with a new head, drawn from the seed."""
    config, order = copy.deepcopy(load_config(checkpoint)), None
    if settings.mode == "own_head":
        order = kind_of(task).head_order([config.id2label[i] for i in range(config.num_labels)], settings.head_labels)
    else:
        name_outputs(config, task)
    model = starting_model(
        checkpoint, getattr(transformers, kind_of(task).auto_class), config, settings, seed, settings.mode == "own_head"
    )
    return Encoder(model, load_tokenizer(checkpoint), task, order)
