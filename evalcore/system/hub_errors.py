"""Tell which hub errors are worth a retry, and retry them."""

from collections.abc import Callable
from typing import TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_attempt

from evalcore.errors import cause_chain, one_line

_DOWNLOAD_TRIES = 3
_LONGEST_PAUSE = 600
_Value = TypeVar("_Value")


def hub_status(error: BaseException) -> int | None:
    statuses = (getattr(getattr(cause, "response", None), "status_code", None) for cause in cause_chain(error))
    return next(filter(None, statuses), None)


def is_broken_download(error: BaseException) -> bool:
    """Return whether a retry may succeed. It cannot after a refusal or a wrong name."""
    from httpx2 import TransportError
    from huggingface_hub.errors import XetDownloadError

    status = hub_status(error)
    if status:
        return status >= 500 or status in (408, 429)
    return any(
        isinstance(cause, ConnectionError | TimeoutError | TransportError | XetDownloadError)
        # For a file that arrives too short, the hub's client raises a plain OSError.
        or str(cause).startswith("Consistency check failed")
        for cause in cause_chain(error)
    )


def retry_download(download: Callable[[], _Value]) -> _Value:
    """Call `download`, and retry it if the connection breaks or the hub is busy."""

    def pause(state: RetryCallState) -> float:
        error = state.outcome.exception() if state.outcome else None
        assert error is not None
        return retry_delay(error, state.attempt_number)

    stop = stop_after_attempt(_DOWNLOAD_TRIES)
    retry = retry_if_exception(is_broken_download)
    return Retrying(stop=stop, retry=retry, wait=pause, reraise=True)(download)


def retry_delay(error: BaseException, attempt: int) -> float:
    """Return the seconds to wait before a retry: the hub's Retry-After, or else an exponential backoff."""
    headers = (getattr(getattr(cause, "response", None), "headers", {}) for cause in cause_chain(error))
    asked = next(filter(None, (found.get("Retry-After") for found in headers)), "")
    return min(int(asked), _LONGEST_PAUSE) if asked.isdecimal() else 3**attempt


def describe_download_error(error: BaseException) -> str:
    """Describe an error for which `is_broken_download` is true."""
    status = hub_status(error)
    if status == 429:
        return "The hub limits this machine's requests (429). Try again later, or sign in with `hf auth login`."
    if status:
        return f"The hub is not answering properly ({status}). Try again later."
    return f"A download broke off. Check the connection. {one_line(error)}"
