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

from evalcore.config.base import Integer, PublicSpec, Spec, describe_unknown_field, explain_validation_error
from evalcore.config.evaluation_sets import EvaluationSets
from evalcore.config.geometry_columns import COLUMN_MEASURES, GeometryColumn
from evalcore.config.method_info import MethodInfo
from evalcore.config.model_names import IMPORTED, SCORES
from evalcore.config.overrides import Overrides, flatten_settings, is_method, or_empty
from evalcore.config.protocol import AVERAGE, PROTOCOLS, Protocol, find_protocol
from evalcore.config.references import CodeReference, installed_methods
from evalcore.config.run_type import run_type_of
from evalcore.config.search import Margin, Settle, Tune, extend_seeds
from evalcore.config.training import RUN_PREFIX, Training, may_be_a_method
from evalcore.data.catalogue import CATALOGUE, find_task
from evalcore.data.optional_metrics import OPTIONAL_METRICS
from evalcore.data.readers.frames import is_table, write_frames_to_files
from evalcore.data.task import Task
from evalcore.data.user.config import DatasetConfig
from evalcore.errors import EvalcoreError, FieldPath, Message, SpecError, field_path, suggest_name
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


def _refuse_duplicates(items: Iterable[Hashable], what: str | Message) -> None:
    for item, count in Counter(items).items():
        if count > 1:
            raise SpecError(Message("{} '{}' is there {} times.", what, item, count))


Name = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(_one_line)]
_IMPORTS = {"predictions": IMPORTED, "scores": SCORES}


def _catalogue_name(name: str) -> str:
    """Return a built-in task's name for any spelling of it. Other names are returned unchanged."""
    with contextlib.suppress(EvalcoreError):
        return find_task(name).task.name
    return name


def _known_task(name: str, info: ValidationInfo) -> str:
    known = [*CATALOGUE, *info.data.get("data", ()), *info.data.get("score_columns", ())]
    # If `data` or `score_columns` has a mistake, that is reported instead.
    if _catalogue_name(name) not in known and {"data", "score_columns"} <= info.data.keys():
        raise ValueError(f"there is no task '{name}'. {suggest_name(name, known)}")
    return _catalogue_name(name)


def _user_task_name(name: str) -> str:
    if _catalogue_name(name) in CATALOGUE or name == AVERAGE:
        raise ValueError(f"'{name}' is taken by a built-in task or column. Give your data another name.")
    return name


def _dataset_config(value: Any) -> Any:
    fields = {"train": value} if isinstance(value, str | os.PathLike) or is_table(value) else value
    if not isinstance(fields, Mapping):
        return fields
    fields = write_frames_to_files(fields, device_cache.cache_folder() / "frames")
    unknown = [str(name) for name in fields if name not in DatasetConfig.model_fields]
    if unknown:
        raise ValueError(f"unknown field '{unknown[0]}'. {suggest_name(unknown[0], DatasetConfig.model_fields)}")
    paths = {name: os.fspath(path) for name, path in fields.items() if isinstance(path, os.PathLike)}
    if isinstance(fields.get("label"), list | tuple) and not fields.get("options"):  # a column for each label
        fields = {**fields, "label": None, "options": fields["label"]}
    lists = {name: fields.get(name) for name in ("options", "skip_labels", "keep_labels")}
    return {**fields, **paths, **{name: () if value is None else _as_list(value) for name, value in lists.items()}}


TaskName = Annotated[str, AfterValidator(_known_task)]
Data = dict[
    Annotated[Name, AfterValidator(_user_task_name)], Annotated[DatasetConfig, BeforeValidator(_dataset_config)]
]
ProtocolName = Annotated[str, _as_field_error(lambda name: find_protocol(name).name)]
PerTask = Annotated[dict[Annotated[str, AfterValidator(_catalogue_name)], Overrides], BeforeValidator(or_empty)]
ScoreColumns = dict[
    Annotated[Name, AfterValidator(_catalogue_name)],
    Annotated[tuple[str, ...], BeforeValidator(_as_list), Field(min_length=1)],
]
Seed = Annotated[Integer, Field(ge=0, lt=2**32)]


class Recipe(PublicSpec):
    """A model and how it is trained. It is one row of the results table, or several if it has a sweep.

    Training settings and methods may be given beside `model`, or under `training`. A list of values is a sweep.

    Example:
        ```python
        evalcore.Recipe(name="LoRA", model="FacebookAI/roberta-base", learning_rate=[1e-4, 3e-4], lora={"rank": 8})
        ```
    """

    name: Name
    """The name of its row. Defaults to the model's."""
    model: str | tuple[str, ...]
    """A hub id with an optional @revision, a folder, or a list of them."""
    training: Overrides = {}
    """Its training settings and methods. They may also stand beside `model`."""
    per_task: PerTask = {}
    """Its settings for single tasks, by task."""
    tune: Tune = {}
    """Settings to search for this recipe, each with a list of values."""
    deterministic: bool = False
    """For imported runs: no seed changes the result, so one run is enough for a verdict."""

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
            _refuse_duplicates([*beside, *under], "the setting")
            fields["training"] = {**under, **beside}
        if not fields.get("name"):
            fields["name"] = (
                short_model_name(str(fields["model"])) if isinstance(fields.get("model"), str | os.PathLike) else ""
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
        _refuse_duplicates(models, "the model")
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


def _user_metric(value: Any) -> Any:
    return value if isinstance(value, UserMetric | Mapping) else {"function": value}


class UserMetric(Spec):
    function: CodeReference
    tasks: Annotated[tuple[Annotated[str, AfterValidator(_catalogue_name)], ...], BeforeValidator(_as_list)] = ()
    """The tasks to compute it on. Defaults to all of the study's."""
    lower_is_better: bool = False
    """Whether it is an error or a loss."""
    probabilities: bool = False
    """Whether it gets probabilities instead of predictions."""
    states: bool = False
    """Whether it is a measure of geometry. It then gets one layer's [points, width] hidden states."""

    @model_validator(mode="after")
    def _all_is_used(self) -> Self:
        if self.states and (self.lower_is_better or self.probabilities):
            raise ValueError("a measure of `states` takes no probabilities, and is neither better nor worse if lower.")
        return self


PlainName = Annotated[str, AfterValidator(_plain_name)]
Methods = dict[Annotated[PlainName, AfterValidator(_method_name)], CodeReference]
Metrics = dict[PlainName, Annotated[UserMetric, BeforeValidator(_user_metric)]]


class Study(PublicSpec):
    """A named set of recipes × tasks × seeds, read under one protocol. It takes the fields of a study file.

    Raises:
        EvalcoreError: If a field is unknown or has a wrong value.

    Example:
        ```python
        study = evalcore.Study(
            name="mine",
            data={"reviews": "reviews.csv"},
            recipes=["tfidf", "distilbert/distilbert-base-uncased"],
            seeds=[1, 2, 3],
        )
        ```
    """

    name: Name
    """The name under which the study is stored."""
    protocol: ProtocolName = "amos"
    """How the runs are read: plain, amos, istar or gpt1. It also brings default tasks, seeds and settings.

    Defaults to plain for a study of your own data alone, and else to amos.
    """
    inputs_from: str | None = None
    """A stored study whose copies of rows, code and files stand in for every path that both name alike."""
    data: Annotated[Data, BeforeValidator(or_empty)] = {}
    """Your own tasks, by name. Each is a file, a data frame, or a mapping of data settings."""
    methods: Annotated[Methods, BeforeValidator(or_empty)] = {}
    """Your own methods, by the name that recipes use: `file.py:Class` or `package.module:Class`."""
    metrics: Annotated[Metrics, BeforeValidator(or_empty)] = {}
    """Your own metrics, by name: `file.py:function` or `package.module:function`."""
    score_columns: Annotated[ScoreColumns, BeforeValidator(or_empty)] = {}
    """For imported scores: the columns of each task. A name that is not a task becomes one, with scores only."""
    tasks: Annotated[tuple[TaskName, ...], BeforeValidator(_as_list), Field(min_length=1)] = Field(
        default_factory=lambda fields: (
            tuple(fields.get("data", {}) | fields.get("score_columns", {}))
            or PROTOCOLS[fields.get("protocol", "amos")].tasks
        )
    )
    """Built-in tasks and names from `data`. Defaults to those of `data`, or else to the protocol's."""
    evaluate_on: Annotated[
        dict[Annotated[str, AfterValidator(_catalogue_name)], EvaluationSets], BeforeValidator(or_empty)
    ] = {}
    """Further sets on which each task's models are scored, by task and name. Each is a column outside AVG."""
    columns: Annotated[tuple[str, ...], BeforeValidator(_as_list)] = ()
    """Further columns, outside AVG: ece, log_loss, auroc, average_precision, precision or recall.

    Or geometry: isoscore, dimension, mean_cosine, mean_norm, effective_rank or cka, also as in pooled_isoscore@3.
    """
    seeds: Annotated[tuple[Seed, ...], Field(min_length=1)] = Field(
        default_factory=lambda fields: PROTOCOLS[fields.get("protocol", "amos")].seeds
    )
    """The seeds themselves, not their count. Defaults to five."""
    reduced: bool = False
    """Mark every table as coming from a reduced version of the protocol."""
    split: Literal["validation", "test"] | None = None
    """The split to report where a task has both. Defaults to test for your own data, and else to the protocol's."""
    baseline: str | None = None
    """The recipe that the others are compared with."""
    primary: Annotated[str, AfterValidator(_catalogue_name)] | None = None
    """The primary comparison: AVG or a task. It is corrected only for the number of recipes, so it settles sooner."""
    margin: Margin | None = None
    """Call two recipes equivalent if their difference is shown to be smaller than this many points."""
    settle: Settle | None = None
    """Add seeds to the recipes whose primary comparison is open, with a test that allows for the repeated looks."""
    training: Overrides = {}
    """Training settings for every recipe."""
    tune: Tune = {}
    """Settings to search for every recipe, each with a list of values."""
    tune_budget: Annotated[Integer, Field(ge=2)] | None = None
    """Trials for each tuned recipe on each task. Defaults to the size of the largest grid."""
    per_task: PerTask = {}
    """Training settings for single tasks, by task."""
    recipes: Annotated[tuple[Recipe, ...], Field(min_length=1)]
    """The rows of the table. A plain string is a model with the default settings."""

    @classmethod
    def takes(cls, name: Any, value: Any) -> bool:
        if name in Training.model_fields or name == "folds":
            raise ValueError(
                f"'{name}' goes under {'a task in `data`' if name == 'folds' else '`training` or a recipe'}."
            )
        return super().takes(name, value)

    @model_validator(mode="before")
    @classmethod
    def _plain_for_own_data(cls, fields: Any) -> Any:
        if not isinstance(fields, Mapping) or "protocol" in fields:
            return fields
        with contextlib.suppress(TypeError):  # The fields' own checks report what is no list of names.
            tasks = _as_list(fields.get("tasks")) or [*(fields.get("data") or ()), *(fields.get("score_columns") or ())]
            if tasks and not any(_catalogue_name(str(task)) in CATALOGUE for task in tasks):
                return {**fields, "protocol": "plain"}
        return fields

    @field_validator("settle", mode="before")
    @classmethod
    def _switch(cls, value: Any) -> Any:
        return {"true": {}, "false": None}.get(str(value).lower(), value)

    @field_validator("seeds", mode="before")
    @classmethod
    def _seed_list(cls, value: Any) -> Any:
        if isinstance(value, str | int):  # A single number could be a seed or a count of seeds.
            raise ValueError(f"should list the seeds themselves, as in [1, 2, 3], not '{value}'.")
        return value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.tasks:
            raise SpecError(Message("{tasks}: the plain protocol has none of its own. Name some, or give `{data}`."))
        _refuse_duplicates(self.tasks, Message("{tasks}: the task"))
        _refuse_duplicates(self.seeds, Message("{seeds}: the seed"))
        _refuse_duplicates((recipe.name for recipe in self.recipes), Message("{recipes}: the name"))
        places: dict[tuple[str | int, ...], Iterable[str]] = {("per_task",): self.per_task}
        places |= {("recipes", index, "per_task"): recipe.per_task for index, recipe in enumerate(self.recipes)}
        named_tasks = places | {("score_columns",): self.score_columns}
        named_tasks["evaluate_on",] = self.evaluate_on
        named_tasks |= {("metrics", name, "tasks"): metric.tasks for name, metric in self.metrics.items()}
        for place, overrides in named_tasks.items():
            known = self.trained_tasks if place in places else self.tasks
            unknown = [task for task in overrides if task not in known]
            if unknown:
                cause = f"'{unknown[0]}' is not among this study's tasks ({', '.join(self.tasks)})."
                raise SpecError(Message("{}: {}", FieldPath(place), cause))
        self._check_columns()
        self._check_comparison()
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
        """Return every value that a setting is given anywhere in the study."""
        given = [layer.get(setting) for layer in self._layers().values()]
        return [value for one in given for value in (one if isinstance(one, list | tuple) else [one]) if value]

    def _check_columns(self) -> None:
        of_scores = [name for name, metric in self.metrics.items() if not metric.states]
        _refuse_duplicates([*self.columns, *of_scores], Message("{columns}: the metric"))
        for name in self.own_measures:
            if GeometryColumn.parse(name) or name in OPTIONAL_METRICS:
                raise SpecError(Message("{metrics}: '{}' is taken by a built-in one. Give yours another name.", name))
        for name in self.columns:
            if name not in OPTIONAL_METRICS and not GeometryColumn.parse(name, self.own_measures):
                hint = suggest_name(name, [*OPTIONAL_METRICS, *COLUMN_MEASURES, *self.own_measures])
                raise SpecError(Message("{columns}: there is no metric or measure '{}'. {}", name, hint))

    @property
    def own_measures(self) -> list[str]:
        return [name for name, metric in self.metrics.items() if metric.states]

    def geometry_columns(self, task: str) -> dict[str, GeometryColumn]:
        """Return a task's columns of geometry. A user's measure that `columns` does not place is of the last layer."""
        columns = {name: found for name in self.columns if (found := GeometryColumn.parse(name, self.own_measures))}
        placed = {column.measure for column in columns.values()}
        columns |= {name: GeometryColumn(name) for name in self.own_measures if name not in placed}
        measures = {*COLUMN_MEASURES, *self.metrics_of(task)}
        return {name: column for name, column in columns.items() if column.measure in measures}

    @property
    def rules(self) -> Protocol:
        return find_protocol(self.protocol).reporting(self.split)

    def _check_comparison(self) -> None:
        if self.primary:
            questions = [AVERAGE, *self.tasks]
            if self.primary not in questions:
                raise SpecError(
                    Message(
                        "{primary}: '{}' is not a task here. {}", self.primary, suggest_name(self.primary, questions)
                    )
                )
        owners: list[Study | Recipe] = [self, *self.recipes]
        for owner in owners:
            both = flatten_settings(owner.tune).keys() & flatten_settings(owner.training).keys()
            if both:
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
            least = self.settle.min_seeds
            if least > self.settle.max_seeds:
                raise SpecError(Message("{failure_rate}: it takes {} seeds. Raise {max_seeds}.", least))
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
        """Return the tasks of the primary comparison: one task, or all that AVG covers."""
        if self.primary in self.tasks:
            return [self.primary]
        return PROTOCOLS[self.protocol].averaged(tasks[name] for name in self.tasks) or [self.tasks[0]]

    @property
    def score_tasks(self) -> list[str]:
        return [name for name in self.score_columns if name not in CATALOGUE and name not in self.data]

    def parse_start_from(self, start_from: str) -> tuple[str | None, str | None]:
        """Parse `start_from` into a recipe and a task. None means the same as that of the run which has the setting."""
        recipe, _, task = start_from.rpartition(" on ")
        if any(start_from == other.name for other in self.recipes) and start_from not in self.tasks:
            return start_from, None
        for named in ((None, _catalogue_name(start_from)), (recipe, _catalogue_name(task))):
            if named[1] in CATALOGUE or named[1] in self.data:
                return named
        return start_from, None

    @property
    def trained_tasks(self) -> list[str]:
        """Return its tasks, followed by those that are trained only for other runs to use."""
        values = [v for layer in self._layers().values() for v in flatten_settings(layer).values()]
        texts = [text for value in values if isinstance(value, str | list) for text in _as_list(value)]
        named = [text.removeprefix(RUN_PREFIX).strip() for text in map(str, texts) if text.startswith(RUN_PREFIX)]
        sources = (self.parse_start_from(source)[1] for source in (*self.values_of("start_from"), *named))
        return list(dict.fromkeys([*self.tasks, *filter(None, sources)]))

    def _installed(self, place: FieldPath, name: str) -> str:
        installed = installed_methods()
        if name not in installed:
            fields = Recipe.valid_names() if isinstance(place[-1], int) else Training.valid_names()
            hint = "A method of your own is first named under `methods`."
            cause = describe_unknown_field(name, [*fields, *self.methods, *installed])
            raise SpecError(Message("{}: {} {}", place, cause, hint))
        return installed[name]

    def metrics_of(self, task: str) -> list[str]:
        return [name for name, metric in self.metrics.items() if task in (metric.tasks or self.tasks)]

    def checked_against(self, methods: dict[str, MethodInfo]) -> "Study":
        """Return a copy in which the settings of the user's methods have been validated."""
        try:
            return Study.model_validate(self.model_dump(), context=methods) if methods else self
        except ValidationError as error:
            raise SpecError(explain_validation_error(error)) from None

    def changed(self, **fields: Any) -> "Study":
        """Return a validated copy with these fields replaced."""
        return Study(**(self.model_dump() | fields))

    def with_more_seeds(self, count: int) -> "Study":
        return self.changed(seeds=extend_seeds(self.seeds, len(self.seeds) + count))


def short_model_name(model: str) -> str:
    """Return the last part of a hub id or path."""
    model = re.sub("@[0-9a-f]{40}$", "", model)
    return re.split(r"[/\\]", model.strip().rstrip("/\\"))[-1].removeprefix("pretrained:")


def geometry_study(model: str, task: str, data: DatasetConfig | None = None) -> Study:
    """Build a study that measures one model's geometry, with no training, on a built-in task's text or on `data`."""
    recipe = Recipe.model_validate({"model": model, "geometry_only": True})
    title = task if data else find_task(task).task.title
    name = f"Geometry of {model.strip()[-140:]} on {title}"
    return Study(name=name, data={task: data} if data else {}, tasks=[task], recipes=[recipe])
