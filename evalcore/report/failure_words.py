"""Bad runs in words. Only a crash is called "failed", as on the Runs page."""

from evalcore.analysis.failures import Failures
from evalcore.report.words import join_words


def failure_words(failures: Failures, whose: str = "") -> str:
    """
    >>> failure_words(Failures(failed=3, runs=5, crashed=1, collapsed=2))
    '1 of 5 runs failed and 2 learned nothing'
    """
    counts = {
        "failed": failures.crashed,
        "learned nothing": failures.collapsed,
        "ended far below the other seeds": failures.failed - failures.crashed - failures.collapsed,
    }
    runs = f"the {failures.runs} runs of {whose}" if whose else f"{failures.runs} runs"
    parts = [(count, what) for what, count in counts.items() if count]
    if not parts:
        return f"none of {runs} went wrong"
    if failures.runs == 1:
        return f"the one run{f' of {whose}' if whose else ''} {parts[0][1]}"
    first = f"{parts[0][0]} of {runs} {parts[0][1]}"
    return join_words([first, *(f"{count} {what}" for count, what in parts[1:])])


def with_bound(failures: Failures) -> str:
    bound = f", so the rate is below {failures.bound:.0%}" if failures.bound < 0.995 else ""
    return failure_words(failures) + bound
