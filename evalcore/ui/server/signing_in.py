"""The dashboard's token, and the middleware that asks every request for it."""

import asyncio
import hashlib
import hmac
import html
import os
import secrets
import threading
import webbrowser
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import cache
from pathlib import Path
from string import Template

import streamlit as st
from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from evalcore.store.workspace import Workspace
from evalcore.system import device_cache
from evalcore.system.disk import write_private_text
from evalcore.ui.server import PASSWORD_VARIABLE
from evalcore.ui.server.access import is_shared
from evalcore.ui.server.browser_key import KEY_PARAMETER, sending_the_key, storing_page

_HEALTH_ROUTE = "/_stcore/health"
_KEY_HEADER = "x-evalcore-key"
_is_guarded = threading.Event()
_guessing = asyncio.Lock()


def token_file() -> Path:
    """Return the token's file. It is outside the workspace, because people copy workspaces for each other.

    A shared server has its own file, so that its visitors never learn the token of the owner's private server.
    """
    key = hashlib.sha256(repr((str(Workspace.at().root), str(Path.home()), is_shared())).encode()).hexdigest()
    return device_cache.cache_folder() / "tokens" / key[:20]


def _is_private(path: Path) -> bool:
    status = path.stat()
    return os.name == "nt" or (status.st_uid == os.getuid() and not status.st_mode & 0o077)


@cache
def _token() -> str:
    """Return the token. It is replaced if others could read or write it, and kept in memory if it cannot be stored."""
    with suppress(OSError):
        if _is_private(token_file()):
            stored = token_file().read_text().strip()
            if stored:
                return stored
    token = secrets.token_hex(24)
    with suppress(OSError):
        write_private_text(token_file(), token)
    return token


def _password() -> str:
    return os.environ.get(PASSWORD_VARIABLE) or _token()


def _signed(text: str) -> str:
    return hmac.new(_token().encode(), text.encode(errors="replace"), "sha256").hexdigest()


def _cookie() -> tuple[str, str]:
    """Return the cookie's name and value. Browsers share cookies between ports, so each token has its own name."""
    return f"evalcore-{_signed('name')[:12]}", _signed(f"value {_password()}")


def _browser_key() -> str:
    """Return the key of `browser_key.py`. It is for this port only, since another user may have had the last one."""
    return _signed(f"key {st.get_option('server.port')} {_password()}")


def _is_same(given: object, expected: str) -> bool:
    return hmac.compare_digest(str(given).encode(errors="replace"), expected.encode(errors="replace"))


def _has_cookie(connection: HTTPConnection) -> bool:
    name, value = _cookie()
    return _is_same(connection.cookies.get(name), value)


def is_guarded() -> bool:
    """Return whether this process's server asks for the token."""
    return _is_guarded.is_set()


def require_token(app: ASGIApp) -> ASGIApp:
    """Guard the pages, their web socket, downloads and uploads."""
    _is_guarded.set()
    pages = sending_the_key(app)

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        handler = app
        if scope["type"] == "websocket":
            socket = HTTPConnection(scope)
            if not (_has_cookie(socket) and _is_same(socket.query_params.get(KEY_PARAMETER), _browser_key())):
                handler = WebSocketClose(1008)
        elif scope["type"] == "http" and scope["path"] != _HEALTH_ROUTE:
            request = Request(scope, receive)
            if "token" in request.query_params or not _has_cookie(request):
                handler = await _sign_in(request)
            elif _KEY_HEADER in request.headers:  # A page asks whether its key is right.
                handler = Response(status_code=204 if _is_same(request.headers[_KEY_HEADER], _browser_key()) else 403)
            else:
                handler = pages
        await handler(scope, receive, send)

    return guarded


async def _sign_in(request: Request) -> Response:
    """Give the browser its cookie and its key, and remove the token from the address. Or else show the form."""
    given = request.query_params.get("token", "")
    if request.method == "POST":
        async with request.form(max_files=0, max_fields=1) as form:
            given = str(form.get("password", ""))
    if not (given and await _is_the_password(given)):
        page = Template(Path(__file__).with_name("sign_in.html").read_text(encoding="utf-8"))
        return HTMLResponse(page.substitute(error="That is not the password." if given else ""), 403)
    # Go on by the query alone, because a proxy may serve the dashboard under another host or path.
    response = storing_page(_browser_key(), request.url.remove_query_params("token").query)
    response.set_cookie(*_cookie(), httponly=True, samesite="lax")
    return response


async def _is_the_password(given: str) -> bool:
    async with _guessing:  # Allow one wrong guess a second, over all visitors.
        is_right = _is_same(given, _password())
        if not is_right:
            await asyncio.sleep(1)
    return is_right


@asynccontextmanager
async def announce_link(_app: object) -> AsyncIterator[None]:
    """Print the link and open it, once the server has its port. A password that the user chose is not printed."""
    host = st.get_option("server.address") or "localhost"
    host = "localhost" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    scheme = "https" if st.get_option("server.sslCertFile") else "http"
    link = f"{scheme}://{host}:{st.get_option('server.port')}/{st.get_option('server.baseUrlPath').strip('/')}"
    if not os.environ.get(PASSWORD_VARIABLE):
        link += f"?token={_token()}"
        if is_shared():
            print(f"The dashboard's password is {_token()}")
    print(f"Open the dashboard at {link}", flush=True)
    if not st.get_option("server.headless"):
        threading.Thread(target=_open_in_browser, args=[link], daemon=True).start()
    yield


def _open_in_browser(link: str) -> None:
    """Open the link through a private file that redirects, because other users can read a browser's command line."""
    page = token_file().with_suffix(".html")
    with suppress(OSError, webbrowser.Error):
        write_private_text(page, f'<!doctype html><meta http-equiv="refresh" content="0; url={html.escape(link)}">')
        webbrowser.open(page.absolute().as_uri())
