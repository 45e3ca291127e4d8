"""Trainer on one case, in a process of its own: the same token ids, in the same batches."""

from typing import Any

import numpy as np
import torch
import transformers

from benchmarks.speed.case import SEED
from benchmarks.speed.script import best_arguments
from benchmarks.speed.turns import Turns
from evalcore.data.kind import kind_of
from evalcore.kinds.span.windows import Windows
from evalcore.models.inputs import Examples, Inputs
from evalcore.models.tokenizing import tokenize_pairs
from evalcore.runs.rows import select_rows
from evalcore.runs.spec import RunSpec
from evalcore.training.batches import epoch_steps
from evalcore.training.discovery import threads_per_worker


class InOrder(transformers.Trainer):
    def _get_train_sampler(self, train_dataset: Any = None) -> Any:
        return torch.utils.data.SequentialSampler(self.train_dataset)


def features(spec: RunSpec, tokenizer: Any, rows: Any) -> list[dict[str, Any]]:
    length = spec.training.max_length or 0
    is_span = spec.data.task.kind == "span"
    inputs: Inputs
    if is_span:
        inputs = Windows(tokenizer, rows, length, spec.training.stride)
    else:
        sequences, _ = tokenize_pairs(tokenizer, [rows[n].tolist() for n in ("text", "text2") if n in rows], length)
        inputs = Examples([[own] for own in sequences], spec.data.task, rows, 0)
    found = []
    for index, target in enumerate(inputs.targets.tolist()):
        (tokens,) = inputs.item(index)
        own = dict(zip(("start_positions", "end_positions"), target, strict=True)) if is_span else {"labels": target}
        types = {} if tokens.types is None else {"token_type_ids": tokens.types}
        found.append({"input_ids": tokens.ids, **types, **own})
    return found


def as_lists(items: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [{name: np.asarray(value).tolist() for name, value in item.items()} for item in items]


def main(turns: Turns) -> None:
    case = turns.case
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(threads_per_worker())
    spec = case.spec()
    is_padded = turns.variant == "padded"
    task = spec.data.task
    rows = select_rows(spec)
    tokenizer = transformers.AutoTokenizer.from_pretrained(case.model)
    every = features(spec, tokenizer, rows["train"])
    order = np.concatenate(epoch_steps(len(every), case.batch_size, SEED, 0)[: case.steps + 1])
    outputs = len(kind_of(task).output_names)
    model = getattr(transformers, kind_of(task).auto_class).from_pretrained(
        case.model, num_labels=outputs, attn_implementation="sdpa"
    )

    class Clock(transformers.TrainerCallback):
        def on_step_end(self, *_: Any, **__: Any) -> None:
            turns.end()

    padding = {"padding": "max_length", "max_length": spec.training.max_length} if is_padded else {}
    trainer = InOrder(
        model,
        best_arguments(case.scratch, case.device, case.precision, case.batch_size, max_steps=case.steps + 1),
        data_collator=transformers.DataCollatorWithPadding(tokenizer, **padding),
        train_dataset=as_lists([every[index] for index in order]),
    )
    validation = as_lists(features(spec, tokenizer, rows["validation"]))
    if case.rehearses:
        trainer.train()
        trainer.predict(validation)
    trainer.add_callback(Clock())
    trainer.train()
    trainer.predict(validation)
    turns.end()


if __name__ == "__main__":
    main(Turns())
