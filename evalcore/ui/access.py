"""Who may use the dashboard, and what they may read through it."""

import hmac
import os
import secrets
import sys
import threading
import time
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import streamlit as st
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

import evalcore
from evalcore import paths
from evalcore.store.workspace import Workspace
from evalcore.ui import show
from evalcore.ui.server import ALLOWED_VARIABLE, PASSWORD_VARIABLE, is_loopback

_PASS = secrets.token_hex(24)
"""The cookie's value. It says nothing of the password, and ends with the server."""
_FILE_ROUTES = ("/media/", "/_stcore/upload_file/")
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


def _needs_no_password(host: str, cookies: Mapping[str, str]) -> bool:
    # Under another name than loopback's, a foreign page may have pointed its own address at this machine.
    is_local = not is_shared() and is_loopback(urlsplit(f"//{host}").hostname)
    return is_local or _is_same(cookies.get(_cookie()), _PASS)


def is_admitted() -> bool:
    token = st.query_params.pop("token", "")
    if is_shared():
        workspace = Workspace.at()
        allowed = [Path(folder) for folder in os.environ.get(ALLOWED_VARIABLE, "").split(os.pathsep) if folder]
        data_dir = [Path(folder)] if (folder := os.environ.get("EVALCORE_DATA_DIR")) else []
        built_in = [workspace.uploads, workspace.data, workspace.runs]
        paths.confine([*built_in, Path(evalcore.__file__).parent, *allowed, *data_dir], allowed)
    if _needs_no_password(st.context.headers.get("Host", "localhost"), st.context.cookies):
        return True
    if token and not st.session_state.get("admitted"):
        st.session_state["admitted"] = _try(token)
    return bool(st.session_state.get("admitted"))


def guard_files(app: ASGIApp) -> ASGIApp:
    """Downloads and uploads go past the pages, so they are checked apart."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and any(route in scope["path"] for route in _FILE_ROUTES):
            request = Request(scope)
            if not _needs_no_password(request.headers.get("Host", ""), request.cookies):
                await PlainTextResponse("Sign in to the dashboard first.", 403)(scope, receive, send)
                return
        await app(scope, receive, send)

    return guarded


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
