"""A study and its recipes. The Launch page, the CLI and the Python API all build these."""

import contextlib
import os
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from evalcore.errors import EvalcoreError, suggest
from evalcore.spec.base import Checked, Spec, SpecError, Whole, explain, unknown_field
from evalcore.spec.method_info import MethodInfo
from evalcore.spec.overrides import Overrides, is_method, or_empty
from evalcore.spec.protocol import PROTOCOLS, find_protocol
from evalcore.spec.references import Reference, installed_methods
from evalcore.spec.training import Training, may_be_a_method
from evalcore.tasks.catalogue import CATALOGUE, find
from evalcore.tasks.own.source import OwnData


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


def _once_each(items: Iterable[Hashable], what: str) -> None:
    for item, count in Counter(items).items():
        if count > 1:
            raise ValueError(f"{what} '{item}' is there {count} times.")


Name = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(_one_line)]
IMPORTED = "imported:"
"""Starts the `model` of a recipe whose predictions were made elsewhere. The path of their files follows."""


def _catalogue_name(name: str) -> str:
    """A built-in task's name from any spelling of it. Other names stay as they are."""
    with contextlib.suppress(EvalcoreError):
        return find(name).task.name
    return name


def _known_task(name: str, info: ValidationInfo) -> str:
    known = [*CATALOGUE, *info.data.get("data", ())]
    if _catalogue_name(name) not in known and "data" in info.data:  # if not, `data` has a mistake of its own
        raise ValueError(f"there is no task '{name}'. {suggest(name, known)}")
    return _catalogue_name(name)


def _own_name(name: str) -> str:
    if _catalogue_name(name) in CATALOGUE or name == "AVG":
        raise ValueError(f"'{name}' is taken by a built-in task or column. Give your data another name.")
    return name


def _own_data(value: Any) -> Any:
    fields = {"train": value} if isinstance(value, str | os.PathLike) else value
    if not isinstance(fields, Mapping):
        return fields
    if unknown := [str(name) for name in fields if name not in OwnData.model_fields]:
        raise ValueError(f"unknown field '{unknown[0]}'. {suggest(unknown[0], OwnData.model_fields)}")
    paths = {name: os.fspath(path) for name, path in fields.items() if isinstance(path, os.PathLike)}
    if isinstance(fields.get("label"), list | tuple) and not fields.get("options"):  # a column for each label
        fields = {**fields, "label": None, "options": fields["label"]}
    return {**fields, **paths, **{name: _as_list(fields.get(name) or ()) for name in ("options", "skip_labels")}}


TaskName = Annotated[str, AfterValidator(_known_task)]
Data = dict[Annotated[Name, AfterValidator(_own_name)], Annotated[OwnData, BeforeValidator(_own_data)]]
ProtocolName = Annotated[str, _as_field_error(lambda name: find_protocol(name).name)]
PerTask = Annotated[dict[Annotated[str, AfterValidator(_catalogue_name)], Overrides], BeforeValidator(or_empty)]
Seed = Annotated[Whole, Field(ge=0, lt=2**32)]


class Recipe(Checked):
    """A model and how it is trained. Settings may stand beside `model`, or under `training`."""

    name: Name
    model: str | tuple[str, ...]
    """A hub id, optionally followed by @revision, or a folder."""
    training: Overrides = {}
    per_task: PerTask = {}

    @classmethod
    def valid_names(cls) -> list[str]:
        return [*cls.model_fields, *Training.valid_names(), "predictions"]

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
        own_fields = (*cls.model_fields, "predictions")
        beside = {name: value for name, value in data.items() if name not in own_fields and Training.takes(name, value)}
        fields = {name: value for name, value in data.items() if name not in beside}
        if "predictions" in fields:
            if "model" in fields or not fields.get("name"):
                raise ValueError("a recipe with `predictions` needs a `name`, and has no `model`.")
            fields["model"] = f"{IMPORTED}{fields.pop('predictions')}"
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
    tasks: Annotated[tuple[TaskName, ...], BeforeValidator(_as_list), Field(min_length=1)] = Field(
        default_factory=lambda fields: tuple(fields.get("data") or PROTOCOLS[fields.get("protocol", "amos")].tasks)
    )
    seeds: Annotated[tuple[Seed, ...], Field(min_length=1)] = Field(
        default_factory=lambda fields: PROTOCOLS[fields.get("protocol", "amos")].seeds
    )
    reduced: bool = False
    """Marks every table as coming from a cut-down version of the protocol."""
    training: Overrides = {}
    per_task: PerTask = {}
    recipes: Annotated[tuple[Recipe, ...], Field(min_length=1)]

    @field_validator("seeds", mode="before")
    @classmethod
    def _seed_list(cls, value: Any) -> Any:
        if isinstance(value, str | int):  # one seed, or a count of seeds?
            raise ValueError(f"should list the seeds themselves, as in [1, 2, 3], not '{value}'.")
        return value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        _once_each(self.tasks, "tasks: the task")
        _once_each(self.seeds, "seeds: the seed")
        _once_each((recipe.name for recipe in self.recipes), "recipes: the name")
        places = {"per_task": self.per_task} | {
            f"recipes[{i}].per_task": r.per_task for i, r in enumerate(self.recipes)
        }
        named_tasks = places | {f"metrics.{name}.tasks": metric.tasks for name, metric in self.metrics.items()}
        for place, overrides in named_tasks.items():
            if unknown := [task for task in overrides if task not in self.tasks]:
                raise ValueError(f"{place}: '{unknown[0]}' is not among this study's tasks ({', '.join(self.tasks)}).")
        layers = {"training": self.training} | {f"recipes[{i}]": r.training for i, r in enumerate(self.recipes)}
        layers |= {f"{place}.{task}": layer for place, by_task in places.items() for task, layer in by_task.items()}
        for place, layer in layers.items():
            for name in layer:
                if is_method(name) and name not in (*Training.valid_names(), *self.methods):
                    self.methods[name] = self._installed(place, name)
        return self

    def _installed(self, place: str, name: str) -> str:
        if name not in (installed := installed_methods()):
            fields = Recipe.valid_names() if place.endswith("]") else Training.valid_names()
            hint = "A method of your own is first named under `methods`."
            raise ValueError(f"{place}: {unknown_field(name, [*fields, *self.methods, *installed])} {hint}")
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
        start = max(self.seeds) + 1
        return self.changed(seeds=[*self.seeds, *range(start, start + count)])


def short_name(model: str) -> str:
    """The last part of a hub id or path."""
    model = re.sub("@[0-9a-f]{40}$", "", model)
    return re.split(r"[/\\]", model.strip().rstrip("/\\"))[-1].removeprefix("pretrained:")


def geometry_study(model: str, task: str) -> Study:
    """A study that measures one model on one task's text, with no training."""
    recipe = Recipe.model_validate({"model": model, "geometry_only": True})
    title = find(task).task.title
    return Study(name=f"Geometry of {model.strip()[-150:]} on {title}", tasks=[task], recipes=[recipe])
