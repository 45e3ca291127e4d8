"""Show things on a page. Streamlit reads most strings as Markdown, so users' text goes through these as HTML."""

import re
from collections.abc import Callable
from html import escape
from typing import Any, Literal

import pandas as pd
import plotly.graph_objects as go
import streamlit as st

from evalcore.report import example_cards, html_table, words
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
"""


def styles() -> None:
    st.html(f"<style>{STYLE}{html_table.STYLE}{example_cards.STYLE}</style>")


def plain_label(text: str) -> str:
    """Escape a widget's label or help. Screen readers get the raw text, so only Markdown's characters are escaped."""
    return re.sub(r"[\\`*_\[\]$<>:~#&]", r"\\\g<0>", text)


def lead(text: str) -> None:
    st.html(f'<p class="ec-lead">{escape(text)}</p>')


def alert(text: str, kind: Literal["error", "warning", "info"] = "error") -> None:
    role = "alert" if kind == "error" else "status"
    st.html(f'<div class="ec-alert ec-{kind}" role="{role}">{escape(text)}</div>')


def notes(*lines: str) -> None:
    if lines:
        st.html(html_table.notes_html(list(lines)))


def lines(*sentences: str) -> None:
    st.html(f'<ul class="ec-lines">{"".join(f"<li>{escape(sentence)}</li>" for sentence in sentences)}</ul>')


def progress(label: str, fraction: float, aside: str, colour: str = "#2B84C4") -> None:
    st.html(
        f'<div class="ec-progress"><span>{escape(label)}</span><span>{escape(aside)}</span></div>'
        f'<div class="ec-track" role="progressbar" aria-label="{escape(label)}" aria-valuenow="{100 * fraction:.0f}">'
        f'<div style="width: {fraction:.1%}; background: {colour}"></div></div>'
    )


def chart(figure: go.Figure, key: str, toolbar: bool = False) -> None:
    image = {"format": "png", "scale": 3} if choices.chosen("image") == "png" else {"format": "svg"}
    config = {
        "displaylogo": False,
        "displayModeBar": toolbar or "hover",
        "toImageButtonOptions": image | {"filename": key},
    }
    st.plotly_chart(figure, key=key, config=config)


def frame(table: pd.DataFrame, decimals: int = 2) -> None:
    numbers = {name: st.column_config.NumberColumn(format=f"%.{decimals}f") for name in table.select_dtypes(float)}
    st.dataframe(table, hide_index=True, column_config=numbers, placeholder="–")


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
