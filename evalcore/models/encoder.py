"""Encoders, with the head that transformers gives their family."""

import copy
import inspect
from typing import Any

import pandas as pd
import torch
import transformers
from torch import Tensor

from evalcore.models.inputs import Examples, Inputs, tokenize_pairs
from evalcore.models.layouts import choices, joined, plain_tokens
from evalcore.models.loading import load_config, load_tokenizer
from evalcore.models.starting import name_outputs, starting_model
from evalcore.models.task_network import TaskNetwork
from evalcore.models.windows import PairLayout, Windows
from evalcore.spec.checkpoint import Checkpoint
from evalcore.spec.training import Training
from evalcore.tasks.labels import head_order
from evalcore.tasks.task import Task

AUTO_CLASSES = {
    "classification": "AutoModelForSequenceClassification",
    "regression": "AutoModelForSequenceClassification",
    "choice": "AutoModelForSequenceClassification",
    "span": "AutoModelForQuestionAnswering",
}


class Encoder(TaskNetwork):
    def __init__(self, model: Any, tokenizer: Any, task: Task, order: list[int] | None = None) -> None:
        super().__init__(model, tokenizer, task)
        self._order = order
        self._input_names = ["input_ids", "attention_mask"]
        if "token_type_ids" in inspect.signature(model.forward).parameters:
            self._input_names.append("token_type_ids")

    def encode(self, rows: pd.DataFrame, settings: Training) -> Inputs:
        assert settings.max_length is not None
        if self.task.kind == "span":
            return Windows(self.tokenizer, rows, settings.max_length, settings.stride)
        if self.task.kind == "choice":
            layout = PairLayout(self.tokenizer)
            return choices(
                rows,
                self.task,
                lambda texts, before="": plain_tokens(self.tokenizer, [text and before + text for text in texts]),
                settings.max_length - layout.special_tokens,
                lambda context, question, option: layout.join(context, joined(question, option)),
            )
        columns = [rows[name].tolist() for name in ("text", "text2") if name in rows]
        sequences, cut = tokenize_pairs(self.tokenizer, columns, settings.max_length)
        return Examples([[sequence] for sequence in sequences], self.task, rows, len(cut))

    def run_padded(self, inputs: dict[str, Tensor], with_states: bool) -> tuple[Tensor, tuple[Tensor, ...]]:
        inputs = {name: inputs[name] for name in self._input_names if name in inputs}
        output = self.model(**inputs, output_hidden_states=with_states, return_dict=True)
        states = output.hidden_states if with_states else ()
        if self.task.kind != "span":
            return output.logits, states
        logits = torch.stack([output.start_logits, output.end_logits], dim=-1)
        return torch.where(inputs["attention_mask"].bool()[..., None], logits, -torch.inf), states

    def finish(self, per_sequence: Tensor) -> Tensor:
        return per_sequence[:, self._order] if self._order else super().finish(per_sequence)


def build_encoder(checkpoint: Checkpoint, task: Task, settings: Training, seed: int) -> Encoder:
    """With the checkpoint's own head if it is only scored; otherwise with a new head, drawn from the seed."""
    config, order = copy.deepcopy(load_config(checkpoint)), None
    if settings.mode == "own_head":
        order = head_order(task, [config.id2label[i] for i in range(config.num_labels)], settings.head_labels)
    else:
        name_outputs(config, task)
    model = starting_model(checkpoint, getattr(transformers, AUTO_CLASSES[task.kind]), config, settings, seed)
    return Encoder(model, load_tokenizer(checkpoint), task, order)
