"""The error that evalcore raises for anything a user can put right."""

import os
import re
from collections.abc import Container, Iterable
from difflib import get_close_matches

_TOKEN = re.compile(
    r"\b(?:hf|api_org)_(?:oauth_|jwt_)?[A-Za-z0-9]{20}[\w.-]*|(?<=Bearer )[\w.~+/=-]+|(?<=://)[^/@\s]+(?=@)"
)


class EvalcoreError(Exception):
    """Its message names the cause and what to do, and is shown as it is, without a traceback."""


def suggest(name: str, valid: Iterable[str]) -> str:
    """Point from a wrong name to the nearest valid one, or list them all when none is near."""
    by_lower = {choice.lower(): choice for choice in valid}
    if near := get_close_matches(name.lower(), by_lower, n=1, cutoff=0.6):
        return f"Did you mean '{by_lower[near[0]]}'?"
    return f"Choose from: {', '.join(by_lower.values())}." if by_lower else "There is none yet."


def free_name(name: str, taken: Container[str], joint: str = " ") -> str:
    """`name`, or if that is taken the first free one of `name 2`, `name 3` and so on."""
    found, number = name, 1
    while found in taken:
        number += 1
        found = f"{name[:190]}{joint}{number}"
    return found


def without_secrets(text: str) -> str:
    """Hub tokens, and passwords in an address."""
    for variable in ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "EVALCORE_PASSWORD", "RAY_AUTH_TOKEN"):
        if len(token := os.environ.get(variable, "").strip()) >= 8:
            text = text.replace(token, "[hidden]")
    return _TOKEN.sub("[hidden]", text)


def causes(error: BaseException | None) -> list[BaseException]:
    """An error and those that led to it."""
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__ or error.__context__
    return chain


def one_line(error: BaseException) -> str:
    """An error's cause in a single line."""
    text = without_secrets(" ".join(str(error).split()))
    if isinstance(error, EvalcoreError):
        return text
    return f"{type(error).__name__}: {text[:300]}".removesuffix(": ")


def percent(share: float) -> str:
    """Never 0% for some, or 100% for most."""
    if 0.01 <= share <= 0.99 or share in (0, 1):
        return f"{share:.0%}"
    return "under 1%" if share < 0.01 else "over 99%"
