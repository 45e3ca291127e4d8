"""Check before a launch that a checkpoint gets stock transformers' inputs and gives its logits, on the task's rows."""

import re
from typing import Any

import numpy as np
import pandas as pd
import torch
import transformers
from cachetools import LRUCache, cached

from evalcore.data.kind import NEVER
from evalcore.data.sampling import sample_rows
from evalcore.errors import EvalcoreError
from evalcore.models.build import build_network, has_stock_head
from evalcore.models.encoder import Encoder, auto_class_of, tokenizer_of
from evalcore.models.frozen import hold_frozen_weights
from evalcore.models.head import head_of
from evalcore.models.inputs import Tokens
from evalcore.models.loading import load_config, load_tokenizer, stock_model
from evalcore.models.task_network import TaskNetwork
from evalcore.runs.input_format import MARKERS
from evalcore.runs.spec import RunSpec
from evalcore.training.batches import evaluating

_ROWS_FOR_INPUTS = 32
_ROWS_FOR_LOGITS = 3
_TOLERANCE = 1e-3


@cached(LRUCache(4), key=lambda spec: (spec.model.identity, spec.data.fingerprint, spec.training.type))
def special_tokens_in_texts(spec: RunSpec) -> list[str]:
    """Return the special tokens in the task's texts that the model should read as tokens.

    For training, those are markers such as [E1], but not the tokenizer's own [SEP] or [UNK]. A trained head gets all of
    them, because that is what stock transformers trained it on.
    """
    tokenizer = load_tokenizer(spec.model)
    tokens = {str(token) for token in tokenizer.added_tokens_decoder.values() if token.special} - set(MARKERS)
    if not spec.run_type.scores_own_head or not has_stock_head(spec):
        roles = ("bos", "eos", "unk", "sep", "pad", "cls", "mask")
        tokens -= {str(getattr(tokenizer, f"{role}_token")) for role in roles}
    pattern = "|".join(map(re.escape, sorted(tokens)))
    found: set[str] = set()
    for rows in map(spec.data.read, spec.data.rows if tokens else ()):
        for name in rows.columns.intersection(["text", "text2", "options"]):
            texts = rows[name].explode().astype(str)
            found.update(*texts[texts.str.contains(pattern)][:1000].str.findall(pattern))
    return sorted(found)


def _some_rows(spec: RunSpec, count: int) -> pd.DataFrame:
    """Return a few rows, the longest first. Texts are shortened, because a tokenizer needs much memory to truncate."""
    rows = sample_rows(spec.data.read(spec.data.task.main_split), 200)
    rows = pd.concat([rows.loc[[rows["text"].str.len().idxmax()]], rows])[:count]
    limit = 16 * (spec.training.max_length or 0)
    return rows.assign(**{name: rows[name].str[:limit] for name in ("text", "text2") if name in rows})


def check_inputs(spec: RunSpec) -> None:
    if spec.run_type.is_zero_shot or not has_stock_head(spec):
        return
    head = head_of(spec.data.task, auto_class_of(spec))
    tokenizer = tokenizer_of(spec)
    rows = _some_rows(spec, _ROWS_FOR_INPUTS)
    max_length = spec.training.max_length or 0
    inputs = head.encode(tokenizer, rows, max_length, spec.training)
    stock = tokenizer_of(spec.model_copy(update={"keeps_special_tokens": True}))
    for index, (number, row) in zip(np.unique(inputs.row_of_item, return_index=True)[1], rows.iterrows(), strict=True):
        spells_one = any(token in str(value) for value in row for token in stock.all_special_tokens)
        expected = head.stock_encoding(tokenizer if spells_one else stock, row, max_length)
        if expected is None:
            continue
        others = sorted(expected.keys() - {"input_ids", "attention_mask", "token_type_ids"})
        if others:
            raise EvalcoreError(f"its tokenizer also gives {', '.join(others)}, which evalcore does not pass on.")
        ours = inputs.item(index)[0]
        types = None if ours.types is None else ours.types.tolist()
        if ours.ids.tolist() != expected["input_ids"] or types != expected.get("token_type_ids"):
            raise EvalcoreError(f"its tokenizer encodes row {number + 1} differently from evalcore.")


def check_logits(spec: RunSpec, precision: str = "fp32") -> None:
    """Compare our logits for a padded batch with the stock model's for each sequence alone."""
    network = build_network(spec, precision=precision, may_map_files=True)
    inputs = network.encode(_some_rows(spec, _ROWS_FOR_LOGITS), spec.training)
    items = [inputs.item(index) for index in range(min(len(inputs), _ROWS_FOR_LOGITS))]
    model = network.model
    if isinstance(network, Encoder) and spec.run_type.scores_own_head:
        auto_class = getattr(transformers, network.head.auto_class)
        model, _ = stock_model(spec.model, auto_class, load_config(spec.model), network.weight_format.dtype)
        hold_frozen_weights(model)
    with evaluating(network):
        output = network(network.batch([sequence for item in items for sequence in item]), with_states=True)
        for ours, item in zip(output.logits, items, strict=True):
            expected = _alone(network, model.eval(), item)
            error = float((ours[: len(expected)] - expected).abs().max())
            if not error <= _TOLERANCE * max(float(expected.where(expected != NEVER, 0).abs().max()), 1):
                raise EvalcoreError(f"its logits here would be off by {error:.2g} from those of stock transformers.")
    if len({layer.shape for layer in output.states}) > 1:
        raise EvalcoreError("its layers are not all of one width, so its geometry cannot be measured.")


def _alone(network: TaskNetwork, model: Any, item: list[Tokens]) -> torch.Tensor:
    if not isinstance(network, Encoder):
        return network(network.batch(item)).logits[0]
    outputs = []
    for sequence in item:
        arrays = {"input_ids": sequence.ids, "attention_mask": np.ones_like(sequence.ids)}
        if sequence.types is not None and "token_type_ids" in network.input_names:
            arrays["token_type_ids"] = sequence.types
        inputs = {name: torch.from_numpy(array).long()[None] for name, array in arrays.items()}
        outputs.append(network.head.sequence_logits(network.head.call(model, inputs), inputs["attention_mask"]))
    return network.finish(torch.cat(outputs))[0]
