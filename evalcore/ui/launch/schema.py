"""What the Launch form can ask for. All of it is read from `Study` and `Training`, so a new field needs no code."""

import typing
from collections.abc import Mapping
from functools import cache
from typing import Any

from pydantic.fields import FieldInfo

from evalcore.config.base import Spec
from evalcore.config.method_info import MethodInfo, Setting, built_in_methods
from evalcore.config.study import Study
from evalcore.config.training import Training
from evalcore.ui.labels import title

FILLED_BY_DIALOGS = ("tasks", "data", "methods", "metrics", "score_columns", "evaluate_on")
"""The fields of a study that a draft holds as they are. The user does not type them."""
_SETTINGS = ("training", "tune", "per_task", "recipes")
_SECOND_SPELLINGS = ("settle.baseline", "settle.margin")


def _hints(info: FieldInfo) -> tuple[Any, ...]:
    return (info.annotation, *typing.get_args(info.annotation))


def _setting(path: str, info: FieldInfo) -> Setting:
    hints = _hints(info)
    literals = [hint for hint in hints if typing.get_origin(hint) is typing.Literal]
    is_plain = _group(info) is None  # `pick_threshold` is a switch or a mapping.
    return Setting(
        type=next((hint.__name__ for hint in (bool, float) if hint in hints and is_plain), "str"),
        title=title(path),
        help=info.description or "",
        default=None if info.is_required() or info.default_factory else info.default,
        choices=typing.get_args(literals[0]) if literals else (),
        is_list=typing.get_origin(info.annotation) is tuple,
    )


def _group(info: FieldInfo) -> type[Spec] | None:
    """Return the class of a field that has fields of its own."""
    return next((hint for hint in _hints(info) if isinstance(hint, type) and issubclass(hint, Spec)), None)


@cache
def study_fields() -> dict[str, Setting]:
    """Return each field of a study that is typed, by path. A group such as `settle` is a switch and its own fields."""
    fields = {}
    for name, info in Study.model_fields.items():
        if name in (*FILLED_BY_DIALOGS, *_SETTINGS):
            continue
        fields[name] = _setting(name, info)
        group = _group(info)
        if group:
            fields[name].type = "bool"
            paths = {f"{name}.{inner}": inner_info for inner, inner_info in group.model_fields.items()}
            fields |= {path: _setting(path, paths[path]) for path in paths if path not in _SECOND_SPELLINGS}
    return fields


def training_fields(own_methods: Mapping[str, MethodInfo]) -> dict[str, Setting]:
    """Return every setting by path. A method's own path switches its defaults on, or an inherited method off."""
    fields = {name: _setting(name, info) for name, info in Training.model_fields.items()}
    for method, about in {**built_in_methods(), **own_methods}.items():
        fields[method] = Setting(type="method", title=about.title, help=about.summary)
        fields |= {f"{method}.{name}": setting for name, setting in about.settings.items()}
    return fields
