"""The frame around every page."""

import runpy
from collections.abc import Iterable
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NoReturn

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from evalcore.errors import EvalcoreError, one_line
from evalcore.jobs.daemon import ensure_scheduler, keep_alive
from evalcore.store.database import network_notice
from evalcore.store.workspace import Workspace
from evalcore.ui import access, choices, show
from evalcore.ui.server import app_file

_warnings: ContextVar[list[tuple[DeltaGenerator, Iterable[str]]]] = ContextVar("warnings")
"""Set while a page runs inside the frame, and so past the password."""


def run(pages: list[Any]) -> None:
    # First of all: a tab that has no icon when the navigation arrives fetches the page's from Google.
    st.set_page_config(page_icon=str(Path(__file__).with_name("icon.svg")), layout="wide")
    is_admitted = access.is_admitted()
    page = st.navigation(pages, position="sidebar" if is_admitted else "hidden")
    st.set_page_config(f"{page.title} · evalcore")
    st.logo(str(Path(__file__).with_name("logo.svg")), size="large")
    show.styles()
    if not is_admitted:
        access.ask_for_password()
        return
    access.remember()
    warnings: list[tuple[DeltaGenerator, Iterable[str]]] = []
    framed = _warnings.set(warnings)
    try:
        if notice := network_notice(Workspace.at()):
            st.sidebar.caption(notice)
        ensure_scheduler(Workspace.at(), patient=True)  # as after a reboot
        keep_alive(Workspace.at())
        page.run()
    except (EvalcoreError, OSError) as error:
        show.alert(str(error) if isinstance(error, EvalcoreError) else one_line(error))
    except _EndOfPage:
        pass
    finally:
        _warnings.reset(framed)
    for place, lines in warnings:
        for line in list(lines)[:5]:
            with place:
                show.alert(line, "warning")
    choices.write_url()


def warn_at_the_end(lines: Iterable[str]) -> None:
    """Shows here what `lines` holds once the page has run."""
    _warnings.get().append((st.container(), lines))


class _EndOfPage(Exception):
    """Unlike st.stop, this lets the frame go on to write the URL."""


def title(text: str) -> DeltaGenerator:
    """Begins a page, and returns the title's row, which has room for a button."""
    # A server's very first visit, if it goes straight to a page, gets that file without app.py around it.
    if _warnings.get(None) is None:
        runpy.run_path(str(app_file()))
        st.stop()
    row = st.container(horizontal=True, vertical_alignment="center")
    row.title(text, anchor=False)
    return row


def end(message: str = "", page: str = "", link: str = "") -> NoReturn:
    """Ends a page that has nothing more to show, and says where to go."""
    if message:
        show.alert(message, "info")
    if page:
        st.page_link(f"pages/{page}.py", label=link, icon=":material/arrow_forward:")
    raise _EndOfPage
