"""The base classes of all settings, and their error messages."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, StringConstraints, ValidationError, model_validator
from pydantic_core import ErrorDetails

from evalcore.errors import FieldPath, Message, SpecError, suggest_name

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


_EXPECTED = {
    **dict.fromkeys(["int_type", "int_parsing", "int_from_float"], "a whole number"),
    **dict.fromkeys(["float_type", "float_parsing"], "a number"),
    **dict.fromkeys(["bool_type", "bool_parsing"], "true or false"),
    **dict.fromkeys(["model_type", "dict_type"], "a mapping of 'name: value' pairs"),
    **dict.fromkeys(["tuple_type", "list_type"], "a list"),
    "string_type": "text",
    "greater_than_equal": "at least {ge}",
    "less_than_equal": "at most {le}",
    "string_too_long": "at most {max_length} characters long",
}
"""What a value should have been, by pydantic's type of error."""


def describe_unknown_field(name: Any, valid: list[str]) -> str:
    meant = _OTHER_NAMES.get(name)
    return f"unknown field '{name}'. {suggest_name(meant if meant in valid else str(name), valid)}"


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"should be a number, not {str(value).lower()}")
    return value


Integer = Annotated[int, BeforeValidator(_not_boolean)]
Number = Annotated[float, BeforeValidator(_not_boolean)]
TextWithSpaces = Annotated[str, StringConstraints(strip_whitespace=False)]
"""A text whose first and last spaces count. Those of any other are dropped."""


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
                    raise ValueError(describe_unknown_field(name, cls.valid_names()))
        return data


def _in_plain_python(value: Any) -> Any:
    """Convert NumPy and pandas values.

    Floats are rounded, because `np.logspace` gives 9.999999999999999e-06 for 1e-5.
    """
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


class PublicSpec(Spec):
    """A spec that users construct. It raises SpecError instead of pydantic's ValidationError."""

    def __init__(self, /, **fields: Any) -> None:
        try:
            super().__init__(**_in_plain_python(fields))
        except ValidationError as error:
            raise SpecError(explain_validation_error(error)) from None

    # Without this flag pydantic would call __init__ for a nested recipe too, and lose the field's path.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]


def explain_validation_error(error: ValidationError) -> Message:
    """Turn pydantic's report into one line for each mistake, with the field and the cause."""
    lines = {}
    for detail in error.errors():
        if detail["type"] == "default_factory_not_called":  # A default that depends on a field with a mistake.
            continue
        # A list whose items were all refused is also too short. Those items have lines of their own.
        if detail["type"] != "too_short" or not detail["input"]:
            cause = _cause(detail)
            line = Message("{}: {}", FieldPath(detail["loc"]), cause) if detail["loc"] else Message("{}", cause)
            lines[str(line)] = line
    return Message("\n".join(["{}"] * len(lines)), *lines.values())


def _cause(detail: ErrorDetails) -> str | Message:
    context = detail.get("ctx", {})
    given = detail["input"]
    match detail["type"]:
        case "value_error":
            return context["error"].message if isinstance(context["error"], SpecError) else str(context["error"])
        case "missing":
            return "is required."
        case "literal_error":
            choices = context["expected"].replace(" or ", ", ").replace("'", "").split(", ")
            return f"'{given}' is not valid. {suggest_name(str(given), choices)}"
        case "too_short":
            return "needs at least one entry."
        case "string_too_short":
            return "must not be empty."
        case known if known in _EXPECTED:
            return f"should be {_EXPECTED[known].format(**context)}, not {_short(given)}."
    return f"{detail['msg'].removeprefix('Input ')}, not {_short(given)}."


def _short(value: Any) -> str:
    if isinstance(value, Mapping | list):
        return "a list" if isinstance(value, list) else "a mapping"
    return "empty" if value is None else repr(value)[:60]
