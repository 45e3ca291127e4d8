"""The part of a form that says where runs go."""

import os
import shutil
from typing import Any

import streamlit as st

from evalcore.config.cluster import Slurm
from evalcore.ui import forms, show
from evalcore.ui.labels import SLURM_LABELS
from evalcore.ui.server import RAY_VARIABLE, access

_SELDOM_SET = ("qos", "constraint", "reservation")
_LINES = {"setup": "module load cuda", "sbatch": "--exclude=node07"}


def cluster_form() -> tuple[str, dict[str, Any] | None]:
    """Return the Ray address and the Slurm options. With neither, runs stay on this machine."""
    named = os.environ.get(RAY_VARIABLE, "")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        places = ["This machine", "A Ray cluster"]
        places += ["Slurm"] if shutil.which("sbatch") and not access.is_shared() else []
        kept = forms.persistent("run_on", places[bool(named)])
        place = st.segmented_control("Run on", places, required=True, label_visibility="collapsed", **kept)
        if place == "A Ray cluster":
            return _ray_address(named), None
    return "", _slurm_options() if place == "Slurm" else None


def _ray_address(named: str) -> str:
    # Otherwise any visitor could make the server connect to any address, and send its files there.
    if access.is_shared():
        show.notes(named or "This server has no cluster. Whoever starts it can name one with --ray.")
        return named
    kept: dict[str, Any] = forms.persistent("ray", named) | {"label_visibility": "collapsed", "width": 320}
    address = st.text_input("Ray address", placeholder="ray://HOST:10001", **kept).strip()
    if not address:
        show.notes("Without an address, the runs stay on this machine.")
    return address


def _slurm_options() -> dict[str, Any]:
    def field(name: str, width: int) -> str:
        default = str(Slurm.model_fields[name].default or "The cluster's")
        return st.text_input(
            SLURM_LABELS[name], placeholder=default, width=width, **forms.persistent(f"slurm.{name}", "")
        )

    with st.container(horizontal=True):
        typed = {name: field(name, 115) for name in SLURM_LABELS if name not in (*_SELDOM_SET, *_LINES)}
    with st.expander("QOS, constraint, reservation, set-up lines and other options"):
        with st.container(horizontal=True):
            typed |= {name: field(name, 240) for name in _SELDOM_SET}
        for column, (name, example) in zip(st.columns(2), _LINES.items(), strict=True):
            typed[name] = column.text_area(
                SLURM_LABELS[name], placeholder=example, **forms.persistent(f"slurm.{name}", "")
            )
    return {name: text for name, text in typed.items() if text.strip()}
