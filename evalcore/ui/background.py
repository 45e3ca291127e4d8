"""Slow work that a page does not wait for. The page is drawn again once the work is done."""

from collections.abc import Callable, Hashable
from concurrent import futures
from dataclasses import dataclass, field
from typing import Any, TypeVar

import streamlit as st

from evalcore.ui import shell

_Result = TypeVar("_Result")
_PATIENCE = 0.3
"""Seconds for which the page does wait, so that quick work needs no second drawing."""


@dataclass
class _Work:
    thread: futures.ThreadPoolExecutor = field(default_factory=lambda: futures.ThreadPoolExecutor(1))
    asked: object = None
    future: futures.Future[Any] | None = None


def result(name: Hashable, asked: object, compute: Callable[[], _Result]) -> _Result | None:
    """Return what `compute` gives or raise what it raises. Return None while it is still working.

    It runs again only when `asked` changes. It must not use Streamlit.
    """
    work = st.session_state.setdefault("background", {}).setdefault(name, _Work())
    if work.future is None or work.asked != asked:
        if work.future:
            work.future.cancel()  # This drops it only if it has not begun.
        work.asked = asked
        work.future = work.thread.submit(compute)
    future = work.future
    if futures.wait([future], _PATIENCE).done:
        return future.result()

    def redraw_when_done() -> None:
        if future.done():
            st.rerun()

    shell.live(redraw_when_done, 0.5)
    return None


def forget(name: Hashable) -> None:
    work = st.session_state.get("background", {}).get(name)
    if work:
        work.future = None
