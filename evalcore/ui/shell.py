"""The frame around every page."""

import runpy
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

import streamlit as st
from streamlit.delta_generator import DeltaGenerator
from streamlit.delta_generator_singletons import context_dg_stack, get_default_dg_stack_value

from evalcore.errors import EvalcoreError
from evalcore.scheduler.daemon import ensure_scheduler, has_work, keep_alive
from evalcore.store import hosts
from evalcore.store.database import network_notice
from evalcore.store.workspace import Workspace
from evalcore.ui import actions, choices, dialogs, forms, labels, screen, show
from evalcore.ui.server import access, app_file, signing_in


@dataclass
class _Frame:
    """The containers under the title, which are filled once the page has run."""

    outcome: DeltaGenerator | None = None
    warnings: DeltaGenerator | None = None
    lines: list[Iterable[str]] = field(default_factory=list)


_frame: ContextVar[_Frame] = ContextVar("frame")
"""Set while a page runs inside the frame."""


def run(pages: list[Any]) -> None:
    # If an input follows right on the refresh of a live part, Streamlit would draw the whole page in that part's place.
    context_dg_stack.set(get_default_dg_stack_value())
    # This is sent first. A tab that has no icon when the navigation arrives fetches the page's icon from Google.
    st.set_page_config(page_icon=str(Path(__file__).with_name("icon.svg")), layout="wide")
    # `streamlit run` on one of the pages would serve it without app.py's middleware.
    if st.context.headers and not signing_in.is_guarded():
        st.error("Start the dashboard with `evalcore ui`, and open the link that it prints.")
        return
    access.confine_if_shared()
    page = st.navigation(pages)
    st.set_page_config(f"{page.title} · evalcore")
    st.logo(str(Path(__file__).with_name("logo.svg")), size="large")
    show.styles()
    screen.fit_charts()
    if choices.begin(page.title):
        dialogs.close()
    actions.follow_up(page.title)

    def draw() -> None:
        notice = network_notice(Workspace.at())
        if notice:
            st.sidebar.caption(notice)
        ensure_scheduler(Workspace.at(), patient=True)  # for example after a reboot
        host = hosts.other_scheduler_host(Workspace.at())
        if host and has_work(Workspace.at()):
            with st.sidebar:
                show.notes(f"The queue was last worked on {host}, and waits for that machine.")
                actions.button("Resume it here", host, _resume)
        keep_alive(Workspace.at())
        page.run()

    frame = _Frame(lines=[choices.ignored_choices()])
    framed = _frame.set(frame)
    try:
        _guarded(draw)
        dialogs.draw_open_dialog(_dialog)
    finally:
        _frame.reset(framed)
    with frame.outcome or st.container():
        actions.report()
    with frame.warnings or st.container():
        for line in (line for lines in frame.lines for line in list(lines)[:5]):
            show.alert(line, "warning")
    forms.save()
    screen.watch()
    choices.write_url()


def _resume() -> None:
    ensure_scheduler(Workspace.at())


def _guarded(draw: Callable[[], None]) -> None:
    try:
        draw()
    except (EvalcoreError, OSError) as error:
        show.alert(labels.error_text(error))
    except _EndOfPage:
        pass


def _dialog(draw: Callable[[], None]) -> None:
    _guarded(draw)
    actions.report()


def live(draw: Callable[[], None], seconds: float | None) -> None:
    """Draw a part of the page, and redraw it every `seconds`. If a redraw fails, the whole page is rerun."""

    @st.fragment(run_every=seconds)
    def part() -> None:
        if _frame.get(None):
            _guarded(draw)
            return
        screen.fit_charts()
        try:
            draw()
        except (EvalcoreError, OSError):
            st.rerun()

    part()


def warn_at_the_end(lines: Iterable[str]) -> None:
    """Show `lines` under the title, as they are once the page has run."""
    _frame.get().lines.append(lines)


class _EndOfPage(Exception):
    """Ends a page early. Unlike st.stop, it lets the frame still write the URL."""


def title(text: str) -> DeltaGenerator:
    """Begin a page, and return the title's row, which has room for a button."""
    # If a server's very first visit goes straight to a page, Streamlit runs that file without app.py.
    frame = _frame.get(None)
    if frame is None:
        runpy.run_path(str(app_file()), run_name="__main__")
        st.stop()
    row = st.container(horizontal=True, vertical_alignment="center")
    row.title(text, anchor=False)
    # Create these even if they stay empty. Otherwise anything open below them would move and close.
    frame.outcome = st.container(key="outcome")
    frame.warnings = st.container(key="warnings")
    return row


def end(message: str = "", page: str = "", link: str = "") -> NoReturn:
    """End a page that has nothing more to show, and say where to go next."""
    if message:
        show.alert(message, "info")
    if page:
        st.page_link(f"pages/{page}.py", label=link, icon=":material/arrow_forward:")
    raise _EndOfPage
