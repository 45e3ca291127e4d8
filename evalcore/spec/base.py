"""The base of every spec, and its error messages."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from evalcore.errors import EvalcoreError, suggest

_OTHER_NAMES = {
    "lr": "learning_rate",
    "num_train_epochs": "epochs",
    "max_grad_norm": "clip",
    "per_device_train_batch_size": "batch_size",
    "max_seq_length": "max_length",
    "lr_scheduler_type": "schedule",
    "lambda": "weight",
    "zeta": "shrinkage",
    "r": "rank",
    "lora_alpha": "alpha",
    "target_modules": "targets",
}


def unknown_field(name: Any, valid: list[str]) -> str:
    meant = _OTHER_NAMES.get(name)
    return f"unknown field '{name}'. {suggest(meant if meant in valid else str(name), valid)}"


class SpecError(EvalcoreError, ValueError):
    """A mistake in a study. Each line of the message is a field and its cause."""


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"should be a number, not {str(value).lower()}")
    return value


Whole = Annotated[int, BeforeValidator(_not_boolean)]
Real = Annotated[float, BeforeValidator(_not_boolean)]


class Spec(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        str_strip_whitespace=True,
        use_attribute_docstrings=True,
    )

    @classmethod
    def valid_names(cls) -> list[str]:
        return list(cls.model_fields)

    @classmethod
    def takes(cls, name: Any, value: Any) -> bool:
        return name in cls.valid_names()

    @model_validator(mode="before")
    @classmethod
    def _known_fields(cls, data: Any) -> Any:
        if isinstance(data, Mapping):
            for name, value in data.items():
                if not cls.takes(name, value):
                    raise ValueError(unknown_field(name, cls.valid_names()))
        return data


def _in_plain_python(value: Any) -> Any:
    """NumPy's values are rounded, since `np.logspace` gives 9.999999999999999e-06 where 1e-5 is meant."""
    if type(value) is dict:
        return {_in_plain_python(key): _in_plain_python(item) for key, item in value.items()}
    if isinstance(value, np.floating):
        return float(f"{float(str(value)):.12g}")
    if isinstance(value, np.generic):
        return value.item()
    if hasattr(value, "to_numpy") and getattr(value, "ndim", 0) == 1:  # a series
        value = value.to_numpy()
    if type(value) in (list, tuple, range) or (isinstance(value, np.ndarray) and value.ndim):
        return [_in_plain_python(item) for item in value]
    return value


class Checked(Spec):
    """Raises SpecError from its constructor, in place of pydantic's own report."""

    def __init__(self, /, **fields: Any) -> None:
        try:
            super().__init__(**_in_plain_python(fields))
        except ValidationError as error:
            raise SpecError(explain(error)) from None

    # Without this flag pydantic would call __init__ for a nested recipe too, and lose the field's path.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]


def explain(error: ValidationError) -> str:
    """One line per mistake: the field, the cause and, for a wrong name, the nearest valid one."""
    return "\n".join(dict.fromkeys(_lines(error, ())))


def _lines(error: ValidationError, above: tuple[int | str, ...]) -> Iterator[str]:
    for detail in error.errors():
        place = (*above, *detail["loc"])
        context = detail.get("ctx", {})
        if detail["type"] == "value_error":
            cause = str(context["error"])
        elif detail["type"] == "missing":
            cause = "is required."
        elif detail["type"] == "literal_error":
            choices = context["expected"].replace(" or ", ", ").replace("'", "").split(", ")
            cause = f"'{detail['input']}' is not valid. {suggest(str(detail['input']), choices)}"
        elif detail["type"] in ("model_type", "dict_type"):
            cause = f"should be a mapping of 'name: value' pairs, not {_short(detail['input'])}."
        elif detail["type"] == "too_short":
            if detail["input"]:
                continue  # its items were refused, and have lines of their own
            cause = "needs at least one entry."
        else:
            wanted = detail["msg"].removeprefix("Input ").split(", unable to")[0].replace("tuple", "list")
            cause = f"{wanted}, not {_short(detail['input'])}."
        path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place).lstrip(".")
        yield f"{path}: {cause}" if path else cause


def _short(value: Any) -> str:
    if isinstance(value, Mapping | list):
        return "a list" if isinstance(value, list) else "a mapping"
    return "empty" if value is None else repr(value)[:60]
