"""The second half of a sign-in: a key that only this server's pages can read.

A browser sends a cookie to every port of a host, and so to a colleague's server on the same login node. Its local
storage belongs to one port. So signing in also stores a key there, and the web socket needs both. All that the
dashboard shows or does goes through that socket, and so do the addresses of its downloads and uploads. The cookie
alone fetches only Streamlit's own files.
"""

import json
from pathlib import Path

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import HTMLResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

KEY_PARAMETER = "evalcore_key"
_SCRIPT = Path(__file__).with_name("browser_key.js")


def storing_page(key: str, query: str) -> HTMLResponse:
    """Return a page that stores the key, and goes on to the same address with this query."""
    values = (json.dumps(text).replace("<", "\\u003c") for text in (KEY_PARAMETER, key, f"?{query}"))
    script = "localStorage.setItem({}, {}); location.replace({});".format(*values)
    page = f'<!doctype html><link rel="icon" href="data:,"><script>{script}</script>'
    return HTMLResponse(page, headers={"Cache-Control": "no-store"})


def sending_the_key(app: ASGIApp) -> ASGIApp:
    """Put the script that sends the key at the top of Streamlit's page. Streamlit has no hook that runs so early."""

    async def with_script(scope: Scope, receive: Receive, send: Send) -> None:
        if "text/html" not in Headers(scope=scope).get("accept", ""):
            await app(scope, receive, send)
            return
        # The page must arrive whole and uncompressed.
        request_headers = MutableHeaders(scope=scope)
        for name in ("accept-encoding", "if-none-match", "if-modified-since", "range"):
            del request_headers[name]
        is_the_page = False

        async def edit(message: Message) -> None:
            nonlocal is_the_page
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                is_download = "content-disposition" in headers
                is_the_page = headers.get("content-type", "").startswith("text/html") and not is_download
                if is_the_page:
                    del headers["content-length"]
            elif is_the_page and "body" in message:
                script = b"<head><script>" + _SCRIPT.read_bytes() + b"</script>"
                message["body"] = message["body"].replace(b"<head>", script, 1)
            await send(message)

        await app(scope, receive, edit)

    return with_script
