"""Causal language models, fine-tuned as in Radford et al. 2018."""

import copy
from dataclasses import replace
from typing import Any

import pandas as pd
import torch
import transformers
from torch import Tensor, nn

from evalcore.config.training import Training
from evalcore.data.kind import kind_of
from evalcore.data.task import Task
from evalcore.models.cleaning import Cleaning
from evalcore.models.frozen import FP32, WeightFormat, hold_frozen_weights
from evalcore.models.inputs import Inputs
from evalcore.models.language_model import at_last_token, causal_states
from evalcore.models.layouts import DecoderText, SpecialTokens
from evalcore.models.loading import load_config, load_frozen_model, load_tokenizer
from evalcore.models.lstm import LstmConfig
from evalcore.models.starting import name_outputs, starting_model
from evalcore.models.task_network import TaskNetwork, with_prefix
from evalcore.models.vocabulary import Vocabulary
from evalcore.runs.input_format import MARKERS, marker_template
from evalcore.runs.spec import RunSpec

HEAD_DROPOUT = 0.1
NEW_WEIGHTS_STD = 0.02


class CausalNetwork(TaskNetwork):
    """What fine-tuned and zero-shot decoders share."""

    pooled_position = -1

    def __init__(self, model: Any, tokenizer: Any, task: Task) -> None:
        super().__init__(model, tokenizer, task)
        self.text = DecoderText(tokenizer, Cleaning.of(model.config))
        # Leave out the three new tokens. They start near 0, so their logits would drown those of the trained
        # vocabulary.
        self.vocabulary = Vocabulary(model, min(special_ids(tokenizer)))


class Decoder(CausalNetwork):
    """A decoder with a linear head on the last token.

    Without `specials`, text is fed as stock transformers feeds it.
    """

    def __init__(self, model: Any, tokenizer: Any, task: Task, specials: SpecialTokens | None) -> None:
        super().__init__(model, tokenizer, task)
        self.specials = specials
        self.text = replace(self.text, specials=specials)
        self.order: list[int] = []
        self.dropout = nn.Dropout(HEAD_DROPOUT)
        self._has_both_orders = bool(task.symmetric and specials)
        if self._has_both_orders:
            self.sequences_per_item = 2

    def encode(self, rows: pd.DataFrame, settings: Training) -> Inputs:
        assert settings.max_length is not None
        return self.head.encode_for_decoder(self.text, with_prefix(rows, settings), settings.max_length, settings)

    def run_padded(self, inputs: dict[str, Tensor], with_states: bool) -> tuple[Tensor, tuple[Tensor, ...]]:
        last, states = causal_states(self.model, inputs, with_states)
        return at_last_token(last, inputs["attention_mask"]), states

    def finish(self, per_sequence: Tensor) -> Tensor:
        if self._has_both_orders:  # The two orders of a symmetric pair are added before the head.
            per_sequence = per_sequence.unflatten(0, (-1, self.sequences_per_item)).sum(dim=1)
        logits = super().finish(self.model.score(self.dropout(per_sequence)))
        return logits[:, self.order] if self.order else logits

    def tokenizer_to_save(self) -> Any:
        """Return a tokenizer that lays out a text or a pair as training did."""
        tokenizer = super().tokenizer_to_save()
        if not self.specials:
            return tokenizer
        if tokenizer.is_fast:  # A family's own tokenizer class would restore its own template on loading.
            tokenizer = transformers.PreTrainedTokenizerFast(
                tokenizer_object=tokenizer.backend_tokenizer, **tokenizer.special_tokens_map
            )
            tokenizer.backend_tokenizer.post_processor = marker_template(self.specials)
        tokenizer.add_tokens(list(MARKERS), special_tokens=True)
        tokenizer.split_special_tokens = False
        tokenizer.init_kwargs["split_special_tokens"] = False
        tokenizer.model_input_names = ["input_ids", "attention_mask"]
        if self.model.config.pad_token_id is not None:
            tokenizer.pad_token = tokenizer.convert_ids_to_tokens(self.model.config.pad_token_id)
        return tokenizer


def special_ids(tokenizer: Any) -> SpecialTokens:
    """Return the special tokens that an earlier fine-tuning added, or else the next three free ids."""
    known = tokenizer.get_added_vocab()
    if all(name in known for name in MARKERS):
        return SpecialTokens(*(known[name] for name in MARKERS))
    return SpecialTokens(*range(len(tokenizer), len(tokenizer) + 3))


def build_decoder(spec: RunSpec, frozen_format: WeightFormat | None) -> Decoder:
    """Build a decoder. Its head is stored as `score`, where transformers' classification classes look for it."""
    checkpoint = spec.model
    task = spec.data.task
    settings = spec.training
    uses_language_model = spec.uses_language_model
    config = copy.deepcopy(load_config(checkpoint))
    tokenizer = load_tokenizer(checkpoint, spec.keeps_special_tokens)
    specials = special_ids(tokenizer)
    are_new = specials.start >= len(tokenizer)
    own_labels = [config.id2label[index] for index in range(config.num_labels)]
    if settings.initial_weights == "lstm":
        config = _lstm_like(config)
    if not spec.run_type.scores_own_head:
        name_outputs(config, task)
    model = starting_model(
        checkpoint, transformers.AutoModelForCausalLM, config, settings, spec.seed, uses_language_model, frozen_format
    )
    with torch.no_grad():
        width = model.eval().base_model(input_ids=torch.zeros(1, 1, dtype=torch.long)).last_hidden_state.shape[-1]
        model.score = nn.Linear(width, config.num_labels, bias=False)
        if spec.run_type.scores_own_head:
            classifier = transformers.AutoModelForSequenceClassification
            _, weights, _ = load_frozen_model(checkpoint, classifier, config, (frozen_format or FP32).dtype)
            model.score.weight.copy_(weights["score.weight"])
        else:
            model.score.weight.normal_(std=NEW_WEIGHTS_STD)
        if are_new and settings.trains:
            _add_special_tokens(model, specials)
    if settings.trains:
        model.config.has_score_head = True
        if (
            getattr(model.config, "pad_token_id", None) is None
        ):  # Stock transformers needs a padding token to find a sequence's last token.
            model.config.pad_token_id = tokenizer.pad_token_id or tokenizer.eos_token_id
    network = Decoder(model, tokenizer, task, specials if settings.trains or not are_new else None)
    network.new_tokens = tuple(specials) if are_new and settings.trains else ()
    network.uses_output_layer = uses_language_model or not spec.has_frozen_base
    if settings.dropout is not None:
        network.dropout.p = settings.dropout
    if spec.run_type.scores_own_head:
        network.order = kind_of(task).head_order(own_labels, settings.head_labels)
    if uses_language_model:
        network.vocabulary.check()
    return network


def _add_special_tokens(model: Any, specials: SpecialTokens) -> None:
    """Draw their embeddings. They are drawn in fp32, so that a run that resumes in another precision has the same."""
    embeddings = model.get_input_embeddings()
    if embeddings.num_embeddings <= specials.extract:
        is_trained = embeddings.weight.requires_grad
        model.resize_token_embeddings(specials.extract + 1, mean_resizing=False)
        model.get_input_embeddings().requires_grad_(is_trained)
        hold_frozen_weights(model)  # The output layer may be a new module now.
    rows = model.get_input_embeddings().weight[specials.start : specials.extract + 1]
    rows.copy_(torch.empty(rows.shape).normal_(std=NEW_WEIGHTS_STD))


def _lstm_like(config: Any) -> LstmConfig:
    """Configure a one-layer LSTM with the model's vocabulary and width, as in the paper's ablation."""
    lstm = LstmConfig(
        vocab_size=config.vocab_size,
        hidden_size=config.hidden_size,
        max_position_embeddings=getattr(config, "max_position_embeddings", 512),
    )
    Cleaning.of(config).record(lstm)
    return lstm
