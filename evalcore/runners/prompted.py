"""Ask a decoder, and score the answers by their log-probability. `models/prompt.py` has the network."""

import json
from typing import ClassVar

from evalcore.config.run import RunResult
from evalcore.config.training import GEOMETRY_SETTINGS, PROMPT_SETTINGS, ZERO_SHOT_SETTINGS, Training
from evalcore.data.kind import kind_of
from evalcore.data.task import Task
from evalcore.runners import TransformerRunType


class Prompted(TransformerRunType):
    tag = "prompt"
    settings: ClassVar[tuple[str, ...] | None] = PROMPT_SETTINGS
    description = "prompted"
    task_requirement = "a task with classes or options"
    mark = ("untrained", "prompted")

    def matches(self, model: str, training: Training) -> bool:
        return training.mode == "prompt"

    def suits(self, task: Task) -> bool:
        return kind_of(task).has_one_class

    def describe(self, training: Training, result: RunResult) -> str:
        if not training.prompt:
            return ""
        counts = result.provenance.label_tokens
        text = f"The prompt is {json.dumps(training.prompt.template, ensure_ascii=False)}"
        text += " in the model's chat template" * result.provenance.uses_chat_template
        if len(set(counts.values())) > 1:  # A longer answer is less likely, so the reader must know.
            return (
                f"{text}, with the answers {', '.join(f'{word} ({n} tokens)' for word, n in list(counts.items())[:20])}"
            )
        return f"{text}, with the answers {', '.join(list(counts)[:20])}" if counts else text


class ZeroShot(Prompted):
    """The prompts of the GPT-1 paper, from `models/zero_shot.py`."""

    tag = "zero-shot"
    settings: ClassVar[tuple[str, ...] | None] = ZERO_SHOT_SETTINGS
    has_class_probabilities = False
    description = "zero-shot"
    task_requirement = "SST-2, CoLA or a choice task among the tasks"
    mark = ("untrained", "zero-shot")

    def matches(self, model: str, training: Training) -> bool:
        return training.mode == "zero_shot"

    def suits(self, task: Task) -> bool:
        return task.zero_shot is not None


class ZeroShotGeometry(ZeroShot):
    """Measures the hidden states on the inputs of zero-shot scoring, and scores nothing."""

    tag = "zero-shot geometry"
    settings = (*GEOMETRY_SETTINGS, "zero_shot")
    has_scores = False

    def matches(self, model: str, training: Training) -> bool:
        return training.zero_shot and training.geometry_only
