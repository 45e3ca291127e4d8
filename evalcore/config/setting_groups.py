"""The training settings that are mappings: `probe`, `prompt` and `pick_threshold`."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Literal

from pydantic import ConfigDict, Field, field_validator

from evalcore.config.base import Integer, Number, Spec
from evalcore.data.readers.values import class_among
from evalcore.data.task import Task
from evalcore.errors import Message, SpecError, suggest_name

_PLACEHOLDER = re.compile(r"\{(\w+)\}")


class Probe(Spec):
    """A linear model on the frozen states of one layer."""

    layer: Integer = -1
    """0 is the embeddings, and -1 the last layer."""
    pooling: Literal["mean", "first", "last"] | None = None
    """How the tokens' states become one vector. Defaults to a sentence-transformers model's own way, or else mean."""
    pairs: Literal["together", "apart"] | None = None
    """Whether a pair is one input or two. Defaults to apart for a sentence-transformers model, or else together."""
    modules: bool | None = None
    """Whether a sentence-transformers model's Dense and Normalize follow. Defaults to true for its own vector."""


class Prompt(Spec):
    """A question for a causal language model. The answer with the highest log-probability is its prediction."""

    model_config = ConfigDict(str_strip_whitespace=False)

    template: str | tuple[str, ...]
    """The question, with {text}, and {text2} for a pair. Of a list of wordings, the seeds take one each, in turn."""
    labels: dict[str, str] = {}
    """The word that stands for each class. Defaults to the class's name."""
    chat: bool | None = None
    """Whether to use the model's chat template. Defaults to true if it has one."""
    geometry: bool = False
    """Whether to measure the hidden states too. That takes longer than the scoring, since no examples are shared."""

    @field_validator("template")
    @classmethod
    def _known_placeholders(cls, given: str | tuple[str, ...]) -> str | tuple[str, ...]:
        templates = (given,) if isinstance(given, str) else given
        if not templates or len(set(templates)) < len(templates):
            raise ValueError("it needs at least one wording, and each wording once.")
        for found in (set(_PLACEHOLDER.findall(template)) for template in templates):
            unknown = found - {"text", "text2"}
            if unknown:
                raise ValueError(f"it has {{{min(unknown)}}}, and only {{text}} and {{text2}} are filled in.")
            if "text" not in found:
                raise ValueError("it needs {text}, where each example goes.")
        return templates if len(templates) > 1 else templates[0]

    @property
    def templates(self) -> tuple[str, ...]:
        return (self.template,) if isinstance(self.template, str) else self.template

    def in_turn(self, turn: int) -> "Prompt":
        """Return the prompt of one run, which has one template. The first seed's `turn` is 0."""
        return self.model_copy(update={"template": self.templates[turn % len(self.templates)]})

    def question(self, row: Mapping[str, str]) -> str:
        (template,) = self.templates
        return _PLACEHOLDER.sub(lambda match: row[match[1]], template)

    def answers(self, task: Task) -> list[str]:
        """Return the word for each of the task's classes."""
        class_name = partial(class_among, as_written=task.labels_as_written)
        classes = list(map(class_name, task.labels))
        words = {class_name(label): word.strip() for label, word in self.labels.items()}
        unknown = [label for label in self.labels if class_name(label) not in classes]
        if unknown:
            hint = suggest_name(unknown[0], task.spelt_labels[:30])
            raise SpecError(Message("{prompt}: {} has no class '{}'. {}", task.title, unknown[0], hint))
        answers = [words.get(label, spelt) for label, spelt in zip(classes, task.spelt_labels, strict=True)]
        if "" in answers or len(set(answers)) < len(answers):
            raise SpecError(Message("{prompt}: each class of {} needs a word of its own.", task.title))
        return answers


class WantedPrecision(Spec):
    precision: Number = Field(gt=0, le=1)
    """Pick the threshold with the highest recall among those that reach this precision on the holdout."""
