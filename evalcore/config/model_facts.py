"""What is known about a model before its weights are loaded, and which settings suit it."""

from dataclasses import dataclass, field

from evalcore.config.base import Spec, TextWithSpaces
from evalcore.config.run_settings import RunSettings
from evalcore.config.run_type import run_type_of
from evalcore.config.training import Training
from evalcore.data.kind import kind_of
from evalcore.data.task import Task
from evalcore.errors import EvalcoreError, Message, field_path

SMALL_MODEL_WEIGHTS = 12e6
"""Up to this many weights in its layers, a model spends much of a step outside matrix products."""
UNLIMITED = 1_000_000
"""The `max_length` of a model that has no limit."""


class ModelFacts(Spec):
    family: str
    causal: bool = False
    is_encoder_decoder: bool = False
    replaces_stock_class: bool = False
    kinds: tuple[str, ...]
    """The kinds of task for which it can be fine-tuned."""
    head: str | None
    """The auto class of its trained head, if it has one."""
    head_labels: tuple[str, ...]
    pooling: str | None = None
    """For a sentence-transformers model: how it pools a text into one vector."""
    has_sentence_modules: bool = False
    """For such a model: whether it does more than pool, as with a Dense or a Normalize module."""
    sentence_length: int | None = None
    """For such a model: the tokens at which that library cuts a text."""
    prefix: TextWithSpaces = ""
    """What its own files put before each text."""
    max_length: int
    layers: int
    width: int
    vocabulary: int
    parameters: int
    parameters_per_token: int
    """The weights that each token is multiplied by. Embeddings are left out, and a shared layer counts once per use."""

    def fit(self, task: Task, written: Training) -> RunSettings:
        """Return the settings for a run of this model on a task. Refuse settings that are certain to fail."""
        filled_in = written.for_task(task, self)
        run_type = run_type_of("", filled_in)
        training = run_type.settings.parse(filled_in)
        for setting in ("prompt", "zero_shot", "lstm"):
            if getattr(training, setting) and not self.causal:
                raise EvalcoreError(
                    Message("{} is for decoders, and a {} model is an encoder.", field_path(setting), self.family)
                )
        if training.probe and not -self.layers - 1 <= training.probe.layer <= self.layers:
            raise EvalcoreError(
                Message("it has {} layers, and {probe} asks for {}.", self.layers, training.probe.layer)
            )
        if (training.transfer_layers or 0) > self.layers:
            raise EvalcoreError(
                Message("it has {} layers, and {transfer_layers} is {}.", self.layers, training.transfer_layers)
            )
        if self.is_encoder_decoder and (training.transfer_layers is not None or training.layer_decay < 1):
            raise EvalcoreError(
                Message("{transfer_layers} and {layer_decay} are for one stack of layers, and it has two.")
            )
        kind = kind_of(task)
        if training.pooling and self.causal:
            raise EvalcoreError(f"pooling is for encoders, and a {self.family} model is read at its last token.")
        has_head = self.head in (kind.auto_class, *kind.also_scores)
        if task.kind not in self.kinds and not (run_type.scores_own_head and self.head in kind.also_scores):
            cause = "it is a decoder" if self.causal else "transformers has no such head for it"
            raise EvalcoreError(f"a {self.family} model cannot be used for {task.title}, a {task.kind} task: {cause}.")
        if (training.max_length or 0) > self.max_length:
            raise EvalcoreError(
                Message("it takes at most {} tokens, and {max_length} is {}.", self.max_length, training.max_length)
            )
        if run_type.scores_own_head:
            if not has_head:
                raise EvalcoreError(f"it has no trained head to score on {task.title}. Set epochs to 1 or more.")
            if self.head == kind.auto_class:
                kind.head_order(self.head_labels, training.head_labels)
        return training

    def sequences_per_example(self, task: Task) -> int:
        return 2 if self.causal and task.symmetric else kind_of(task).sequences_per_example

    def is_small_run(self, task: Task, training: Training) -> bool:
        """Return whether a run is too small to keep several cores busy, and needs at most about 1.5 GB on a CPU."""
        length = training.max_length or self.max_length
        states = training.batch_size * self.sequences_per_example(task) * length * self.layers * self.width
        memory = 16 * self.parameters + states * (80 + length / 4)
        # Scoring takes large batches, which keep every core busy. It also has few seeds to run side by side.
        return training.trains and self.parameters_per_token <= SMALL_MODEL_WEIGHTS and memory <= 1.5e9


@dataclass(frozen=True)
class TextFacts:
    """Facts about a task's texts under one model's tokenizer."""

    special_tokens: list[str]
    """The special tokens that appear in the texts, and that the model reads as tokens."""
    max_length: int
    cut_share: float
    """For a user's task: the share of rows that are longer than `max_length`."""
    has_uneven_labels: bool
    set_lengths: dict[str, int] = field(default_factory=dict)
    """For each evaluation set whose rows need more than `max_length`: the length at which they are read."""
    set_cut_shares: dict[str, float] = field(default_factory=dict)
    prompt_fixes: list[str] = field(default_factory=list)
