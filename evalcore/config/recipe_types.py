"""The built-in types of run. `run_settings.py` has the settings of each, and `runners/` executes them."""

import json
import math
from typing import TYPE_CHECKING, ClassVar

from evalcore.config import run_details, run_settings
from evalcore.config.model_names import IMPORTED, SCORES, TFIDF
from evalcore.config.run_type import RunType, SeedOrigin
from evalcore.config.training import Training
from evalcore.data.kind import kind_of
from evalcore.data.task import Task
from evalcore.notes import Note

if TYPE_CHECKING:
    from evalcore.runs.result import RunResult
    from evalcore.runs.spec import RunSpec

_CHARACTERS_PER_SECOND = 700_000
"""How fast the n-grams of a linear model are counted."""
_COST_OF_A_LABEL = {"joint": 0.8, "one vs rest": 0.05, "alone": 0.3}
"""The time that each label adds to a fit, relative to the counting."""


class FineTune(RunType):
    settings = run_settings.FineTuneSettings
    details = run_details.FineTuneDetails
    description = "fine-tuned"
    is_fine_tuned = True
    makes_a_model = True
    has_run_per_seed = True

    def matches(self, model: str, training: Training) -> bool:
        return training.trains


class TrainedHead(RunType):
    """Scores the head that the checkpoint was saved with."""

    settings = run_settings.OwnHeadSettings
    scores_own_head = True
    description = "scored as it is"
    mark = "own_head"

    def matches(self, model: str, training: Training) -> bool:
        return not (
            training.epochs or training.geometry_only or training.zero_shot or training.probe or training.prompt
        )


class GeometryOnly(RunType):
    """Measures the hidden states, and scores nothing."""

    settings = run_settings.GeometrySettings
    description = "measured without training"
    has_scores = False

    def matches(self, model: str, training: Training) -> bool:
        return training.geometry_only and not training.zero_shot


class Prompted(RunType):
    """Asks a decoder, and scores the answers by their log-probability. `models/prompt.py` has the network."""

    settings: ClassVar[type[run_settings.RunSettings]] = run_settings.PromptSettings
    details = run_details.PromptDetails
    description = "prompted"
    task_requirement = "a task with classes or options"
    mark = "prompted"

    def matches(self, model: str, training: Training) -> bool:
        return training.prompt is not None

    def suits(self, task: Task) -> bool:
        return kind_of(task).has_one_class

    def seeds(self, model: str, training: Training, study_seeds: tuple[int, ...]) -> tuple[int, ...]:
        """Without shots, a second run of one wording would repeat the first, and pass for more evidence."""
        wordings = len(training.prompt.templates) if training.prompt else 1
        return (
            study_seeds[:wordings]
            if wordings > 1 and not training.shots
            else super().seeds(model, training, study_seeds)
        )

    def notes(self, training: Training, result: "RunResult") -> list[Note]:
        if not training.prompt:
            return []
        details = result.details_as(run_details.PromptDetails)
        counts = dict(list(details.label_tokens.items())[:20])
        template = " or ".join(json.dumps(one, ensure_ascii=False) for one in training.prompt.templates)
        template += " (the seeds take them in turn)" if len(training.prompt.templates) > 1 else ""
        where = " in the model's chat template" if details.uses_chat_template else ""
        if not counts:
            return [Note.of("prompt", template=template, where=where)]
        is_uneven = len(set(counts.values())) > 1  # A longer answer is less likely, so the reader must know.
        answers = [f"{word} ({count} tokens)" if is_uneven else word for word, count in counts.items()]
        return [Note.of("prompt_with_answers", template=template, where=where, answers=answers)]


class ZeroShot(Prompted):
    """The prompts of the GPT-1 paper, from `models/zero_shot.py`."""

    settings: ClassVar[type[run_settings.RunSettings]] = run_settings.ZeroShotSettings
    is_zero_shot = True
    has_class_probabilities = False
    description = "zero-shot"
    task_requirement = "SST-2, CoLA or a choice task among the tasks"
    mark = "zero_shot"

    def matches(self, model: str, training: Training) -> bool:
        return training.zero_shot and not training.geometry_only

    def suits(self, task: Task) -> bool:
        return task.zero_shot is not None


class ZeroShotGeometry(ZeroShot):
    """Measures the hidden states on the inputs of zero-shot scoring, and scores nothing."""

    settings = run_settings.ZeroShotGeometrySettings
    has_scores = False

    def matches(self, model: str, training: Training) -> bool:
        return training.zero_shot and training.geometry_only


class Linear(RunType):
    """A linear model on TF-IDF features. It uses the same rows as a fine-tuning."""

    settings = run_settings.LinearSettings
    details = run_details.LinearDetails
    runner = "evalcore.runners.linear:run_linear"
    uses_transformer = False
    makes_a_model = True
    description = "a linear model"
    task_requirement = "a task with classes, several labels or a score"
    mark = "linear"

    def matches(self, model: str, training: Training) -> bool:
        return model == TFIDF

    def suits(self, task: Task) -> bool:
        return kind_of(task).has_linear_model

    def estimate_seconds(self, spec: "RunSpec") -> float:
        rows = min(spec.data.rows["train"], spec.training.max_train_rows or math.inf)
        labels = max(len(spec.data.task.labels), 1)
        fit = "joint" if kind_of(spec.data.task).has_one_class and labels > 2 else "alone"
        fitting = labels * _COST_OF_A_LABEL["one vs rest" if spec.is_one_vs_rest else fit]
        counting_seconds = rows * spec.data.mean_characters / _CHARACTERS_PER_SECOND
        return 0.5 + counting_seconds * (1 + spec.trainings * fitting)  # All folds share one count.

    def methods_sentence(self, recipes: str, result: "RunResult") -> str:
        is_one_vs_rest = result.details_as(run_details.LinearDetails).is_one_vs_rest
        return (
            f"For {recipes}, scikit-learn {result.provenance.versions['scikit-learn']} fits a logistic regression "
            "(C = 10), or for scores a ridge regression, to TF-IDF weights of word 1- and 2-grams and character 2- to "
            f"5-grams.{' It fits each class against the rest.' if is_one_vs_rest else ''}"
        )


class LinearProbe(RunType):
    """A linear model on a transformer's frozen states."""

    settings = run_settings.ProbeSettings
    details = run_details.ProbeDetails
    runner = "evalcore.runners.probe:run_probe"
    makes_a_model = True
    description = "a probe"
    task_requirement = Linear.task_requirement
    mark = "probed"

    def matches(self, model: str, training: Training) -> bool:
        return training.probe is not None

    def suits(self, task: Task) -> bool:
        return kind_of(task).has_linear_model

    def notes(self, training: Training, result: "RunResult") -> list[Note]:
        assert training.probe is not None
        layer = "the last layer" if training.probe.layer == -1 else f"layer {training.probe.layer}"
        return [Note.of("probe", layer=layer, pooling=result.details_as(run_details.ProbeDetails).pooling)]


class ImportedPredictions(RunType):
    """Predictions that another tool made. They are read at the launch, and stored as finished runs."""

    settings: ClassVar[type[run_settings.RunSettings]] = run_settings.ImportedPredictionsSettings
    details: ClassVar[type[run_details.RunDetails]] = run_details.ImportDetails
    runner = ""
    description = "imported"
    is_imported = True
    has_run_per_seed = True
    uses_transformer = False
    model_prefix = IMPORTED
    mark = "imported_predictions"

    def matches(self, model: str, training: Training) -> bool:
        return model.startswith(self.model_prefix)

    def seeds(self, model: str, training: Training, study_seeds: tuple[int, ...]) -> tuple[int, ...]:
        return study_seeds if "{seed}" in model else study_seeds[:1]

    def seed_origin(self, result: "RunResult") -> SeedOrigin:
        return "name"


class ImportedScores(ImportedPredictions):
    settings = run_settings.ImportedScoresSettings
    details = run_details.ImportedScoresDetails
    has_predictions = False
    has_run_per_seed = False
    model_prefix = SCORES
    mark = "imported_scores"

    def seed_origin(self, result: "RunResult") -> SeedOrigin:
        return "column" if result.details_as(run_details.ImportedScoresDetails).seed_is_known else "unknown"
