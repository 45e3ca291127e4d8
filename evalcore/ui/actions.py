"""Buttons that change something. Each acts on what it showed, and pressing twice is pressing once."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from evalcore.errors import EvalcoreError
from evalcore.ui import choices, dialogs, labels, show

_DOUBLE_CLICK_SECONDS = 0.5
_STALE = "What that button referred to has changed, so nothing was done. This is the page as it is now."


@dataclass(frozen=True)
class ActionResult:
    """What happens after an action: a message, a page to go to, choices to set, and a function to call."""

    message: str = ""
    page: str = ""
    chosen: dict[str, str | None] = field(default_factory=dict)
    then: Callable[[], None] | None = None


@dataclass
class _Presses:
    """The state of a session's buttons.

    A second click stops the script wherever it next touches the page or the session, so a press and its outcome are
    kept in this object.
    """

    pressed: str = ""
    ignore_clicks_until: float = 0
    done: ActionResult | None = None
    message: str = ""
    error: str = ""
    last_outcome: tuple[ActionResult | None, str] = (None, "")
    """The last action's result or error."""
    going_to: str = ""
    """The page that an action leads to, until that is reached."""


def _presses() -> _Presses:
    return st.session_state.setdefault("presses", _Presses())


def _note(presses: _Presses, key: str) -> None:
    if time.monotonic() > presses.ignore_clicks_until:
        presses.pressed = key
    elif not presses.done:  # A second click draws the page again from the old URL. It must end as the first did.
        presses.done, presses.error = presses.last_outcome


def button(label: str, shown: object, action: Callable[[], ActionResult | None], **options: Any) -> None:
    """Draw a button. `shown` identifies what it acts on. A click that arrives after that has changed does nothing."""
    presses = _presses()
    key = f"action-{hashlib.sha256(repr((label, shown)).encode()).hexdigest()[:16]}"
    st.button(label, key=key, on_click=_note, args=[presses, key], **options)
    if presses.pressed != key:
        if presses.done:  # A second click has redrawn only a dialog, and the page has not followed up yet.
            st.rerun()
        return
    with st.spinner("Working …"):
        presses.pressed = ""
        presses.message = ""
        presses.error = ""
        try:
            presses.done = action() or ActionResult()
        except (EvalcoreError, OSError) as error:
            presses.error = labels.error_text(error)
        presses.last_outcome = (presses.done and replace(presses.done, then=None), presses.error)
        presses.ignore_clicks_until = time.monotonic() + _DOUBLE_CLICK_SECONDS
    st.rerun()


def remove_button(about: str, shown: object, action: Callable[[], ActionResult | None]) -> None:
    """Draw a cross, with `about` as its tooltip."""
    button("", shown, action, icon=":material/close:", type="tertiary", help=about)


def follow_up(page_title: str) -> None:
    """Apply the outcome of the last action. Call this before drawing a page."""
    presses = _presses()
    done = presses.done
    if done:
        dialogs.close()
        for name, value in done.chosen.items():
            choices.choose(name, *filter(None, [value]))
        if done.then:
            done.then()
        presses.going_to = done.page
        presses.message = done.message
        presses.done = None
    # A second click may cancel the switch, so it is repeated until it has happened.
    if presses.going_to and presses.going_to != page_title.lower():
        _switch_page(presses.going_to)
    presses.going_to = ""


def _switch_page(page: str) -> None:
    """Forget this page's live parts first.

    A request to refresh one may still be on its way. Streamlit would answer it as the old page, which blanks the new.
    """
    context = get_script_run_ctx()
    assert context is not None
    context.fragment_storage.clear()
    st.switch_page(f"pages/{page}.py")


def report() -> None:
    """Show the last action's message, or say that a clicked button is gone. Call this after drawing the buttons."""
    presses = _presses()
    if presses.pressed:
        presses.pressed = ""
        presses.error = _STALE
    if presses.message:
        show.alert(presses.message, "info")
    if presses.error:
        show.alert(presses.error)
    presses.message = ""
    presses.error = ""
