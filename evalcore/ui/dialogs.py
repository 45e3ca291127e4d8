"""Dialogs that stay open while the page behind them is redrawn, and that keep their arguments."""

import functools
from collections.abc import Callable
from typing import Literal, ParamSpec

import streamlit as st

_Arguments = ParamSpec("_Arguments")


def dialog(
    title: str, width: Literal["small", "medium", "large"] = "small"
) -> Callable[[Callable[_Arguments, None]], Callable[_Arguments, None]]:
    """Make a function open as a dialog. As a button's `on_click`, it gets the arguments that the button showed."""

    def decorate(draw: Callable[_Arguments, None]) -> Callable[_Arguments, None]:
        def open_it(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> None:
            st.session_state["dialog"] = (title, width, functools.partial(draw, *args, **kwargs))

        return open_it

    return decorate


def close() -> None:
    st.session_state.pop("dialog", None)


def is_open() -> bool:
    return "dialog" in st.session_state


def draw_open_dialog(frame: Callable[[Callable[[], None]], None]) -> None:
    if is_open():
        title, width, draw = st.session_state["dialog"]
        st.dialog(title, width=width, on_dismiss=close)(frame)(draw)
