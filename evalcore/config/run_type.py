"""The base class of every type of run, such as fine-tuning, zero-shot scoring or importing predictions.

A study file spells the type through a prefix of `model` or through a flag. Only `run_type_of` reads those spellings,
once for each cell. A spec and a result store the type's `tag`. All other code asks the `RunType`.

To add a type, give it its settings in `run_settings.py` and its details in `run_details.py`. Describe it in
`recipe_types.py`, list it in `registry.RUN_TYPES`, and write its runner in `runners/`.
"""

import pkgutil
from functools import cache
from typing import TYPE_CHECKING, ClassVar, Literal

from evalcore import registry
from evalcore.config.run_details import RunDetails, TransformerDetails
from evalcore.config.run_settings import RunSettings
from evalcore.config.training import Training
from evalcore.data.task import Task
from evalcore.notes import Note

if TYPE_CHECKING:
    from evalcore.runs.result import RunResult
    from evalcore.runs.spec import RunSpec

SeedOrigin = Literal["here", "name", "column", "unknown"]
"""Where a run's seed comes from: evalcore used it, it is in a file's name or column, or nothing says."""


class RunType:
    """What the rest of evalcore needs to know about a type of run. The defaults suit a transformer that only scores."""

    settings: ClassVar[type[RunSettings]]
    details: ClassVar[type[RunDetails]] = TransformerDetails
    runner = "evalcore.runners.transformer:run_transformer"
    """The function that turns a `RunSpec` and a `RunContext` into a `RunOutput`. An imported type has none."""
    is_fine_tuned = False
    makes_a_model = False
    """Whether it fits weights that can be exported."""
    uses_transformer = True
    """Whether it loads a transformer, and so has a tokenizer, a loss curve and geometry."""
    is_imported = False
    """Whether its runs are read from files at the launch, instead of being queued."""
    has_scores = True
    has_predictions = True
    has_class_probabilities = True
    """Whether the softmax of its logits is a probability for each class."""
    has_run_per_seed = False
    """Whether each of the study's seeds gets a run."""
    model_prefix = ""
    """For an imported type: what comes before the path in `model`."""
    scores_own_head = False
    """Whether it scores the head that the checkpoint was saved with."""
    is_zero_shot = False
    description = ""
    """How an error names a recipe of this type, after "is"."""
    task_requirement = ""
    """How an error names the tasks that `suits` accepts."""
    mark = ""
    """The code of the note that marks its scores in a table."""

    @property
    def tag(self) -> str:
        """Return its name in a stored spec or result."""
        return self.settings.model_fields["type"].default

    def matches(self, model: str, training: Training) -> bool:
        """Return whether a recipe with this model and these settings is of this type."""
        raise NotImplementedError

    def takes(self, setting: str) -> bool:
        """Return whether it has a training setting or a method of this name."""
        return self.settings.has(setting)

    def suits(self, task: Task) -> bool:
        """Return whether it can run on a task. A study skips the tasks that a recipe does not suit."""
        return True

    def seeds(self, model: str, training: Training, study_seeds: tuple[int, ...]) -> tuple[int, ...]:
        """Return the seeds to run. If no seed changes the result, there is one run, with seed 0."""
        return study_seeds if self.has_run_per_seed or training.shots else (0,)

    def seed_origin(self, result: "RunResult") -> SeedOrigin:
        return "here"

    def estimate_seconds(self, spec: "RunSpec") -> float:
        """Estimate the time of a run that uses no transformer."""
        raise NotImplementedError

    def notes(self, training: Training, result: "RunResult") -> list[Note]:
        """Say what a reader of its scores must know about its settings."""
        return []

    def methods_sentence(self, recipes: str, result: "RunResult") -> str:
        """Describe runs that use no transformer, for a paper's methods paragraph."""
        return ""


@cache
def run_types() -> tuple[RunType, ...]:
    return tuple(pkgutil.resolve_name(reference)() for reference in registry.RUN_TYPES)


@cache
def run_type_tagged(tag: str) -> RunType:
    return next(run_type for run_type in run_types() if run_type.tag == tag)


def run_type_of(model: str, training: Training | None = None) -> RunType:
    """Return the type of a recipe's runs. Without `training`, any transformer counts as fine-tuned."""
    training = training or _default_training()
    return next(run_type for run_type in run_types() if run_type.matches(model, training))


@cache
def _default_training() -> Training:
    return Training()
