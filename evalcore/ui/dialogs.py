"""Dialogs that stay open while the page behind them is redrawn, and that keep their arguments."""

import functools
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, ParamSpec

import streamlit as st

_Arguments = ParamSpec("_Arguments")
_Width = Literal["small", "medium", "large"]


class Dialog(NamedTuple):
    title: str
    width: _Width
    draw: Callable[[], None]


def dialog(title: str, width: _Width = "small") -> Callable[[Callable[_Arguments, None]], Callable[_Arguments, Dialog]]:
    """Make a function return a `Dialog` that draws it with these arguments."""

    def decorate(draw: Callable[_Arguments, None]) -> Callable[_Arguments, Dialog]:
        def with_arguments(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> Dialog:
            return Dialog(title, width, functools.partial(draw, *args, **kwargs))

        return with_arguments

    return decorate


def _open() -> dict[str, Dialog]:
    return st.session_state.setdefault("open_dialog", {})


def button(label: str, opens: Dialog, **options: Any) -> None:
    """Draw a button that opens a dialog, with the arguments that the button showed."""
    # A callback that touched the session's state could be stopped by the next input.
    st.button(label, on_click=_open().update, kwargs={"dialog": opens}, **options)


def open_now(opens: Dialog) -> None:
    _open()["dialog"] = opens


def close() -> None:
    _open().clear()


def draw_open_dialog(frame: Callable[[Callable[[], None]], None]) -> None:
    opened = _open().get("dialog")
    if opened:
        st.dialog(opened.title, width=opened.width, on_dismiss=_open().clear)(frame)(opened.draw)
