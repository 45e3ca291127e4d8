"""Partial training settings, as a study or recipe gives them. Any value may be a list, which is a sweep."""

import itertools
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ValidationInfo

from evalcore.config.base import describe_unknown_field
from evalcore.config.method_info import MethodInfo, built_in_methods
from evalcore.config.training import Training, may_be_a_method

MAX_SWEEP = 1000


def is_method(path: str) -> bool:
    """Return whether a key names a whole method, rather than a setting."""
    return may_be_a_method(path, None) and path not in Training.model_fields


def flatten_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Turn `{istar: {weight: 1}}` into `{"istar.weight": 1}`. A method without settings is left as it is."""
    flat = {}
    for name, value in settings.items():
        if is_method(name) and isinstance(value, Mapping) and value:
            flat.update({f"{name}.{inner}": item for inner, item in value.items()})
        else:
            flat[name] = value
    return flat


def nest_settings(flat: Mapping[str, Any]) -> dict[str, Any]:
    """Undo `flatten_settings`."""
    settings: dict[str, Any] = {}
    for path, value in flat.items():
        name, _, inner = path.partition(".")
        if inner and is_method(name):
            settings[name] = {**(settings.get(name) or {}), inner: value}
        else:
            settings[path] = value
    return settings


def merge_settings(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Merge groups of settings into one flat group. Later groups win.

    `istar: null` switches a method off, and `aux_lm: {}` switches it on with its defaults.
    """
    flat: dict[str, Any] = {}
    for layer in layers:
        for path, value in flatten_settings(layer).items():
            if is_method(path):
                flat = {other: item for other, item in flat.items() if other.partition(".")[0] != path}
            flat[path] = value
    return flat


def _checked_value(path: str, value: Any, methods: Mapping[str, MethodInfo]) -> Any:
    method, _, setting = path.partition(".")
    if setting and method in methods:
        return methods[method].checked(method, {setting: value})[setting]
    return Training.model_validate({path: value}).model_dump(exclude_none=path in ("probe", "prompt")).get(path)


def validate_settings(settings: Mapping[str, Any], validation: ValidationInfo) -> dict[str, Any]:
    """Validate every value and convert it to its setting's type.

    The settings of a user's method are left unchecked, unless the context has its `MethodInfo`. A setting whose value
    is itself a list is returned as a sweep, even if the sweep has one point.
    """
    checked = {}
    methods = built_in_methods() | (validation.context or {})
    for path, value in flatten_settings(settings).items():
        method, _, setting = path.partition(".")
        if (is_method(path) and value in (None, {})) or (setting and is_method(method) and method not in methods):
            checked[path] = list(value) if isinstance(value, tuple) else value
            continue
        if path not in Training.model_fields and method not in methods:
            raise ValueError(describe_unknown_field(path, [*Training.model_fields, *methods]))
        if path in methods:
            raise ValueError(f"{path} takes a mapping, as in {path}: {{weight: [-1, 1]}}, or {{}} for its defaults.")
        if path == "probe" and isinstance(value, Mapping):  # `{layer: [4, 8]}` is a sweep over two probes.
            axes = [item if isinstance(item, list | tuple) else [item] for item in value.values()]
            value = [dict(zip(value, point, strict=True)) for point in itertools.product(*axes)]
        is_sweep = isinstance(value, list | tuple)
        if is_sweep and setting and setting in methods[method].settings and methods[method].settings[setting].is_list:
            is_sweep = any(isinstance(item, list | tuple) for item in value)
        given = value if is_sweep else [value]
        if len(given) > MAX_SWEEP:
            raise ValueError(f"the sweep over {path} has {len(given):,} values, and the limit is {MAX_SWEEP:,}.")
        points = [_checked_value(path, item, methods) for item in given]
        if not points or any(points.count(point) > 1 for point in points):
            raise ValueError(f"the sweep over {path} needs at least one value, and each value once.")
        checked[path] = points if len(points) > 1 or isinstance(points[0], list) else points[0]
    return nest_settings(checked)


def or_empty(value: Any) -> Any:
    return {} if value is None else value


Overrides = Annotated[dict[str, Any], BeforeValidator(or_empty), AfterValidator(validate_settings)]
