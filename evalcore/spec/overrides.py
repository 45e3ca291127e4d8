"""Partial training settings, as a study or recipe gives them. Any value may be a list, which is a sweep."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from evalcore.spec.training import Training

MAX_SWEEP = 1000


def is_method(path: str) -> bool:
    """Whether this stands for a method as a whole, and not for a setting."""
    return path in Training.valid_names() and path not in Training.model_fields


def flatten(settings: Mapping[str, Any]) -> dict[str, Any]:
    """`{istar: {weight: 1}}` as `{"istar.weight": 1}`. A method without settings stays as it is."""
    flat = {}
    for name, value in settings.items():
        if is_method(name) and isinstance(value, Mapping) and value:
            flat.update({f"{name}.{inner}": item for inner, item in value.items()})
        else:
            flat[name] = value
    return flat


def nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    """The reverse of `flatten`."""
    settings: dict[str, Any] = {}
    for path, value in flat.items():
        name, _, inner = path.partition(".")
        if inner and is_method(name):
            settings[name] = {**(settings.get(name) or {}), inner: value}
        else:
            settings[path] = value
    return settings


def merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Flat settings in which each layer wins over those before it.

    `istar: null` switches a method off, and `aux_lm: {}` switches it on with its defaults.
    """
    flat: dict[str, Any] = {}
    for layer in layers:
        for path, value in flatten(layer).items():
            if is_method(path):
                flat = {other: item for other, item in flat.items() if other.partition(".")[0] != path}
            flat[path] = value
    return flat


def _checked_value(path: str, value: Any) -> Any:
    return flatten(Training.model_validate(nest({path: value})).model_dump())[path]


def check(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings with every value validated and of its proper type."""
    checked = {}
    for path, value in flatten(settings).items():
        if is_method(path):
            if value not in (None, {}):
                raise ValueError(
                    f"{path} takes a mapping, as in {path}: {{weight: [-1, 1]}}, or {{}} for its defaults."
                )
            checked[path] = value
            continue
        if not isinstance(value, list | tuple):
            checked[path] = _checked_value(path, value)
            continue
        if len(value) > MAX_SWEEP:
            raise ValueError(f"the sweep over {path} has {len(value):,} values, and the limit is {MAX_SWEEP:,}.")
        points = [_checked_value(path, item) for item in value]
        if not points or any(points.count(point) > 1 for point in points):
            raise ValueError(f"the sweep over {path} needs at least one value, and each value once.")
        checked[path] = points if len(points) > 1 else points[0]
    return nest(checked)


def or_empty(value: Any) -> Any:
    return {} if value is None else value


Overrides = Annotated[dict[str, Any], BeforeValidator(or_empty), AfterValidator(check)]
