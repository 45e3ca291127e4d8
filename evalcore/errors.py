"""The errors that a user can fix, and helpers for wording them."""

import os
import re
import string
from collections.abc import Callable, Container, Iterable
from difflib import get_close_matches
from typing import LiteralString
from zipfile import BadZipFile

_TOKEN = re.compile(
    r"\b(?:hf|api_org)_(?:oauth_|jwt_)?[A-Za-z0-9]{20}[\w.-]*|(?<=Bearer )[\w.~+/=-]+|(?<=://)[^/@\s]+(?=@)"
)


class FieldPath(tuple[str | int, ...]):
    """Where a setting is in a study, such as `("recipes", 1, "learning_rate")`."""

    def __str__(self) -> str:
        return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in self).lstrip(".")


class Message:
    """A sentence that names settings, kept as data until it is shown.

    A terminal calls a setting by its key in the study file, and a page by its label in the form. In the template,
    `{}` takes the next value and `{name}` is a setting. Values are never reworded, so a user's text stays as it is.

    >>> message = Message("it takes {} tokens, and {max_length} is {}.", 512, 600)
    >>> str(message)
    'it takes 512 tokens, and max_length is 600.'
    >>> message.with_labels(lambda path: "Max length")
    'it takes 512 tokens, and Max length is 600.'
    """

    def __init__(self, template: LiteralString, *values: object) -> None:
        self.template = template
        self.values = [_as_data(value) for value in values]

    def __str__(self) -> str:
        return self._format(self.template, str)

    def with_labels(self, label_of: Callable[[FieldPath], str]) -> str:
        """Word the message for a page. A label is not code, so it loses the backticks of a key."""
        return self._format(re.sub(r"`(\{[^`]*)`", r"\1", self.template), label_of)

    def _format(self, template: str, label_of: Callable[[FieldPath], str]) -> str:
        values = iter(self.values)
        parts = []
        for text, name, spec, conversion in string.Formatter().parse(template):
            parts.append(text)
            if name is None:
                continue
            value = FieldPath(name.split(".")) if name else next(values)
            if isinstance(value, FieldPath):
                value = label_of(value)
            elif isinstance(value, Message):
                value = str(value) if label_of is str else value.with_labels(label_of)
            parts.append(format(repr(value) if conversion else value, spec or ""))
        return "".join(parts)


class EvalcoreError(Exception):
    """An error that the user can fix. Its text names the cause and what to do, and needs no traceback.

    Args:
        message: The text, or a `Message` if it names a setting.

    Example:
        ```python
        try:
            evalcore.run("study.yaml")
        except evalcore.EvalcoreError as error:
            print(error)
        ```
    """

    def __init__(self, message: "str | Message") -> None:
        super().__init__(str(message))
        self.message = message if isinstance(message, Message) else Message("{}", message)


class SpecError(EvalcoreError, ValueError):
    """A mistake in a study's settings. It is also a ValueError, so that a pydantic validator can raise it."""


def _as_data(value: object) -> object:
    """Replace an error by its text, so that a message can be pickled."""
    if isinstance(value, EvalcoreError):
        return value.message
    return without_secrets(str(value)) if isinstance(value, BaseException) else value


def field_path(*parts: str | int) -> FieldPath:
    return FieldPath(parts)


def message_of(error: BaseException) -> Message:
    """Return the message of any error. One that evalcore did not raise becomes a single line."""
    return error.message if isinstance(error, EvalcoreError) else Message("{}", one_line(error))


def suggest_name(name: str, valid: Iterable[str]) -> str:
    """Point from a wrong name to the nearest valid one, or list them all when none is near."""
    by_lower = {choice.lower(): choice for choice in valid}
    near = get_close_matches(name.lower(), by_lower, n=1, cutoff=0.6)
    if near:
        return f"Did you mean '{by_lower[near[0]]}'?"
    return f"Choose from: {', '.join(by_lower.values())}." if by_lower else "There is none yet."


def unused_name(name: str, taken: Container[str], joint: str = " ") -> str:
    """Return `name`, or if that is taken, the first free one of `name 2`, `name 3` and so on."""
    found = name
    number = 1
    while found in taken:
        number += 1
        found = f"{name[:190]}{joint}{number}"
    return found


def without_secrets(text: str) -> str:
    """Hide hub tokens, and passwords in URLs."""
    for variable in ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "EVALCORE_PASSWORD", "RAY_AUTH_TOKEN"):
        token = os.environ.get(variable, "").strip()
        if len(token) >= 8:
            text = text.replace(token, "[hidden]")
    return _TOKEN.sub("[hidden]", text)


def cause_chain(error: BaseException | None) -> list[BaseException]:
    """Return an error and the chain of errors that caused it."""
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__ or error.__context__
    return chain


def one_line(error: BaseException) -> str:
    """Describe an error in one line, with secrets hidden."""
    text = without_secrets(" ".join(str(error).split()))
    if isinstance(error, EvalcoreError):
        return text
    if isinstance(error, BadZipFile):  # Workbooks and PyTorch's files are zip files too.
        return "The file is damaged, or is not of the type that its name says."
    return f"{type(error).__name__}: {text[:300]}".removesuffix(": ")


def format_percent(share: float) -> str:
    """Format a share as a percentage, without rounding it to 0% or 100%."""
    if 0.01 <= share <= 0.99 or share in (0, 1):
        return f"{share:.0%}"
    return "under 1%" if share < 0.01 else "over 99%"
