"""Encoders, with the head that transformers gives their family."""

import copy
import inspect
from typing import Any

import pandas as pd
import torch
import transformers
from torch import Tensor

from evalcore.errors import EvalcoreError
from evalcore.models.inputs import Examples, Inputs, tokenize_pairs
from evalcore.models.loading import load_config, load_model, load_tokenizer
from evalcore.models.network import Network
from evalcore.models.windows import Windows
from evalcore.spec.checkpoint import Checkpoint
from evalcore.spec.training import Training
from evalcore.tasks.labels import head_order
from evalcore.tasks.task import Task

AUTO_CLASSES = {
    "classification": "AutoModelForSequenceClassification",
    "regression": "AutoModelForSequenceClassification",
    "span": "AutoModelForQuestionAnswering",
}
_TASK_HEADS = ("ForSequenceClassification", "ForQuestionAnswering", "ForTokenClassification", "ForMultipleChoice")


class Encoder(Network):
    def __init__(self, model: Any, tokenizer: Any, task: Task, order: list[int] | None = None) -> None:
        super().__init__(model, tokenizer, task)
        self._order = order
        self._takes_types = "token_type_ids" in inspect.signature(model.forward).parameters

    def encode(self, rows: pd.DataFrame, settings: Training) -> Inputs:
        assert settings.max_length is not None
        if self.task.kind == "span":
            return Windows(self.tokenizer, rows, settings.max_length, settings.stride)
        columns = [rows[name].tolist() for name in ("text", "text2") if name in rows]
        sequences, cut = tokenize_pairs(self.tokenizer, columns, settings.max_length)
        return Examples([[sequence] for sequence in sequences], self.task, rows, len(cut))

    def run_padded(self, inputs: dict[str, Tensor], with_states: bool) -> tuple[Tensor, tuple[Tensor, ...]]:
        inputs = {name: value for name, value in inputs.items() if self._takes_types or name != "token_type_ids"}
        output = self.model(**inputs, output_hidden_states=with_states, return_dict=True)
        is_span = self.task.kind == "span"
        logits = torch.stack([output.start_logits, output.end_logits], dim=-1) if is_span else output.logits
        return logits, output.hidden_states if with_states else ()

    def finish(self, per_sequence: Tensor) -> Tensor:
        return per_sequence[:, self._order] if self._order else per_sequence


def build_encoder(checkpoint: Checkpoint, task: Task, settings: Training, seed: int) -> Encoder:
    """With the checkpoint's own head if it is only scored; otherwise with a new head, drawn from the seed."""
    config = copy.deepcopy(load_config(checkpoint))
    has_task_head = any(name.endswith(_TASK_HEADS) for name in config.architectures or ())
    order = None
    if settings.scores_own_head:
        order = head_order(task, [config.id2label[i] for i in range(config.num_labels)], settings.head_labels)
    else:
        names = ("start", "end") if task.kind == "span" else task.labels or ("score",)
        config.id2label = dict(enumerate(names))
        config.label2id = {name: index for index, name in enumerate(names)}
        config.problem_type = None

    auto_class = getattr(transformers, AUTO_CLASSES[task.kind])
    model_class, weights, missing = load_model(checkpoint, auto_class, config)
    prefix = f"{model_class.base_model_prefix}."
    if settings.scores_own_head and missing:
        raise EvalcoreError(f"{checkpoint.source} has no trained head: it lacks {', '.join(missing[:3])}.")
    if lost := [name for name in missing if name.startswith(prefix) and ".pooler." not in name]:
        raise EvalcoreError(f"{checkpoint.source} lacks {len(lost)} of its encoder's weights, such as {lost[0]}.")
    # A head trained on another task is dropped even when its shape happens to fit.
    drop_head = has_task_head and not settings.scores_own_head
    kept = {name: tensor.clone() for name, tensor in weights.items() if name.startswith(prefix) or not drop_head}

    torch.manual_seed(seed)
    model = model_class.from_pretrained(None, config=config, state_dict=kept, dtype=torch.float32)
    if settings.freeze_encoder:
        for name, parameter in model.named_parameters():
            parameter.requires_grad_(not (name.startswith(prefix) and name in kept))
    return Encoder(model, load_tokenizer(checkpoint), task, order)
