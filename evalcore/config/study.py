"""A study and its recipes. The Launch page, the CLI and the Python API all build these."""

import contextlib
import os
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from evalcore.config.base import Checked, Spec, Whole, explain, unknown_field
from evalcore.config.checkpoint import IMPORTED, SCORES
from evalcore.config.method_info import MethodInfo
from evalcore.config.overrides import Overrides, flatten, is_method, or_empty
from evalcore.config.protocol import AVERAGE, PROTOCOLS, find_protocol
from evalcore.config.references import Reference, installed_methods
from evalcore.config.run_type import run_type_of
from evalcore.config.search import Margin, Settle, Tune, continued
from evalcore.config.training import Training, may_be_a_method
from evalcore.data.catalogue import CATALOGUE, find
from evalcore.data.readers.frames import is_table, with_files
from evalcore.data.task import Task
from evalcore.data.user.config import OwnData
from evalcore.errors import EvalcoreError, FieldPath, Message, SpecError, field_path, suggest
from evalcore.system import device_cache


def _as_field_error(lookup: Callable[[str], str]) -> AfterValidator:
    def validate(name: str) -> str:
        try:
            return lookup(name)
        except EvalcoreError as error:
            raise ValueError(str(error)) from error

    return AfterValidator(validate)


def _one_line(name: str) -> str:
    if re.search(r"[\x00-\x1f\x7f\x85\u2028\u2029]", name):
        raise ValueError("must be one line of text.")
    return name


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int) else value


def _once_each(items: Iterable[Hashable], what: str | Message) -> None:
    for item, count in Counter(items).items():
        if count > 1:
            raise SpecError(Message("{} '{}' is there {} times.", what, item, count))


Name = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(_one_line)]
_IMPORTS = {"predictions": IMPORTED, "scores": SCORES}


def _catalogue_name(name: str) -> str:
    """A built-in task's name from any spelling of it. Other names stay as they are."""
    with contextlib.suppress(EvalcoreError):
        return find(name).task.name
    return name


def _known_task(name: str, info: ValidationInfo) -> str:
    known = [*CATALOGUE, *info.data.get("data", ()), *info.data.get("score_columns", ())]
    if _catalogue_name(name) not in known and {"data", "score_columns"} <= info.data.keys():  # or they have a mistake
        raise ValueError(f"there is no task '{name}'. {suggest(name, known)}")
    return _catalogue_name(name)


def _own_name(name: str) -> str:
    if _catalogue_name(name) in CATALOGUE or name == AVERAGE:
        raise ValueError(f"'{name}' is taken by a built-in task or column. Give your data another name.")
    return name


def _own_data(value: Any) -> Any:
    fields = {"train": value} if isinstance(value, str | os.PathLike) or is_table(value) else value
    if not isinstance(fields, Mapping):
        return fields
    fields = with_files(fields, device_cache.folder() / "frames")
    if unknown := [str(name) for name in fields if name not in OwnData.model_fields]:
        raise ValueError(f"unknown field '{unknown[0]}'. {suggest(unknown[0], OwnData.model_fields)}")
    paths = {name: os.fspath(path) for name, path in fields.items() if isinstance(path, os.PathLike)}
    if isinstance(fields.get("label"), list | tuple) and not fields.get("options"):  # a column for each label
        fields = {**fields, "label": None, "options": fields["label"]}
    lists = {name: fields.get(name) for name in ("options", "skip_labels", "keep_labels")}
    return {**fields, **paths, **{name: () if value is None else _as_list(value) for name, value in lists.items()}}


TaskName = Annotated[str, AfterValidator(_known_task)]
Data = dict[Annotated[Name, AfterValidator(_own_name)], Annotated[OwnData, BeforeValidator(_own_data)]]
ProtocolName = Annotated[str, _as_field_error(lambda name: find_protocol(name).name)]
PerTask = Annotated[dict[Annotated[str, AfterValidator(_catalogue_name)], Overrides], BeforeValidator(or_empty)]
ScoreColumns = dict[
    Annotated[Name, AfterValidator(_catalogue_name)],
    Annotated[tuple[str, ...], BeforeValidator(_as_list), Field(min_length=1)],
]
Seed = Annotated[Whole, Field(ge=0, lt=2**32)]


class Recipe(Checked):
    """A model and how it is trained. Settings may stand beside `model`, or under `training`."""

    name: Name
    model: str | tuple[str, ...]
    """A hub id, optionally followed by @revision, or a folder."""
    training: Overrides = {}
    per_task: PerTask = {}
    tune: Tune = {}
    deterministic: bool = False
    """For imported runs: no seed changes them, so one is enough for a verdict."""

    @classmethod
    def valid_names(cls) -> list[str]:
        return [*cls.model_fields, *Training.valid_names(), *_IMPORTS]

    @classmethod
    def takes(cls, name: Any, value: Any) -> bool:
        return super().takes(name, value) or may_be_a_method(name, value)

    @model_validator(mode="before")
    @classmethod
    def _gather_settings(cls, data: Any) -> Any:
        if isinstance(data, str | os.PathLike):
            data = {"model": data}
        if not isinstance(data, Mapping):
            return data
        own_fields = (*cls.model_fields, *_IMPORTS)
        beside = {name: value for name, value in data.items() if name not in own_fields and Training.takes(name, value)}
        fields = {name: value for name, value in data.items() if name not in beside}
        for key, prefix in _IMPORTS.items():
            if key in fields:
                if "model" in fields or not fields.get("name"):
                    raise ValueError(f"a recipe with `{key}` needs a `name`, and has no `model`.")
                fields["model"] = f"{prefix}{fields.pop(key)}"
        under = or_empty(fields.get("training"))
        if isinstance(under, Mapping):
            _once_each([*beside, *under], "the setting")
            fields["training"] = {**under, **beside}
        if not fields.get("name"):
            fields["name"] = (
                short_name(str(fields["model"])) if isinstance(fields.get("model"), str | os.PathLike) else ""
            )
            fields["name"] = fields["name"] or "recipe"
        return fields

    @field_validator("model", mode="before")
    @classmethod
    def _models(cls, value: Any) -> Any:
        listed = value if isinstance(value, list | tuple) else [value]
        models = [os.fspath(model).strip() if isinstance(model, str | os.PathLike) else "" for model in listed]
        if not models or not all(models):
            raise ValueError("should be a hub id or a folder, or a list of them.")
        _once_each(models, "the model")
        return tuple(models) if len(models) > 1 else models[0]

    @model_validator(mode="after")
    def _one_imported_run(self) -> Self:
        if self.deterministic and not all(run_type_of(m).is_imported and "{seed}" not in m for m in self.models):
            raise ValueError("deterministic is for imported predictions or scores, without {seed} in their path.")
        return self

    @property
    def models(self) -> tuple[str, ...]:
        return (self.model,) if isinstance(self.model, str) else self.model


def _method_name(name: str) -> str:
    if name in Recipe.valid_names():
        raise ValueError(f"'{name}' is taken by a setting or a built-in method. Give yours another name.")
    return name


def _plain_name(name: str) -> str:
    if not re.fullmatch(r"[^\W\d][\w-]{0,59}", name):
        raise ValueError("a name starts with a letter, and has up to 60 letters, digits, _ and -.")
    return name


def _own_metric(value: Any) -> Any:
    return value if isinstance(value, OwnMetric | Mapping) else {"function": value}


class OwnMetric(Spec):
    function: Reference
    tasks: Annotated[tuple[Annotated[str, AfterValidator(_catalogue_name)], ...], BeforeValidator(_as_list)] = ()
    """Without any, all of the study's."""


PlainName = Annotated[str, AfterValidator(_plain_name)]
Methods = dict[Annotated[PlainName, AfterValidator(_method_name)], Reference]
Metrics = dict[PlainName, Annotated[OwnMetric, BeforeValidator(_own_metric)]]


class Study(Checked):
    """Recipes × tasks × seeds. Tasks that are left out are those of `data`, or else the protocol's, as seeds are."""

    name: Name
    protocol: ProtocolName = "amos"
    data: Annotated[Data, BeforeValidator(or_empty)] = {}
    """The user's own tasks, by name."""
    methods: Annotated[Methods, BeforeValidator(or_empty)] = {}
    """The user's own, by the name that recipes use. An installed package's are added once a recipe uses them."""
    metrics: Annotated[Metrics, BeforeValidator(or_empty)] = {}
    score_columns: Annotated[ScoreColumns, BeforeValidator(or_empty)] = {}
    """For imported scores: each task's columns. A name that is no task becomes one, which has only scores."""
    tasks: Annotated[tuple[TaskName, ...], BeforeValidator(_as_list), Field(min_length=1)] = Field(
        default_factory=lambda fields: (
            tuple(fields.get("data", {}) | fields.get("score_columns", {}))
            or PROTOCOLS[fields.get("protocol", "amos")].tasks
        )
    )
    seeds: Annotated[tuple[Seed, ...], Field(min_length=1)] = Field(
        default_factory=lambda fields: PROTOCOLS[fields.get("protocol", "amos")].seeds
    )
    reduced: bool = False
    """Marks every table as coming from a cut-down version of the protocol."""
    split: Literal["validation", "test"] | None = None
    """The one to report where a task has both, in place of the protocol's."""
    baseline: str | None = None
    primary: Annotated[str, AfterValidator(_catalogue_name)] | None = None
    """AVG or a task: the comparison that is corrected only over the recipes."""
    margin: Margin | None = None
    """A difference that is shown to be smaller than this many points is equivalent."""
    settle: Settle | None = None
    training: Overrides = {}
    tune: Tune = {}
    tune_budget: Annotated[Whole, Field(ge=2)] | None = None
    """Trials for each tuned recipe on each task. Without it, one for each point of the largest grid."""
    per_task: PerTask = {}
    recipes: Annotated[tuple[Recipe, ...], Field(min_length=1)]

    @field_validator("settle", mode="before")
    @classmethod
    def _switch(cls, value: Any) -> Any:
        return {"true": {}, "false": None}.get(str(value).lower(), value)

    @field_validator("seeds", mode="before")
    @classmethod
    def _seed_list(cls, value: Any) -> Any:
        if isinstance(value, str | int):  # one seed, or a count of seeds?
            raise ValueError(f"should list the seeds themselves, as in [1, 2, 3], not '{value}'.")
        return value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        _once_each(self.tasks, Message("{tasks}: the task"))
        _once_each(self.seeds, Message("{seeds}: the seed"))
        _once_each((recipe.name for recipe in self.recipes), Message("{recipes}: the name"))
        places: dict[tuple[str | int, ...], Iterable[str]] = {("per_task",): self.per_task}
        places |= {("recipes", index, "per_task"): recipe.per_task for index, recipe in enumerate(self.recipes)}
        named_tasks = places | {("score_columns",): self.score_columns}
        named_tasks |= {("metrics", name, "tasks"): metric.tasks for name, metric in self.metrics.items()}
        for place, overrides in named_tasks.items():
            known = self.trained_tasks if place in places else self.tasks
            if unknown := [task for task in overrides if task not in known]:
                cause = f"'{unknown[0]}' is not among this study's tasks ({', '.join(self.tasks)})."
                raise SpecError(Message("{}: {}", FieldPath(place), cause))
        self._check_question()
        for place, layer in self._layers().items():
            for name in layer:
                if is_method(name) and name not in (*Training.valid_names(), *self.methods):
                    self.methods[name] = self._installed(place, name)
        return self

    def _layers(self) -> dict[FieldPath, dict[str, Any]]:
        """Return every group of settings, by its place in the study."""
        layers = {field_path("training"): self.training, field_path("tune"): self.tune}
        layers |= {field_path("per_task", task): layer for task, layer in self.per_task.items()}
        for index, recipe in enumerate(self.recipes):
            layers |= {field_path("recipes", index): recipe.training, field_path("recipes", index, "tune"): recipe.tune}
            layers |= {field_path("recipes", index, "per_task", task): layer for task, layer in recipe.per_task.items()}
        return layers

    def values_of(self, setting: str) -> list[Any]:
        """Wherever it is set."""
        return [value for layer in self._layers().values() for value in _as_list(layer.get(setting) or ()) if value]

    def _check_question(self) -> None:
        if self.primary and self.primary not in (questions := [AVERAGE, *self.tasks]):
            raise SpecError(
                Message("{primary}: '{}' is not a task here. {}", self.primary, suggest(self.primary, questions))
            )
        owners: list[Study | Recipe] = [self, *self.recipes]
        for owner in owners:
            if both := flatten(owner.tune).keys() & flatten(owner.training).keys():
                raise SpecError(
                    Message("{tune}: {} is also set in '{}'. Remove one of the two.", min(both), owner.name)
                )
        if self.score_columns and all(run_type_of(model).has_predictions for model in self.models):
            raise SpecError(Message("{score_columns}: no recipe has `scores` to read them from."))
        if self.settle:
            for name in ("baseline", "margin"):
                if len({getattr(self, name), getattr(self.settle, name)} - {None}) > 1:
                    raise SpecError(Message("{settle}: its {} is not the study's. Give it once.", name))
            if len(self.seeds) < 2:
                raise SpecError(Message("{settle}: it needs at least two seeds to start from, and three are better."))
            if len(self.seeds) >= self.settle.max_seeds:
                raise SpecError(
                    Message(
                        "{settle}: {max_seeds} must be more than the {} seeds that it starts with.", len(self.seeds)
                    )
                )

    @property
    def models(self) -> list[str]:
        return [model for recipe in self.recipes for model in recipe.models]

    @property
    def named_baseline(self) -> str | None:
        return self.baseline or (self.settle.baseline if self.settle else None)

    @property
    def equivalence_margin(self) -> float | None:
        return self.margin or (self.settle.margin if self.settle else None)

    def primary_tasks(self, tasks: Mapping[str, Task]) -> list[str]:
        """Those of the primary comparison: one, or all that AVG covers."""
        if self.primary in self.tasks:
            return [self.primary]
        return PROTOCOLS[self.protocol].averaged(tasks[name] for name in self.tasks) or [self.tasks[0]]

    @property
    def score_tasks(self) -> list[str]:
        return [name for name in self.score_columns if name not in CATALOGUE and name not in self.data]

    def start_of(self, start_from: str) -> tuple[str | None, str | None]:
        """The recipe and the task that it names. One that it leaves out is that of the run which starts."""
        recipe, _, task = start_from.rpartition(" on ")
        if any(start_from == other.name for other in self.recipes) and start_from not in self.tasks:
            return start_from, None
        for named in ((None, _catalogue_name(start_from)), (recipe, _catalogue_name(task))):
            if named[1] in CATALOGUE or named[1] in self.data:
                return named
        return start_from, None

    @property
    def trained_tasks(self) -> list[str]:
        """Its tasks, and then those that a recipe only starts from."""
        return list(
            dict.fromkeys(
                [*self.tasks, *filter(None, (self.start_of(start)[1] for start in self.values_of("start_from")))]
            )
        )

    def _installed(self, place: FieldPath, name: str) -> str:
        if name not in (installed := installed_methods()):
            fields = Recipe.valid_names() if isinstance(place[-1], int) else Training.valid_names()
            hint = "A method of your own is first named under `methods`."
            cause = unknown_field(name, [*fields, *self.methods, *installed])
            raise SpecError(Message("{}: {} {}", place, cause, hint))
        return installed[name]

    def metrics_of(self, task: str) -> list[str]:
        return [name for name, metric in self.metrics.items() if task in (metric.tasks or self.tasks)]

    def checked_against(self, methods: dict[str, MethodInfo]) -> "Study":
        """A copy in which the settings of the user's own methods are checked, and of their proper types."""
        try:
            return Study.model_validate(self.model_dump(), context=methods) if methods else self
        except ValidationError as error:
            raise SpecError(explain(error)) from None

    def changed(self, **fields: Any) -> "Study":
        """A validated copy with these fields replaced."""
        return Study(**(self.model_dump() | fields))

    def with_more_seeds(self, count: int) -> "Study":
        return self.changed(seeds=continued(self.seeds, len(self.seeds) + count))


def short_name(model: str) -> str:
    """The last part of a hub id or path."""
    model = re.sub("@[0-9a-f]{40}$", "", model)
    return re.split(r"[/\\]", model.strip().rstrip("/\\"))[-1].removeprefix("pretrained:")


def geometry_study(model: str, task: str) -> Study:
    """A study that measures one model on one task's text, with no training."""
    recipe = Recipe.model_validate({"model": model, "geometry_only": True})
    title = find(task).task.title
    return Study(name=f"Geometry of {model.strip()[-150:]} on {title}", tasks=[task], recipes=[recipe])
