"""The GPUs, on the pages that follow a job."""

import streamlit as st

from evalcore.executors.local import gpu_status
from evalcore.report import words
from evalcore.store.workspace import Workspace
from evalcore.system import nvidia
from evalcore.ui import show

_IN_A_ROW = 4
_IN_USE = "#7A869A"
_SET_ASIDE = "#E69F00"


@st.cache_data(ttl=3, show_spinner=False)
def _driver_gpus() -> dict[str, nvidia.DriverGpu]:
    return {gpu.uuid: gpu for gpu in nvidia.list_gpus() or []}


def show_gpus(workspace: Workspace) -> None:
    """Show each GPU's memory and load, including other programs' share, and why any GPU is set aside."""
    statuses = gpu_status.read(workspace)
    for first in range(0, len(statuses), _IN_A_ROW):
        for column, status in zip(st.columns(min(len(statuses), _IN_A_ROW)), statuses[first:], strict=False):
            gpu = _driver_gpus().get(status.uuid)
            used_share = 0.0
            load = "The driver reports no load."
            if gpu and gpu.total_bytes:
                used_share = gpu.used_bytes / gpu.total_bytes
                busy = "" if gpu.utilization is None else f", {gpu.utilization:.0%} busy"
                load = f"{gpu.used_bytes / 2**30:.1f} of {gpu.total_bytes / 2**30:.0f} GiB{busy}"
            state = "set aside" if status.problem else words.pluralise(status.runs, "run")
            with column, st.container(border=True, gap=None):
                colour = _SET_ASIDE if status.problem else _IN_USE
                show.progress(f"{status.name} ({status.device})", used_share, state, colour)
                show.notes(load)
    troubles = [words.gpu_problem_sentence(status) for status in statuses if status.problem]
    if troubles:
        show.alert("\n".join(troubles), "warning")
