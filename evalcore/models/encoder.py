"""A model with its family's stock head: any encoder, or a decoder that is only scored."""

import copy
import inspect
from typing import Any

import pandas as pd
import torch
import transformers
from cachetools import LRUCache, cached
from torch import Tensor
from torch.nn import functional

from evalcore.config.training import Training
from evalcore.data.kind import NEVER, kind_of
from evalcore.data.task import Task
from evalcore.errors import EvalcoreError
from evalcore.models.frozen import WeightFormat
from evalcore.models.head import head_of
from evalcore.models.inputs import Inputs, Tokens
from evalcore.models.loading import is_causal, load_config, load_tokenizer
from evalcore.models.starting import POOLING, name_outputs, starting_model, trained_head
from evalcore.models.task_network import TaskNetwork, with_prefix
from evalcore.models.tokenizing import tokenize_pairs
from evalcore.runs.spec import RunSpec

_PADDING_TOLERANCE = 1e-4
_PROBE_LENGTH = 24


class Encoder(TaskNetwork):
    def __init__(
        self, model: Any, tokenizer: Any, task: Task, order: list[int] | None = None, auto_class: str = ""
    ) -> None:
        super().__init__(model, tokenizer, task, auto_class)
        self.order = order
        config = model.config
        # A model's own class may pass all its arguments on to the stock class.
        forwards = [vars(base)["forward"] for base in type(model).__mro__ if "forward" in vars(base)]
        takes = {name for forward in forwards for name in inspect.signature(forward).parameters}
        self.input_names = ["input_ids", "attention_mask"]
        if "token_type_ids" in takes:
            self.input_names.append("token_type_ids")
        self._is_seq2seq = getattr(config, "is_encoder_decoder", False)
        self._options = {"use_cache": False} if "use_cache" in takes else {}
        self.head.pooling = getattr(config, POOLING, None)
        # XLNet's head reads the last position, whatever the mask says. A decoder's looks for its padding token.
        reads_every_token = kind_of(task).has_windows or self.head.pooling
        self._pads_left = getattr(config, "summary_type", None) == "last" and not reads_every_token
        if is_causal(config):
            padding = getattr(config.get_text_config(), "pad_token_id", None)
            if isinstance(padding, int):
                self.padding_id = max(padding, 0)
        if self._pads_left or self._is_seq2seq or is_causal(config) or self.head.pooling == "last":
            self.pooled_position = -1

    @property
    def may_pack(self) -> bool:  # type: ignore[override]
        return not (self.padding_matters or self._pads_left or self._is_seq2seq)

    def encode(self, rows: pd.DataFrame, settings: Training) -> Inputs:
        assert settings.max_length is not None
        return self.head.encode(self.tokenizer, with_prefix(rows, settings), settings.max_length, settings)

    def run_padded(self, inputs: dict[str, Tensor], with_states: bool) -> tuple[Tensor, tuple[Tensor, ...]]:
        inputs = {name: inputs[name] for name in self.input_names if name in inputs}
        if self.padding_matters and not self.training:
            return self._run_each(inputs, with_states)
        if not self._pads_left:
            return self._run(inputs, with_states)
        lengths = inputs["attention_mask"].sum(dim=1, keepdim=True)
        width = inputs["input_ids"].shape[1]
        places = torch.arange(width, device=lengths.device)
        logits, states = self._run(
            {n: grid.gather(1, (places + lengths) % width) for n, grid in inputs.items()}, with_states
        )
        return logits, tuple(layer.take_along_dim(((places - lengths) % width)[..., None], 1) for layer in states)

    def _run(self, inputs: dict[str, Tensor], with_states: bool) -> tuple[Tensor, tuple[Tensor, ...]]:
        output = self.head.call(self.model, inputs, output_hidden_states=with_states, **self._options)
        logits = self.head.sequence_logits(output, inputs["attention_mask"])
        if not with_states:
            return logits, ()
        if hasattr(output, "encoder_hidden_states"):
            states = (*(output.encoder_hidden_states or ()), *(output.decoder_hidden_states or ())[1:])
        else:
            states = output.hidden_states or ()
        sequences, length = inputs["input_ids"].shape
        if self.layout not in ("stock", "grouped"):
            return logits, states
        if not states or any(layer.ndim != 3 or len(layer) != sequences or layer.shape[1] < length for layer in states):
            raise EvalcoreError(
                f"a {self.model.config.model_type} model's layers do not give a state for each token, so its geometry "
                "cannot be measured."
            )
        return logits, tuple(layer[:, :length] for layer in states)  # Some models pad further, to whole blocks.

    def _run_each(self, inputs: dict[str, Tensor], with_states: bool) -> tuple[Tensor, tuple[Tensor, ...]]:
        logits = []
        states = []
        for index, length in enumerate(inputs["attention_mask"].sum(dim=1).tolist()):
            found, layers = self._run({name: grid[index, None, :length] for name, grid in inputs.items()}, with_states)
            padding = (0, 0, 0, inputs["input_ids"].shape[1] - length)
            logits.append(functional.pad(found, padding, value=-torch.inf) if found.ndim == 3 else found)
            states.append([functional.pad(layer, padding) for layer in layers])
        return torch.cat(logits), tuple(map(torch.cat, zip(*states, strict=True)))

    def finish(self, per_sequence: Tensor) -> Tensor:
        if not self.order:
            return super().finish(per_sequence)
        return functional.pad(per_sequence, (0, 1), value=NEVER)[..., self.order]  # `NO_OUTPUT` is the last.


@cached(
    LRUCache(64), key=lambda network, spec: (spec.model.identity, type(network.model), spec.training.initial_weights)
)
def _padding_matters(network: Encoder, spec: RunSpec) -> bool:
    """Test whether padding changes the outputs.

    A convolution or a Fourier transform sees it, whatever the mask says.
    """
    config = network.model.config
    if is_causal(config) and getattr(config.get_text_config(), "pad_token_id", None) is None:
        return True
    length = min(spec.training.max_length or _PROBE_LENGTH, _PROBE_LENGTH)
    (short, long), _ = tokenize_pairs(network.tokenizer, [["a", "a"], ["b a", "b a " * 16]], length)

    def outputs(sequences: list[Tokens]) -> list[Tensor]:
        logits, states = network.run_padded(network.batch(sequences).arrays, with_states=True)
        return [logits[0, : len(short.ids)] if logits.ndim == 3 else logits[0], states[-1][0, : len(short.ids)]]

    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        network.eval()
        (logits, states) = outputs([short])
        (padded_logits, padded_states) = outputs([short, long])
    is_close = (padded_states - states).norm() <= _PADDING_TOLERANCE * states.norm()
    return not (is_close and torch.allclose(padded_logits, logits, rtol=1e-3, atol=1e-4))


def build_encoder(spec: RunSpec, frozen_format: WeightFormat | None) -> Encoder:
    """Build an encoder with a new head drawn from the seed, or with the checkpoint's head if it is only scored."""
    task = spec.data.task
    settings = spec.training
    kind = kind_of(spec.data.task)
    config = copy.deepcopy(load_config(spec.model))
    order = None
    auto_class = auto_class_of(spec)
    if not spec.run_type.scores_own_head:
        name_outputs(config, task)
        config.update({POOLING: settings.pooling} if settings.pooling else {})
    elif auto_class not in kind.also_scores:
        order = kind.head_order([config.id2label[i] for i in range(config.num_labels)], settings.head_labels)
    needs_head = spec.run_type.scores_own_head
    model = starting_model(
        spec.model, getattr(transformers, auto_class), config, settings, spec.seed, needs_head, frozen_format
    )
    network = Encoder(model, tokenizer_of(spec), task, order, auto_class)
    # BigBird switches to full attention at its first short input. Every seed must do that, and not only the first.
    changes_on_use = any(hasattr(module, "set_attention_type") for module in model.modules())
    padding_matters = _padding_matters.__wrapped__ if changes_on_use else _padding_matters
    network.padding_matters = padding_matters(network, spec)
    return network


def auto_class_of(spec: RunSpec) -> str:
    kind = kind_of(spec.data.task)
    head = trained_head(load_config(spec.model))
    is_scored = spec.run_type.scores_own_head
    if getattr(load_config(spec.model), POOLING, None) if is_scored else spec.training.pooling:
        # A linear head on the mean of the states equals the mean of that head on each state, which transformers
        # provides.
        return "AutoModelForTokenClassification"
    return head if head in kind.also_scores and is_scored else kind.auto_class


def tokenizer_of(spec: RunSpec) -> Any:
    adds_prefix_space = spec.training.trains and head_of(spec.data.task).adds_prefix_space
    return load_tokenizer(spec.model, spec.keeps_special_tokens, adds_prefix_space)
