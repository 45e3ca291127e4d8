"""Telling the errors that another try can mend from those that it cannot."""

from collections.abc import Callable
from typing import TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_attempt

from evalcore.errors import causes, one_line

_DOWNLOAD_TRIES = 3
_LONGEST_PAUSE = 600
_Value = TypeVar("_Value")


def hub_status(error: BaseException) -> int | None:
    statuses = (getattr(getattr(cause, "response", None), "status_code", None) for cause in causes(error))
    return next(filter(None, statuses), None)


def is_broken_download(error: BaseException) -> bool:
    """Return whether a retry may succeed. It cannot after a refusal or a wrong name."""
    from httpx2 import TransportError
    from huggingface_hub.errors import XetDownloadError

    if status := hub_status(error):
        return status >= 500 or status in (408, 429)
    return any(
        isinstance(cause, ConnectionError | TimeoutError | TransportError | XetDownloadError)
        # For a file that arrives too short, the hub's client raises a plain OSError.
        or str(cause).startswith("Consistency check failed")
        for cause in causes(error)
    )


def retry_download(download: Callable[[], _Value]) -> _Value:
    """Call `download`, and retry it if the connection breaks or the hub is busy."""

    def pause(state: RetryCallState) -> float:
        error = state.outcome.exception() if state.outcome else None
        assert error is not None
        return pause_after(error, state.attempt_number)

    stop, retry = stop_after_attempt(_DOWNLOAD_TRIES), retry_if_exception(is_broken_download)
    return Retrying(stop=stop, retry=retry, wait=pause, reraise=True)(download)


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
