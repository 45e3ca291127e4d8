"""What the dashboard's visitors may read through it."""

import os
from pathlib import Path

import streamlit as st

import evalcore
from evalcore.store.workspace import Workspace
from evalcore.system import paths
from evalcore.ui.server import ALLOWED_VARIABLE, PASSWORD_VARIABLE, is_loopback


def is_shared() -> bool:
    """Return whether others may reach the server: directly, or through a proxy for which a password was set."""
    return bool(os.environ.get(PASSWORD_VARIABLE)) or not is_loopback(st.get_option("server.address"))


def confine_if_shared() -> None:
    if is_shared():
        workspace = Workspace.at()
        allowed = [Path(folder) for folder in os.environ.get(ALLOWED_VARIABLE, "").split(os.pathsep) if folder]
        folder = os.environ.get("EVALCORE_DATA_DIR")
        data_dir = [Path(folder)] if folder else []
        built_in = [workspace.uploads, workspace.data, workspace.runs]
        paths.restrict_to_folders([*built_in, Path(evalcore.__file__).parent, *allowed, *data_dir], allowed)
