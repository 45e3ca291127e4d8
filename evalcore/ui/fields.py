"""The settings that a form offers: those of training, and those of each method."""

import typing
from collections.abc import Mapping

from evalcore.spec.method_info import MethodInfo, Setting, built_in_methods
from evalcore.spec.training import Training
from evalcore.ui.labels import title


def form_fields(own_methods: Mapping[str, MethodInfo]) -> dict[str, Setting]:
    """By path. A method's own path is a switch, for using it with its defaults or leaving out an inherited one."""
    found = {}
    for name, field in Training.model_fields.items():
        is_choice = typing.get_origin(field.annotation) is typing.Literal
        hints = typing.get_args(field.annotation) or [field.annotation]
        found[name] = Setting(
            type=next((hint.__name__ for hint in (bool, float) if hint in hints), "str"),
            title=title(name),
            help=field.description or "",
            default=field.default,
            choices=hints if is_choice else (),
        )
    for method, info in {**built_in_methods(), **own_methods}.items():
        found[method] = Setting(type="method", title=info.title, help=info.summary)
        found |= {f"{method}.{name}": setting for name, setting in info.settings.items()}
    return found
