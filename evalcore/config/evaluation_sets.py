"""The settings of a study's `evaluate_on`: further sets on which a task's models are scored."""

import os
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, WrapValidator, model_validator

from evalcore.config.base import Spec
from evalcore.config.references import CodeReference
from evalcore.data.catalogue import EVALUATION_SETS, SET_AVERAGES
from evalcore.data.perturbations import PERTURBATIONS
from evalcore.data.readers.frames import is_table, write_frames_to_files
from evalcore.data.task import SPLIT_NAMES
from evalcore.data.user.config import CopiesChoice, DatasetConfig
from evalcore.errors import suggest_name
from evalcore.system import device_cache


def _built_in_or_code(value: Any, as_code: Callable[[Any], Any]) -> Any:
    if isinstance(value, str) and ":" not in value:
        if value not in PERTURBATIONS:
            raise ValueError(f"should be {', '.join(PERTURBATIONS)} or file.py:function, not '{value[:60]}'.")
        return value
    return as_code(value)


class EvaluationSet(Spec):
    """One set: a file, the scored rows with edits, an average of other sets, or else the built-in set of its name."""

    file: str | None = None
    """A file in any format that `data` takes. It is read as the task's kind."""
    perturb: Annotated[CodeReference | None, WrapValidator(_built_in_or_code)] = None
    """Score the task's own rows with edits: typos, lowercase, uppercase, no_punctuation, or `file.py:function`."""
    labels: dict[str, str] = {}
    """Classes to rename or merge, in the predictions and in the file, as in {neutral: non-entailment}."""
    average: tuple[str, ...] = ()
    """The names of other sets of the task. This one is the mean of their scores."""
    text: str | None = None
    """The text column. Each column defaults to that of the task's own file, or else to a guess."""
    text2: str | None = None
    """The second text of a pair."""
    label: str | None = None
    """The column of labels."""
    options: tuple[str, ...] = ()
    """As under `data`."""
    group: str | None = None
    """As under `data`."""
    label_names: tuple[str, ...] = ()
    """As under `data`."""
    skip_labels: tuple[str, ...] = ()
    """As under `data`."""
    keep_labels: tuple[str, ...] = ()
    """As under `data`."""
    copies: CopiesChoice | None = None
    """Rows that copy or nearly copy a training row are left out of the set. Defaults to the task's choice."""
    separator: str | None = None
    """As under `data`."""
    encoding: str | None = None
    """As under `data`."""
    sheet: str | None = None
    """As under `data`."""
    header: bool = True
    """As under `data`."""

    @model_validator(mode="before")
    @classmethod
    def _file_alone(cls, value: Any) -> Any:
        if value is None or isinstance(value, cls):
            return value or {}
        fields = value if isinstance(value, Mapping) else {"file": value}
        file = fields.get("file")
        if is_table(file):
            file = write_frames_to_files({"test": file}, device_cache.cache_folder() / "frames")["test"]
        return {**fields, "file": os.fspath(file) if isinstance(file, os.PathLike) else file}

    @model_validator(mode="after")
    def _all_is_used(self) -> Self:
        given = self.model_dump(exclude_defaults=True).keys()
        if self.average:
            unused = given - {"average"}
            if unused:
                raise ValueError(f"an average has no `{min(unused)}`.")
        if self.perturb and given != {"perturb"}:
            raise ValueError(f"a set with `perturb` has the task's own rows, and no `{min(given - {'perturb'})}`.")
        if not self.file:
            unused = given - {"average", "labels", "copies", "perturb"}
            if unused:
                raise ValueError(f"`{min(unused)}` is for a set with a `file`.")
        return self

    @property
    def runs_code(self) -> bool:
        return bool(self.perturb) and not (isinstance(self.perturb, str) and self.perturb in PERTURBATIONS)

    def with_paths(self, file: Callable[[str], str], code: Callable[[Any], Any]) -> dict[str, Any]:
        """Return its fields, with the path of its file or of its function changed."""
        return self.model_dump() | {
            "file": self.file and file(self.file),
            "perturb": code(self.perturb) if self.runs_code else self.perturb,
        }

    def as_dataset_config(self, kind: str) -> DatasetConfig:
        return DatasetConfig(
            train=self.file, kind=kind, **self.model_dump(exclude={"file", "perturb", "labels", "average"})
        )


def _by_name(value: Any) -> Any:
    """Take a list of built-in sets, too."""
    names = [value] if isinstance(value, str) else value
    is_listed = isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
    return dict.fromkeys(names) if is_listed else value


def _checked(given: dict[str, EvaluationSet]) -> dict[str, EvaluationSet]:
    sets: dict[str, EvaluationSet] = {}
    for name, settings in given.items():
        if name in PERTURBATIONS and settings == EvaluationSet():
            settings = EvaluationSet(perturb=name)
        is_built_in = not (settings.file or settings.average or settings.perturb)
        name = name.lower() if is_built_in else name
        if is_built_in and name in SET_AVERAGES:
            sets |= dict.fromkeys(SET_AVERAGES[name], settings) | {name: EvaluationSet(average=SET_AVERAGES[name])}
        elif is_built_in and name not in EVALUATION_SETS:
            hint = suggest_name(name, [*SET_AVERAGES, *EVALUATION_SETS, *PERTURBATIONS])
            raise ValueError(f"'{name}' is no built-in set. Write a file of your own as NAME: FILE. {hint}")
        elif name in SPLIT_NAMES or ":" in name or not name.isprintable() or not 0 < len(name) <= 60 or "/" in name:
            raise ValueError(f"'{name[:60]}' cannot name a set. Avoid the names of splits, and the signs : and /.")
        else:
            sets[name] = settings
    scored = [name for name, settings in sets.items() if not settings.average]
    for name, settings in sets.items():
        unknown = [part for part in settings.average if part not in scored]
        if unknown:
            raise ValueError(
                f"'{name}' averages '{unknown[0]}', which is no set here. {suggest_name(unknown[0], scored)}"
            )
    return sets


EvaluationSets = Annotated[dict[str, EvaluationSet], BeforeValidator(_by_name), AfterValidator(_checked)]
