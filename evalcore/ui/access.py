"""Who may use the dashboard, and what they may read through it."""

import hmac
import os
import secrets
import sys
import threading
import time
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import streamlit as st

import evalcore
from evalcore import paths
from evalcore.store.workspace import Workspace
from evalcore.ui import show
from evalcore.ui.server import ALLOWED_VARIABLE, PASSWORD_VARIABLE, is_loopback

_PASS = secrets.token_hex(24)
"""The cookie's value. It says nothing of the password, and ends with the server."""
_guessing = threading.Lock()


def is_shared() -> bool:
    """Whether others may reach the server: directly, or through a proxy for which a password was set."""
    return bool(os.environ.get(PASSWORD_VARIABLE)) or not is_loopback(st.get_option("server.address"))


@cache
def _password() -> str:
    if not (password := os.environ.get(PASSWORD_VARIABLE)):
        print(f"The dashboard's password is {(password := secrets.token_urlsafe(18))}", file=sys.stderr, flush=True)
    return password


def _cookie() -> str:
    return f"evalcore{st.get_option('server.port')}"


def _is_same(given: object, expected: str) -> bool:
    return hmac.compare_digest(str(given).encode(errors="replace"), expected.encode(errors="replace"))


def _try(password: str) -> bool:
    with _guessing:  # one guess a second, over all visitors
        if not (is_right := _is_same(password, _password())):
            time.sleep(1)
    return is_right


def is_admitted() -> bool:
    if is_shared():
        workspace = Workspace.at()
        named = [*os.environ.get(ALLOWED_VARIABLE, "").split(os.pathsep), os.environ.get("EVALCORE_DATA_DIR", "")]
        own = [workspace.uploads, workspace.data, workspace.runs]
        paths.confine([*own, Path(evalcore.__file__).parent, *map(Path, filter(None, named))])
    # Under another name than loopback's, a foreign page may have pointed its own address at this machine.
    elif is_loopback(urlsplit(f"//{st.context.headers.get('Host', 'localhost')}").hostname):
        return True
    if token := st.query_params.pop("token", ""):
        st.session_state["admitted"] = st.session_state.get("admitted") or _try(token)
    return bool(st.session_state.get("admitted")) or _is_same(st.context.cookies.get(_cookie()), _PASS)


def remember() -> None:
    """So that a reload or another tab does not ask again."""
    if st.session_state.get("admitted"):
        script = f'document.cookie = "{_cookie()}={_PASS}; path=/; SameSite=Strict"'
        st.sidebar.html(f"<script>{script}</script>", unsafe_allow_javascript=True)


def ask_for_password() -> None:
    _password()
    with st.container(horizontal_alignment="center"), st.form("sign-in", border=False, width=420):
        st.title("Sign in", anchor=False)
        show.notes("Whoever started this server chose the password, or sees it in the server's terminal.")
        password = st.text_input("Password", type="password")
        if st.form_submit_button("Sign in", type="primary"):
            if _try(password):
                st.session_state["admitted"] = True
                st.rerun()
            show.alert("That is not the password.")
