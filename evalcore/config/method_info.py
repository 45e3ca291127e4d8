"""A method's settings and docstrings as plain data, so that forms and checks need neither torch nor its code."""

import ast
import inspect
import itertools
import pkgutil
import textwrap
import types
import typing
from collections.abc import Mapping
from functools import cache
from threading import Lock
from typing import Any, Literal

from cachetools import LRUCache, cached
from pydantic import BaseModel, BeforeValidator, Field, create_model
from pydantic.fields import FieldInfo

from evalcore import registry
from evalcore.config.base import Integer, Number, Spec
from evalcore.config.method import HOOKS, Method
from evalcore.errors import EvalcoreError

_TYPES: dict[str, Any] = {"float": Number, "int": Integer, "bool": bool, "str": str}
_BOUNDS = ("gt", "ge", "lt", "le")


class Setting(BaseModel):
    type: str
    """A key of `_TYPES`."""
    title: str
    help: str = ""
    default: Any = None
    is_required: bool = False
    is_optional: bool = False
    """Whether it may be None."""
    is_list: bool = False
    choices: tuple[str, ...] = ()
    bounds: dict[str, Any] = {}

    @classmethod
    def of(cls, field: FieldInfo, title: str, help: str) -> "Setting":
        options = [field.annotation]
        if typing.get_origin(field.annotation) in (typing.Union, types.UnionType):
            options = list(typing.get_args(field.annotation))
        hint, *others = (option for option in options if option is not types.NoneType)
        is_list = typing.get_origin(hint) in (list, tuple)
        if is_list:
            hint = typing.get_args(hint)[0]
        choices = typing.get_args(hint) if typing.get_origin(hint) is Literal else ()
        is_choice = bool(choices) and all(isinstance(choice, str) for choice in choices)
        if others or not (is_choice or hint in (float, int, bool, str)):
            raise EvalcoreError(
                f"{title} has a type that a setting cannot have. It may be float, int, bool, str or a Literal of "
                "strings, a list of one of those, or any of them or None. If it is not a setting, remove its "
                "annotation."
            )
        default = None if field.is_required() else field.get_default(call_default_factory=True)
        return cls(
            type="str" if is_choice else typing.cast(type, hint).__name__,
            title=title,
            help=field.description or help,
            default=list(default) if isinstance(default, tuple) else default,
            is_required=field.is_required(),
            is_optional=types.NoneType in options or field.default is None,
            is_list=is_list,
            choices=choices,
            bounds={name: getattr(rule, name) for rule in field.metadata for name in _BOUNDS if hasattr(rule, name)},
        )

    def annotation(self) -> Any:
        hint: Any = Literal[self.choices] if self.choices else typing.Annotated[_TYPES[self.type], Field(**self.bounds)]
        if self.is_list:
            hint = typing.Annotated[
                list[hint], BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
            ]
        return hint | None if self.is_optional else hint


class MethodInfo(BaseModel):
    title: str
    term_title: str
    summary: str
    """The first paragraph of its docstring."""
    settings: dict[str, Setting]
    extra_passes: float
    needs_language_model: bool
    hooks: tuple[str, ...]
    supports_micro_batches: bool = False

    @property
    def needs_whole_batch(self) -> bool:
        """Return whether splitting a batch may change its loss."""
        return bool({"loss", "term"} & set(self.hooks)) and not self.supports_micro_batches

    def checked(self, name: str, given: Mapping[str, Any]) -> dict[str, Any]:
        """Validate the settings and fill in the defaults. `name` is what the study calls the method."""
        return _validator(self, name).model_validate({name: given}).model_dump(by_alias=True)[name]

    @property
    def has_weight(self) -> bool:
        weight = self.settings.get("weight")
        return bool(weight and weight.type in ("float", "int") and not (weight.is_list or weight.is_optional))

    def changed(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in values.items() if value != self.settings[name].default}


@cached(LRUCache(256), key=lambda info, name: (info.model_dump_json(), name), lock=Lock())
def _validator(info: MethodInfo, name: str) -> type[BaseModel]:
    """Build a model that validates `{name: settings}`."""
    fields: dict[str, Any] = {key: (item.annotation(), item.default) for key, item in info.settings.items()}
    return create_model("Use", settings=(create_model("Settings", __base__=Spec, **fields), Field(alias=name)))


def describe_method(method: type[Method]) -> MethodInfo:
    title = method.title or method.__name__
    settings = {}
    docstrings = {
        name: text
        for base in reversed(method.__mro__)
        if issubclass(base, Method)
        for name, text in _field_docstrings(base).items()
    }
    for name, hint in typing.get_type_hints(method, include_extras=True).items():
        if (
            typing.ClassVar not in (hint, typing.get_origin(hint))
            and not name.startswith("_")
            and name not in vars(Method)
        ):
            field = FieldInfo.from_annotated_attribute(hint, getattr(method, name, Field()))
            label = f"{title} {field.title or name.replace('_', ' ')}"
            settings[name] = Setting.of(field, label, docstrings.get(name, ""))
    return MethodInfo(
        title=title,
        term_title=method.term_title or f"{title} term",
        summary=" ".join(inspect.cleandoc(method.__doc__ or "").partition("\n\n")[0].split()),
        settings=settings,
        extra_passes=method.extra_passes,
        needs_language_model=method.needs_language_model,
        hooks=filter(method.has, HOOKS),
        supports_micro_batches=method.supports_micro_batches,
    )


def _field_docstrings(method: type) -> dict[str, str]:
    try:
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(method))).body
    except (OSError, TypeError, SyntaxError):  # a class that was made by a call
        return {}
    found = {}
    for statement, after in itertools.pairwise(typing.cast(ast.ClassDef, definition).body):
        if (
            isinstance(statement, ast.AnnAssign)
            and isinstance(after, ast.Expr)
            and isinstance(after.value, ast.Constant)
        ):
            found[ast.unparse(statement.target)] = " ".join(str(after.value.value).split())
    return found


def built_in_method(name: str) -> type[Method]:
    return pkgutil.resolve_name(registry.METHODS[name])


@cache
def built_in_methods() -> dict[str, MethodInfo]:
    return {name: describe_method(built_in_method(name)) for name in registry.METHODS}
