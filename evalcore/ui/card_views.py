"""The GPUs, on the pages that follow a job."""

import streamlit as st

from evalcore.hardware import nvidia
from evalcore.jobs import card_status
from evalcore.report import words
from evalcore.report.card_sentences import trouble_sentence
from evalcore.store.workspace import Workspace
from evalcore.ui import show

_IN_A_ROW = 4
_IN_USE, _SET_ASIDE = "#7A869A", "#E69F00"


@st.cache_data(ttl=3, show_spinner=False)
def _loads() -> dict[str, nvidia.Load]:
    return nvidia.loads()


def cards(workspace: Workspace) -> None:
    """Each card's memory and use, whoever causes them, and why any is set aside."""
    every = card_status.read(workspace)
    for first in range(0, len(every), _IN_A_ROW):
        for column, card in zip(st.columns(min(len(every), _IN_A_ROW)), every[first:], strict=False):
            load, figures = _loads().get(card.uuid), "The driver gives no figures."
            if load:
                use = "" if load.use is None else f", {load.use:.0%} busy"
                figures = f"{load.used / 2**30:.1f} of {load.total / 2**30:.0f} GiB{use}"
            state = "set aside" if card.trouble else words.count(card.runs, "run")
            with column, st.container(border=True, gap=None):
                colour = _SET_ASIDE if card.trouble else _IN_USE
                show.progress(f"{card.name} ({card.device})", load.used / load.total if load else 0, state, colour)
                show.notes(figures)
    if troubles := [trouble_sentence(card) for card in every if card.trouble]:
        show.alert("\n".join(troubles), "warning")
