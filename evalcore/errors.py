"""The error that evalcore raises for anything a user can put right."""

from collections.abc import Iterable
from difflib import get_close_matches


class EvalcoreError(Exception):
    """Its message names the cause and what to do, and is shown as it is, without a traceback."""


def suggest(name: str, valid: Iterable[str]) -> str:
    """Point from a wrong name to the nearest valid one, or list them all when none is near."""
    by_lower = {choice.lower(): choice for choice in valid}
    if near := get_close_matches(name.lower(), by_lower, n=1, cutoff=0.6):
        return f"Did you mean '{by_lower[near[0]]}'?"
    return f"Choose from: {', '.join(by_lower.values())}." if by_lower else "There is none yet."


def one_line(error: BaseException) -> str:
    """An error's cause in a single line."""
    text = " ".join(str(error).split())
    if isinstance(error, EvalcoreError):
        return text
    return f"{type(error).__name__}: {text[:300]}".removesuffix(": ")
