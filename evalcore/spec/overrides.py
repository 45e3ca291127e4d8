"""Partial training settings, as a study or recipe gives them. Any value may be a list, which is a sweep."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from evalcore.spec.training import OBJECTIVES, Training

MAX_SWEEP = 1000


def flatten(settings: Mapping[str, Any]) -> dict[str, Any]:
    """`{istar: {weight: 1}}` as `{"istar.weight": 1}`."""
    flat = {}
    for name, value in settings.items():
        if name in OBJECTIVES and isinstance(value, Mapping):
            flat.update({f"{name}.{inner}": item for inner, item in value.items()})
        else:
            flat[name] = value
    return flat


def nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    """The reverse of `flatten`."""
    settings: dict[str, Any] = {}
    for path, value in flat.items():
        name, _, inner = path.partition(".")
        if inner and name in OBJECTIVES:
            settings[name] = {**(settings.get(name) or {}), inner: value}
        else:
            settings[path] = value
    return settings


def merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Flat settings in which each layer wins over those before it. `istar: null` switches an objective off."""
    flat: dict[str, Any] = {}
    for layer in layers:
        for path, value in flatten(layer).items():
            if path in OBJECTIVES:
                flat = {other: item for other, item in flat.items() if not other.startswith(f"{path}.")}
            else:
                flat[path] = value
    return flat


def _checked_value(path: str, value: Any) -> Any:
    return flatten(Training.model_validate(nest({path: value})).model_dump())[path]


def check(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings with every value validated and of its proper type."""
    checked = {}
    for path, value in flatten(settings).items():
        if path in OBJECTIVES and value is not None:
            raise ValueError(f"{path} takes a mapping, as in {path}: {{weight: [-1, 1]}}.")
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
