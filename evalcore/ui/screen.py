"""Whether the page is on a narrow screen, such as a phone's. Charts then stack their panels."""

import streamlit as st

from evalcore.report.figures.base import IS_NARROW

# It speaks up only if the server has it wrong, so a wide screen costs no second drawing.
_SCRIPT = """
export default function ({data, setStateValue}) {
  const query = matchMedia("(max-width: 640px)");
  query.onchange = () => query.matches !== data && setStateValue("is_narrow", query.matches);
  query.onchange();
  return () => { query.onchange = null; };
}
"""


def _is_narrow() -> bool:
    return bool((st.session_state.get("screen") or {}).get("is_narrow"))


def fit_charts() -> None:
    """Lay out the charts of this run of the script for the screen, as it was last seen."""
    IS_NARROW.set(_is_narrow())


def watch() -> None:
    """Draw the page again whenever the screen turns out narrow, or wide again."""
    component = st.components.v2.component("screen", js=_SCRIPT)
    component(key="screen", data=_is_narrow(), on_is_narrow_change=lambda: None, height=0)
