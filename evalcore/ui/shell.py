"""The frame around every page."""

import runpy
from pathlib import Path
from typing import Any, NoReturn

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from evalcore.errors import EvalcoreError
from evalcore.ui import choices, show
from evalcore.ui.server import app_file


def run(pages: list[Any]) -> None:
    st.session_state["framed"] = True
    page = st.navigation(pages)
    # Without an icon of its own, the tab would fetch the page's from Google.
    st.set_page_config(f"{page.title} · evalcore", str(Path(__file__).with_name("icon.svg")), layout="wide")
    st.logo(str(Path(__file__).with_name("logo.svg")), size="large")
    show.styles()
    try:
        page.run()
    except EvalcoreError as error:
        show.alert(str(error))
    except _EndOfPage:
        pass
    choices.write_url()


class _EndOfPage(Exception):
    """Unlike st.stop, this lets the frame go on to write the URL."""


def title(text: str) -> DeltaGenerator:
    """Begins a page, and returns the title's row, which has room for a button."""
    # A server's very first visit, if it goes straight to a page, gets that file without app.py around it.
    if not st.session_state.get("framed"):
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
