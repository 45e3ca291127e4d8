"""Show things on a page. Streamlit reads most strings as Markdown, so users' text goes through these as HTML."""

import os
import re
from collections.abc import Callable, Mapping
from html import escape
from typing import Any, Literal

import pandas as pd
import plotly.graph_objects as go
import streamlit as st

from evalcore.report import example_cards, html_table, page_table, words
from evalcore.report.escape import attribute
from evalcore.store.workspace import Workspace
from evalcore.ui import choices

STYLE = """
[data-testid="stMainBlockContainer"] { max-width: 1280px; padding: 3.9rem 2.5rem 3rem; }
[data-testid="stBottomBlockContainer"] { max-width: 1280px; padding: 0.9rem 2.5rem; border-top: 1px solid #8884; }
/* What an action says stays in view, and parts that show nothing leave no gap. */
div:has(> .st-key-outcome) { position: sticky; top: 3.75rem; z-index: 9; background: light-dark(#FFFFFF, #11151C); }
div:has(> .st-key-outcome:empty), div:has(> .st-key-warnings:empty) { display: none; }
.st-key-heat-map .textpoint text { fill: currentColor !important; }
.ec-lead { font-size: 1.15rem; line-height: 1.5; margin: 0; overflow-wrap: anywhere; }
.ec-lines { margin: 0; overflow-wrap: anywhere; }
.ec-alert { padding: 0.7rem 1rem; border-radius: 0.5rem; white-space: pre-wrap; overflow-wrap: anywhere; }
.ec-error { background: #D55E0022; border-left: 4px solid #D55E00; }
.ec-warning { background: #E69F0022; border-left: 4px solid #E69F00; }
.ec-info { background: #2B84C41C; border-left: 4px solid #2B84C4; }
.ec-progress { display: flex; justify-content: space-between; gap: 1rem; font-size: 0.9rem; margin-bottom: 0.25rem; }
.ec-track { height: 0.5rem; border-radius: 0.25rem; background: #8883; overflow: hidden; }
.ec-track > div { height: 100%; }
.ec-working { opacity: 0.7; }
.ec-study { overflow-wrap: anywhere; } .ec-study b { margin-right: 0.6em; } .ec-study small { opacity: 0.75; }
.ec-study p { margin: 0.1rem 0 0; }
.ec-save { font: inherit; color: #FFF; background: light-dark(#0067A5, #2B84C4); border: 0; border-radius: 0.5rem;
  padding: 0.45rem 0.9rem; cursor: pointer; }
.ec-terms { margin: 0; font-size: 0.88rem; } .ec-terms p { margin: 0.2rem 0; font-size: inherit; }
[data-testid="stElementContainer"], [data-testid="stLayoutWrapper"] { max-width: 100%; }
@media (max-width: 640px) {
  [data-testid="stMainBlockContainer"] { padding: 4.2rem 0.9rem 2rem; }
  [data-testid="stBottomBlockContainer"] { padding: 0.5rem 0.9rem; }
  [data-testid="stButtonGroup"] [role="radiogroup"] { flex-wrap: wrap; }
  .ec-lead { font-size: 1.02rem; }
  /* Panels stack. Only the heat map keeps a width at which it can be read, and scrolls sideways. */
  .st-key-frame-of-heat-map { overflow-x: auto; }
  .st-key-frame-of-heat-map > div { min-width: 620px; }
}
"""


def styles() -> None:
    st.html(f"<style>{STYLE}{html_table.STYLE}{page_table.STYLE}{example_cards.STYLE}</style>")


def plain_label(text: str) -> str:
    """Escape a widget's label or help. Screen readers get the raw text, so only Markdown's characters are escaped."""
    return re.sub(r"[\\`*_\[\]$<>:~#&]", r"\\\g<0>", text)


def without_server_paths(text: str) -> str:
    """Call an upload by its file's name, and any other file of the workspace by its place in there.

    Libraries put whole paths into their errors, so this cannot be left to the code that raises them.
    """
    workspace = Workspace.at()
    text = re.sub(rf"{re.escape(str(workspace.uploads))}[/\\]\w+[/\\]", "", text)
    return text.replace(f"{workspace.root}{os.sep}", "the workspace's ")


def lead(text: str) -> None:
    st.html(f'<p class="ec-lead">{escape(without_server_paths(text))}</p>')


def paragraph(text: str) -> None:
    st.html(f'<p class="ec-lines">{escape(text)}</p>')


def working(text: str) -> None:
    st.html(f'<p class="ec-lead ec-working" role="status">{escape(text)}</p>')


def alert(text: str, kind: Literal["error", "warning", "info"] = "error") -> None:
    role = "alert" if kind == "error" else "status"
    st.html(f'<div class="ec-alert ec-{kind}" role="{role}">{escape(without_server_paths(text))}</div>')


def notes(*lines: str) -> None:
    if lines:
        st.html(html_table.notes_html(list(map(without_server_paths, lines))))


def terms(meanings: Mapping[str, str]) -> None:
    lines = (f"<p><b>{escape(term)}.</b> {escape(meaning)}</p>" for term, meaning in meanings.items())
    st.html(f'<div class="ec-terms">{"".join(lines)}</div>')


def lines(*sentences: str) -> None:
    st.html(f'<ul class="ec-lines">{"".join(f"<li>{escape(sentence)}</li>" for sentence in sentences)}</ul>')


def progress(label: str, fraction: float, aside: str, colour: str = "#2B84C4") -> None:
    name = attribute(label)
    st.html(
        f'<div class="ec-progress"><span>{escape(label)}</span><span>{escape(aside)}</span></div>'
        f'<div class="ec-track" role="progressbar" aria-label="{name}" aria-valuenow="{100 * fraction:.0f}">'
        f'<div style="width: {fraction:.1%}; background: {colour}"></div></div>'
    )


def chart(figure: go.Figure, key: str) -> None:
    """Draw a chart. browser.js makes its camera save it on white."""
    image = {"format": "png", "scale": 3} if choices.chosen("image") == "png" else {"format": "svg"}
    config = {"displaylogo": False, "toImageButtonOptions": image | {"filename": key}}
    st.container(key=f"frame-of-{key}").plotly_chart(figure, key=key, config=config)


def frame(table: pd.DataFrame, decimals: int = 2) -> None:
    """Draw a data frame. Up to 30 rows are shown without scrolling."""
    table = table.loc[:, (table.notna() & (table != "")).any() | table.empty]
    numbers = {name: st.column_config.NumberColumn(format=f"%.{decimals}f") for name in table.select_dtypes(float)}
    height: Literal["content", "auto"] = "content" if len(table) <= 30 else "auto"
    st.dataframe(table, height=height, hide_index=True, column_config=numbers, placeholder="–")


def download(
    label: str,
    content: str | bytes | Callable[[], bytes],
    file_name: str,
    mime: str,
    primary: bool = False,
    key: object = "",
) -> None:
    """Draw a download button. A callable `content` runs only on a click. browser.js finds the button by its key."""
    options: dict[str, Any] = {"key": f"download-{words.file_stem(label)}{key}", "on_click": "ignore"}
    kind: Literal["primary", "secondary"] = "primary" if primary else "secondary"
    st.download_button(label, content, file_name, mime, type=kind, icon=":material/download:", **options)
