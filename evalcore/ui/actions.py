"""Buttons that change something. Each acts on what it showed, and pressing twice is pressing once."""

import hashlib
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import streamlit as st

from evalcore.errors import EvalcoreError
from evalcore.ui import choices, dialogs, labels, show

_DOUBLE_CLICK_SECONDS = 0.5
_STALE = "What that button showed has changed meanwhile, so nothing was done. This is the page as it is now."


@dataclass(frozen=True)
class Done:
    """What follows an action."""

    message: str = ""
    page: str = ""
    chosen: dict[str, str | None] = field(default_factory=dict)
    then: Callable[[], None] | None = None


@dataclass
class _Presses:
    """A second click starts the script anew in another thread, and cuts the first off from the page and the session
    while its action goes on. So the two meet here."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    pressed: str = ""
    deaf_until: float = 0
    done: Done | None = None
    message: str = ""
    error: str = ""


def _presses() -> _Presses:
    return st.session_state.setdefault("presses", _Presses())


def _note(presses: _Presses, key: str) -> None:
    if not presses.lock.locked() and time.monotonic() > presses.deaf_until:
        presses.pressed = key


def button(label: str, shown: object, action: Callable[[], Done | None], **options: Any) -> None:
    """`shown` is what it stands for. If that is another by the time a click arrives, the click does nothing."""
    presses, key = _presses(), f"action-{hashlib.sha256(repr((label, shown)).encode()).hexdigest()[:16]}"
    st.button(label, key=key, on_click=_note, args=[presses, key], **options)
    if presses.pressed != key:
        with presses.lock:
            if presses.done:  # a second click has drawn only a dialog anew, and the page has yet to follow up
                st.rerun()
        return
    with st.spinner("Working …"), presses.lock:
        if presses.pressed == key:
            presses.pressed = presses.message = presses.error = ""
            try:
                presses.done = action() or Done()
            except (EvalcoreError, OSError) as error:
                presses.error = labels.error_text(error)
            presses.deaf_until = time.monotonic() + _DOUBLE_CLICK_SECONDS
    st.rerun()


def follow_up() -> None:
    """Before a page is drawn."""
    with (presses := _presses()).lock:
        done = presses.done
    if done is None:
        return
    dialogs.close()
    for name, value in done.chosen.items():
        choices.choose(name, *filter(None, [value]))
    if done.then:
        done.then()
    presses.done, presses.message = None, done.message
    if done.page:
        st.switch_page(f"pages/{done.page}.py")


def report() -> None:
    """After the buttons are drawn: what the last action said, or that a click has found its button gone."""
    presses = _presses()
    if presses.pressed:
        presses.pressed, presses.error = "", _STALE
    if presses.message:
        show.alert(presses.message, "info")
    if presses.error:
        show.alert(presses.error)
    presses.message = presses.error = ""
