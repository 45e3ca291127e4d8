"""The built-in types of run. Each says what it is and which settings it has. `runners/` executes them."""

import json
import math
from typing import TYPE_CHECKING, ClassVar

from evalcore.config.model_names import IMPORTED, SCORES, TFIDF
from evalcore.config.run_type import RunType, SeedOrigin
from evalcore.config.training import (
    GEOMETRY_SETTINGS,
    LINEAR_SETTINGS,
    OWN_HEAD_SETTINGS,
    PROBE_SETTINGS,
    PROMPT_SETTINGS,
    ZERO_SHOT_SETTINGS,
    Training,
)
from evalcore.data.kind import kind_of
from evalcore.data.task import Task

if TYPE_CHECKING:
    from evalcore.runs.result import RunResult
    from evalcore.runs.spec import RunSpec

_CHARACTERS_PER_SECOND = 100_000
"""How fast a linear model is fitted."""


class FineTune(RunType):
    tag = "fine-tuned"
    description = "fine-tuned"
    is_fine_tuned = True
    makes_a_model = True
    has_run_per_seed = True

    def matches(self, model: str, training: Training) -> bool:
        return training.trains


class TrainedHead(RunType):
    """Scores the head that the checkpoint was saved with."""

    tag = "own head"
    settings = OWN_HEAD_SETTINGS
    description = "scored as it is"
    mark = ("untrained", "the checkpoint's own head")

    def matches(self, model: str, training: Training) -> bool:
        return training.mode == "own_head"


class GeometryOnly(RunType):
    """Measures the hidden states, and scores nothing."""

    tag = "geometry"
    settings = GEOMETRY_SETTINGS
    description = "measured without training"
    has_scores = False

    def matches(self, model: str, training: Training) -> bool:
        return training.mode == "geometry"


class Prompted(RunType):
    """Asks a decoder, and scores the answers by their log-probability. `models/prompt.py` has the network."""

    tag = "prompt"
    settings: ClassVar[tuple[str, ...] | None] = PROMPT_SETTINGS
    description = "prompted"
    task_requirement = "a task with classes or options"
    mark = ("untrained", "prompted")

    def matches(self, model: str, training: Training) -> bool:
        return training.mode == "prompt"

    def suits(self, task: Task) -> bool:
        return kind_of(task).has_one_class

    def describe(self, training: Training, result: "RunResult") -> str:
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


class Linear(RunType):
    """A linear model on TF-IDF features. It uses the same rows as a fine-tuning."""

    tag = "linear"
    runner = "evalcore.runners.linear:run_linear"
    uses_transformer = False
    makes_a_model = True
    settings = LINEAR_SETTINGS
    description = "a linear model"
    task_requirement = "a task with classes, several labels or a score"
    mark = ("untrained", "a linear model on TF-IDF, which no seed changes")

    def matches(self, model: str, training: Training) -> bool:
        return model == TFIDF

    def suits(self, task: Task) -> bool:
        return kind_of(task).has_linear_model

    def estimate_seconds(self, spec: "RunSpec") -> float:
        rows = min(spec.data.rows["train"], spec.training.max_train_rows or math.inf)
        return 1 + spec.trainings * rows * spec.data.mean_characters / _CHARACTERS_PER_SECOND

    def methods_sentence(self, recipes: str, result: "RunResult") -> str:
        return (
            f"For {recipes}, scikit-learn {result.provenance.versions['scikit-learn']} fits a logistic regression "
            "(C = 10), or for scores a ridge regression, to TF-IDF weights of word 1- and 2-grams and character 2- to "
            "5-grams."
        )


class LinearProbe(RunType):
    """A linear model on a transformer's frozen states."""

    tag = "probe"
    runner = "evalcore.runners.probe:run_probe"
    makes_a_model = True
    settings = PROBE_SETTINGS
    description = "a probe"
    task_requirement = Linear.task_requirement
    mark = ("untrained", "a linear model on frozen states")

    def matches(self, model: str, training: Training) -> bool:
        return training.mode == "probe"

    def suits(self, task: Task) -> bool:
        return kind_of(task).has_linear_model

    def describe(self, training: Training, result: "RunResult") -> str:
        assert training.probe is not None
        layer = "the last layer" if training.probe.layer == -1 else f"layer {training.probe.layer}"
        return f"A linear model is fitted to the frozen states of {layer}, with {result.provenance.pooling} pooling"


class ImportedPredictions(RunType):
    """Predictions that another tool made. They are read at the launch, and stored as finished runs."""

    tag = "imported predictions"
    runner = ""
    description = "imported"
    is_imported = True
    has_run_per_seed = True
    uses_transformer = False
    model_prefix = IMPORTED
    # How the runs were trained is not known, so only the choice of rows to score applies to them.
    settings: ClassVar[tuple[str, ...]] = ("max_eval_rows",)
    mark = ("imported", "predictions made by another tool")

    def matches(self, model: str, training: Training) -> bool:
        return model.startswith(self.model_prefix)

    def seeds(self, model: str, training: Training, study_seeds: tuple[int, ...]) -> tuple[int, ...]:
        return study_seeds if "{seed}" in model else study_seeds[:1]

    def seed_origin(self, result: "RunResult") -> SeedOrigin:
        return "name"


class ImportedScores(ImportedPredictions):
    tag = "imported scores"
    has_predictions = False
    has_run_per_seed = False
    model_prefix = SCORES
    settings = ()
    mark = ("imported", "scores from another tool, without predictions")

    def seed_origin(self, result: "RunResult") -> SeedOrigin:
        return "column" if result.provenance.seed_is_known else "unknown"
