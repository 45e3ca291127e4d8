"""What goes into a run, and its id."""

import hashlib
import json
from pathlib import Path
from typing import Any

from pydantic import (
    Field,
    model_validator,
)

from evalcore.config.base import Spec
from evalcore.config.method_info import MethodInfo, built_in_methods
from evalcore.config.run_settings import AnyRunSettings, RunSettings
from evalcore.config.run_type import RunType, run_type_of, run_type_tagged
from evalcore.config.training import RUN_PREFIX, Training
from evalcore.data.catalogue import CATALOGUE
from evalcore.data.dataset import Dataset
from evalcore.runs.checkpoint import Checkpoint
from evalcore.runs.code import CopiedCode, MethodCode, SettingFile, replace_paths
from evalcore.runs.evaluation import Evaluation


class RunSpec(Spec):
    model: Checkpoint
    data: Dataset
    training: AnyRunSettings
    seed: int
    test_sets: Dataset | None = None
    """The unlabelled test sets, if `predict_test` is set."""
    small: bool = False
    """Whether it uses one thread, and shares the CPU with other small runs."""
    memory: int = 0
    """Its estimated GPU memory in bytes. This decides whether it may share a GPU, until its use has been measured."""
    methods: dict[str, MethodCode] = {}
    """The code of the user's methods among `training.methods`."""
    metrics: dict[str, CopiedCode] = {}
    """The code of the user's metrics. They are computed from the predictions, so they are not part of the id."""
    replaces_stock_class: bool = False
    """Whether the model brings its own class for a family that transformers also has."""
    keeps_special_tokens: bool = False
    """Whether some rows contain special tokens that must be read as tokens, not as text."""
    calibrates_labels: bool = False
    """Whether zero-shot sentiment is calibrated, because its labels have unequal numbers of tokens."""
    has_copies: bool = False
    """Whether some training rows are duplicates or share a group. A holdout keeps those together."""
    has_copies_across_groups: bool = False
    """Whether two groups have the same text. A run then does not train on the copies of its holdout's rows."""
    is_one_vs_rest: bool = False
    """For TF-IDF: whether it has too many classes to fit them together."""
    prompt_fixes: tuple[str, ...] = ()
    """For a prompt: where its tokens differ from what the tokenizer would give if left alone."""
    files: dict[str, SettingFile] = {}
    """The files that the settings of the user's methods name, by the path as it was written."""
    start_from: str | None = None
    """The id of the run that it waits for. Its weights replace the checkpoint's, or go to a method that names it."""
    source_model: Checkpoint | None = None
    """The checkpoint of the run that a method names. If that run keeps only an adapter, this is its base."""
    evaluation_sets: dict[str, Evaluation] = {}
    """Further rows to score, by the name of their split in the run's files. They are not part of the id."""
    sets_in_id: dict[str, Any] = {}
    """Until workspace format 6, a run's id held its evaluation sets. Such a run keeps its id through this."""
    trained_as: str | None = Field(None, pattern="^[0-9a-f]{20}$")
    """Set to its own id if it has finished, and is queued only for more evaluations. Kept weights can make those."""
    earlier_folder: Path | None = Field(None, exclude=True)
    """While it runs: its folder with those weights."""
    fold: int | None = Field(None, exclude=True)
    """While it runs under cross-validation: the fold that is scored, and not trained on."""
    source_folder: Path | None = Field(None, exclude=True)
    """While it runs: the folder of the run that a method names."""

    @model_validator(mode="before")
    @classmethod
    def _keep_an_earlier_id(cls, fields: Any) -> Any:
        sets = fields.get("evaluation_sets", {}) if isinstance(fields, dict) else {}
        earlier = {name: data for name, data in sets.items() if isinstance(data, dict) and "fingerprint" in data}
        if not earlier:
            return fields
        return fields | {"sets_in_id": {name: Evaluation(data=data).rows_identity for name, data in earlier.items()}}

    @model_validator(mode="before")
    @classmethod
    def _parse_written_settings(cls, fields: Any) -> Any:
        """Accept settings without a tag. Specs were stored so until workspace format 6."""
        training = fields.get("training") if isinstance(fields, dict) else None
        if isinstance(training, dict) and "type" not in training:
            training = Training.model_validate(training)
        if not isinstance(training, Training) or isinstance(training, RunSettings):
            return fields
        run_type = run_type_of(Checkpoint.model_validate(fields.get("model")).source, training)
        return fields | {"training": run_type.settings.parse(training)}

    @property
    def run_type(self) -> RunType:
        return run_type_tagged(self.training.type)

    @property
    def reads_training_rows(self) -> bool:
        return self.run_type.makes_a_model or bool(self.training.shots) or self.training.fits_threshold(self.data.task)

    @property
    def copied_folders(self) -> set[str]:
        """Return the folders of its copied rows, code and setting files."""
        parts = (self.data, self.test_sets, *self.methods.values(), *self.metrics.values(), *self.files.values())
        sets = (evaluation.data for evaluation in self.evaluation_sets.values())
        return {part.fingerprint for part in (*parts, *sets) if part}

    @property
    def needs_model_on_all_rows(self) -> bool:
        """Under cross-validation: return whether it also trains a model on all rows."""
        has_other_sets = len(self.evaluation_sets) > len(self.out_of_fold_sets)
        return has_other_sets or self.training.keep_weights or "test" in self.data.rows

    @property
    def out_of_fold_sets(self) -> list[str]:
        """Return the evaluations whose rows are edits of cross-validated ones. Each fold's model scores its own."""
        return [key for key, evaluation in self.evaluation_sets.items() if evaluation.data.task.folds]

    @property
    def trainings(self) -> int:
        """Return how many models it trains, which is more than one under cross-validation."""
        return self.data.task.folds + self.needs_model_on_all_rows if self.data.task.folds else 1

    def with_settings(self, **settings: object) -> "RunSpec":
        return self.model_copy(update={"training": self.training.changed(**settings)})

    @property
    def method_infos(self) -> dict[str, MethodInfo]:
        known = built_in_methods() | {name: code.info for name, code in self.methods.items()}
        return {name: known[name] for name in self.training.methods}

    @property
    def uses_language_model(self) -> bool:
        is_prompted = self.run_type.is_zero_shot or self.training.prompt is not None
        return is_prompted or any(info.needs_language_model for info in self.method_infos.values())

    @property
    def editing_methods(self) -> list[str]:
        """Return the user's methods that get hold of the model, and so may change or unfreeze any weight."""
        return [name for name, code in self.methods.items() if "edit" in code.info.hooks]

    @property
    def has_frozen_base(self) -> bool:
        """Return whether the checkpoint's weights stay as they are for the whole run."""
        settings = self.training
        if not settings.trains:
            return True
        is_frozen = settings.freeze_encoder or "lora" in settings.methods
        return is_frozen and not any(settings.new_weights) and not self.editing_methods

    @property
    def whole_batch_methods(self) -> list[str]:
        """Return the titles of the methods whose loss would change if a batch were split."""
        return [info.title for info in self.method_infos.values() if info.needs_whole_batch]

    @property
    def id(self) -> str:
        return hashlib.sha256(json.dumps(self.decisive, sort_keys=True).encode()).hexdigest()[:20]

    @property
    def decisive(self) -> dict[str, Any]:
        """Return everything that decides the result. Names, paths and the device are left out.

        A fix that changes some runs' results adds a key for just those runs. They are then outdated, and no others.
        """
        task = self.data.task
        decisive: dict[str, Any] = {
            "model": self.model.identity,
            "data": self.data.fingerprint,
            "kind": task.kind,
            "labels": task.labels,
            "training": self.training.identity(),
            "seed": self.seed,
        }
        if self.methods:
            settings = decisive["training"]
            contents = {path: file.content for path, file in self.files.items()}
            for method, name in self.training.run_references:  # The run's id stands for the recipe's name.
                contents[self.training.methods[method][name]] = RUN_PREFIX
            decisive["methods"] = [
                [code.identity, code.info.changed(replace_paths(settings.pop(name), contents))]
                for name, code in self.methods.items()
            ]
        if self.replaces_stock_class:
            decisive["replaces_stock_class"] = True
        if self.keeps_special_tokens:
            decisive["keeps_special_tokens"] = True
        if self.calibrates_labels:
            decisive["calibrates_labels"] = True
        if self.has_copies and self.training.holdout:
            decisive["holdout_keeps_copies"] = True
        if self.has_copies_across_groups and self.training.holdout:
            decisive["holdout_leaves_out_copies"] = True
        if self.is_one_vs_rest:
            decisive["one_vs_rest"] = True
        decisive |= dict.fromkeys(self.prompt_fixes, True)
        if task.score_scale and self.run_type.is_fine_tuned:
            decisive["standardised"] = True
        if self.start_from:
            decisive["start_from"] = self.start_from
        if self.sets_in_id:
            decisive["evaluation_sets"] = self.sets_in_id
        # These hold a chat template, and the layers that follow a sentence-transformers model's pooling.
        reads_other_files = self.training.prompt or (self.training.probe and self.training.probe.modules)
        if reads_other_files and self.model.other_files:
            decisive["other_files"] = self.model.other_files
        if self.test_sets:
            decisive["test_sets"] = self.test_sets.fingerprint
        # A user's task never shares a run with a built-in task, because only that is checked against official row
        # counts.
        if task.name not in CATALOGUE:
            picks = self.training.pick_threshold or self.training.pick_epoch != "last"
            metric = task.metrics[0] if picks else task.metric_if_balanced
            decisive["own"] = {"metric": metric, "symmetric": task.symmetric}
        if task.positive == 0:
            decisive["positive"] = 0
        if task.by_characters:
            decisive["by_characters"] = True
        return decisive
