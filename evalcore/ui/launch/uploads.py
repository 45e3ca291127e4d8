"""Store uploaded files in the workspace."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import streamlit as st

from evalcore.data.readers.files import SUFFIXES
from evalcore.data.user.config import HUB
from evalcore.report.words import file_stem
from evalcore.store.workspace import Workspace
from evalcore.system.disk import atomic_file
from evalcore.system.paths import expand_home, safe_join
from evalcore.ui.show import without_server_paths


def store_uploads(workspace: Workspace, files: Mapping[str, bytes]) -> Path:
    """Store files by their path in a new folder, and return the folder. The same files give the same folder."""
    digests = sorted(hashlib.sha256(name.encode() + b"\0" + content).digest() for name, content in files.items())
    folder = workspace.uploads / hashlib.sha256(b"".join(digests)).hexdigest()[:12]
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        path = safe_join(folder, name)
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_file(path) as file:
                file.write(content)
    return folder


def store_upload(workspace: Workspace, name: str, content: bytes) -> str:
    return str(store_uploads(workspace, {safe_name(name): content}) / safe_name(name))


def safe_name(name: str) -> str:
    stem, _, suffix = name.rpartition(".")
    return f"{file_stem(stem)}.{file_stem(suffix)}"


def file_field(
    workspace: Workspace, label: str, placeholder: str, known: str | None = None, is_a_split: bool = False
) -> str | None:
    """Draw an upload and a field for a path. Return the file, or else the one that is `known` from before."""
    upload = st.file_uploader(label, SUFFIXES)
    placeholder = f"Now: {without_server_paths(known)}" if known else placeholder
    typed = st.text_input(f"{label}, as a path", placeholder=placeholder, label_visibility="collapsed").strip()
    if upload:
        return store_upload(workspace, upload.name, upload.getvalue())
    return (typed if is_a_split or typed.startswith(HUB) else typed and str(expand_home(typed).absolute())) or known
