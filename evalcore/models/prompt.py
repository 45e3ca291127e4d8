"""Score each possible answer to a prompt by its log-probability.

The text and its tokens are those of lm-evaluation-harness for a multiple-choice task with the same prompt.
"""

import copy
from functools import cached_property
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd
import torch
import transformers
from torch import Tensor

from evalcore.config.setting_groups import Prompt
from evalcore.config.training import Training
from evalcore.data.kind import kind_of
from evalcore.data.task import Task
from evalcore.errors import EvalcoreError, Message
from evalcore.models.chat import CHAT_DATE, text_before_answer
from evalcore.models.decoder import CausalNetwork
from evalcore.models.frozen import WeightFormat
from evalcore.models.inputs import Examples, Inputs, Tokens
from evalcore.models.language_model import at_last_token, causal_states
from evalcore.models.loading import load_config, load_tokenizer
from evalcore.models.shared_prefix import SharedPrefix
from evalcore.models.starting import starting_model
from evalcore.runs.rows import training_rows
from evalcore.runs.spec import RunSpec

_COST_OF_A_SHARED_TOKEN = 0.2


class AnswerNetwork(CausalNetwork):
    """A sequence's output is the log-probability of its last `scored` tokens."""

    averages_tokens = False
    """Whether it is their mean, rather than their sum."""

    def run_padded(self, inputs: dict[str, Tensor], with_states: bool) -> tuple[Tensor, tuple[Tensor, ...]]:
        last, states = self._states(inputs, with_states)
        scored = inputs["scored"][:, 1:]
        each = torch.zeros(scored.shape, device=last.device)
        each[scored] = self.vocabulary.log_probabilities(last[:, :-1][scored], inputs["input_ids"][:, 1:][scored])
        counts = scored.sum(dim=1)
        values = each.sum(dim=1) / (counts.clamp(min=1) if self.averages_tokens else 1)
        return values.masked_fill(counts == 0, -1e4)[:, None], states  # An empty option must never be the most likely.

    def _states(self, inputs: dict[str, Tensor], with_states: bool) -> tuple[Tensor, tuple[Tensor, ...]]:
        return causal_states(self.model, inputs, with_states)

    def finish(self, per_sequence: Tensor) -> Tensor:
        return per_sequence.view(-1, len(self.task.labels))


class PromptNetwork(AnswerNetwork):
    may_pack = False
    """A faster path is first checked at `max_length`. For a prompt that can take longer than the whole run."""
    _answer_ids: Tensor | None
    """Each class's token, if all answers are a single one."""

    def __init__(self, model: Any, tokenizer: Any, task: Task, prompt: Prompt, examples: pd.DataFrame) -> None:
        super().__init__(model, tokenizer, task)
        self._prompt = prompt
        self._is_chat = bool(tokenizer.chat_template) if prompt.chat is None else prompt.chat
        if self._is_chat and not tokenizer.chat_template:
            raise EvalcoreError(Message("{prompt} asks for a chat template, and it has none."))
        # The tokenizer of a decoder that evalcore has fine-tuned adds the markers of its head.
        self._is_fine_tuned = getattr(model.config, "has_score_head", False)
        self._words = prompt.answers(task) if kind_of(task).draws_by_class else []
        self._turns = [(prompt.question(row), self._answers(row)[row["label"]]) for row in examples.to_dict("records")]
        self._empty_context, answers = self._tokenize({"text": "a", "text2": "a"}, self._words)
        self._token_counts = dict(zip(self._words, map(len, answers), strict=True))
        if len(set(map(tuple, answers))) < len(answers):
            raise EvalcoreError(Message("{prompt}: two of its answers are the same tokens."))
        # If every answer is one token, a single pass over the prompt scores them all.
        is_one_pass = set(self._token_counts.values()) == {1}
        self.sequences_per_item = 1 if is_one_pass else len(task.labels)
        self.register_buffer("_answer_ids", torch.tensor(answers).flatten() if is_one_pass else None, persistent=False)
        # Two made-up rows share the prompt's start. Its last token is left out, since a text may change it.
        other_context, _ = self._tokenize({"text": "1", "text2": "1"}, [])
        pairs = zip(self._empty_context, other_context, strict=False)
        shared = [token for token, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)]
        self._prefix = SharedPrefix(model, shared[:-1])

    def _answers(self, row: dict[str, Any]) -> list[str]:
        return self._words or list(row["options"])

    def _tokenize(self, row: dict[str, Any], answers: list[str]) -> tuple[list[int], list[list[int]]]:
        """Return the tokens of the prompt, and those that each answer adds to them."""
        question = self._prompt.question(row)
        if self._is_chat:
            texts = [*(text for turn in self._turns for text in turn), question]
            context = text_before_answer(self.tokenizer, texts)
            gap = ""
        else:
            gap = "" if self._prompt.templates[0][-1].isspace() else " "
            context = "".join(f"{asked}{gap}{answer}\n\n" for asked, answer in self._turns) + question
        # A tokenizer joins a space to the word after it, so spaces at the end belong to the answer.
        texts = [self.text.cleaning(text) for text in (context.rstrip(), *(context + gap + word for word in answers))]
        has_start = bool(self.tokenizer.bos_token) and context.startswith(self.tokenizer.bos_token)
        opening = [] if has_start or self._is_fine_tuned else self._opening_tokens
        start, *wholes = self.tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]
        return opening + start, [whole[len(start) :] for whole in wholes]

    @cached_property
    def _opening_tokens(self) -> list[int]:
        """The special tokens that the tokenizer puts before a text. Any that it puts after would precede the answer."""
        encoded = self.tokenizer("a", return_special_tokens_mask=True)
        return encoded["input_ids"][: encoded["special_tokens_mask"].index(0)]

    def encode(self, rows: pd.DataFrame, settings: Training) -> Inputs:
        assert settings.max_length is not None
        limit = settings.max_length
        items = []
        truncated = 0
        if len(self._empty_context) >= limit:
            raise EvalcoreError(
                Message(
                    "the prompt takes {:,} tokens before any text, and {:,} fit. Use fewer {shots}.",
                    len(self._empty_context),
                    limit,
                )
            )
        for row in rows.to_dict("records"):
            context, answers = self._tokenize(row, self._answers(row) if self._answer_ids is None else [])
            context = context or [self.tokenizer.eos_token_id]
            sequences = [Tokens(np.array(context + answer)[-limit:], scored=len(answer)) for answer in answers]
            items.append(sequences or [Tokens(np.array(context)[-limit:])])
            truncated += len(context) + max(map(len, answers), default=0) > limit
        return Examples(items, self.task, rows, truncated)

    def run_padded(self, inputs: dict[str, Tensor], with_states: bool) -> tuple[Tensor, tuple[Tensor, ...]]:
        if self._answer_ids is None:
            return super().run_padded(inputs, with_states)
        last, states = self._states(inputs, with_states)
        ends = at_last_token(last, inputs["attention_mask"])
        count = len(self._answer_ids)
        each = self.vocabulary.log_probabilities(
            ends.repeat_interleave(count, dim=0), self._answer_ids.repeat(len(ends))
        )
        return each.view(-1, count), states

    def _states(self, inputs: dict[str, Tensor], with_states: bool) -> tuple[Tensor, tuple[Tensor, ...]]:
        ids = inputs["input_ids"]
        lengths = inputs["attention_mask"].sum(dim=1)
        first_needed = lengths - 1 - (inputs["scored"].sum(dim=1) if "scored" in inputs else 0)
        last = None if with_states else self._prefix.last_states(ids, lengths, self.sequences_per_item, first_needed)
        return super()._states(inputs, with_states) if last is None else (last, ())

    def scoring_costs(self, inputs: Inputs) -> np.ndarray:
        """A shared token is not computed again, but each sequence holds its keys and values."""
        if inputs.truncated or not self._prefix.may_work:
            return inputs.lengths
        return inputs.lengths - int(len(self._prefix.ids) * self.sequences_per_item * (1 - _COST_OF_A_SHARED_TOKEN))

    def details(self) -> dict[str, Any]:
        chat_date = {"chat_date": f"{CHAT_DATE:%Y-%m-%d}"} if self._is_chat else {}
        return {"label_tokens": self._token_counts, "uses_chat_template": self._is_chat} | chat_date


def prompt_fixes(spec: RunSpec) -> list[str]:
    """Name what a prompt does otherwise than its tokenizer would if left alone. That is part of the run's id."""
    prompt = spec.training.prompt
    if not prompt:
        return []
    tokenizer = load_tokenizer(spec.model)
    template = str(tokenizer.chat_template or "") if prompt.chat is not False else ""
    applies = {
        "thinking_off_and_fixed_date": "think" in template or "strftime_now" in template,
        "no_closing_token": tokenizer("a", return_special_tokens_mask=True)["special_tokens_mask"][-1:] == [1],
    }
    return [name for name, does_apply in applies.items() if does_apply]


def language_model_of(spec: RunSpec, frozen_format: WeightFormat | None) -> Any:
    config = copy.deepcopy(load_config(spec.model))
    causal = transformers.AutoModelForCausalLM
    return starting_model(
        spec.model, causal, config, spec.training, seed=0, needs_head=True, frozen_format=frozen_format
    )


def build_prompted(spec: RunSpec, frozen_format: WeightFormat | None) -> PromptNetwork:
    prompt = spec.training.prompt
    task = spec.data.task
    assert prompt is not None
    rows = spec.data.read(task.main_split)
    is_pair = "text2" in rows and rows["text2"].any()
    if is_pair and "{text2}" not in prompt.template:
        raise EvalcoreError(Message("{} has pairs of texts, so its {prompt} also needs {{text2}}.", task.title))
    if "text2" not in rows and "{text2}" in prompt.template:
        raise EvalcoreError(Message("{} has single texts, so its {prompt} cannot have {{text2}}.", task.title))
    if prompt.labels and not kind_of(task).draws_by_class:
        raise EvalcoreError(Message("the answers of {} are its options, so its {prompt} takes no labels.", task.title))
    examples = training_rows(spec)["train"] if spec.training.shots else rows[:0]
    # A chat template's markers must be read as tokens.
    uses_chat = prompt.chat is not False and bool(load_tokenizer(spec.model).chat_template)
    tokenizer = load_tokenizer(spec.model, spec.keeps_special_tokens or uses_chat)
    network = PromptNetwork(language_model_of(spec, frozen_format), tokenizer, task, prompt, examples)
    network.vocabulary.check()
    return network
