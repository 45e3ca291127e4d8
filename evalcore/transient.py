"""Telling the errors that another try can mend from those that it cannot."""

import re
from pathlib import Path

from evalcore.errors import causes, one_line

DOWNLOAD_TRIES = 3
_LONGEST_PAUSE = 600
_BROKEN_OFF = re.compile("Consistency check failed|CAS service error|Reqwest|Data processing error")
_CONNECTION_ERRORS = {"TransportError", "ConnectionError", "TimeoutError"}
"""By name, which covers Python's and those of each HTTP library that the hub's client has used."""


def kills_for_memory() -> int:
    """How many processes Linux has killed for want of memory since it started."""
    try:
        found = re.search(r"^oom_kill (\d+)", Path("/proc/vmstat").read_text(), re.MULTILINE)
    except OSError:
        return 0
    return int(found[1]) if found else 0


def hub_status(error: BaseException) -> int | None:
    statuses = (getattr(getattr(cause, "response", None), "status_code", None) for cause in causes(error))
    return next(filter(None, statuses), None)


def is_broken_download(error: BaseException) -> bool:
    """A refusal or a wrong name is not one."""
    if status := hub_status(error):
        return status >= 500 or status in (408, 429)
    return any(
        _CONNECTION_ERRORS.intersection(kind.__name__ for kind in type(cause).__mro__) or _BROKEN_OFF.search(str(cause))
        for cause in causes(error)
    )


def pause_after(error: BaseException, attempt: int) -> float:
    """Seconds until the next try: as many as the hub has asked for, or else more at each."""
    headers = (getattr(getattr(cause, "response", None), "headers", {}) for cause in causes(error))
    asked = next(filter(None, (found.get("Retry-After") for found in headers)), "")
    return min(int(asked), _LONGEST_PAUSE) if asked.isdecimal() else 3**attempt


def download_trouble(error: BaseException) -> str:
    """For one that `is_broken_download`."""
    if (status := hub_status(error)) == 429:
        return "The hub limits this machine's requests (429). Try again later, or sign in with `hf auth login`."
    if status:
        return f"The hub is not answering properly ({status}). Try again later."
    return f"A download broke off. Check the connection. {one_line(error)}"
