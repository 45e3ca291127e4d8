"""A server that others can reach, and the Workspace page."""

import os
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import evalcore
from evalcore.store import studies
from evalcore.system import device_cache
from evalcore.ui.server import is_loopback
from tests.browser import driver as d
from tests.imported import imported
from tests.support import HOSTILE, ROOT, until

pytestmark = pytest.mark.browser
UI = [sys.executable, "-m", "evalcore", "ui", "--no-browser"]


def sign_in(page, password):
    page.get_by_role("textbox", name="Password").fill(password)
    page.get_by_role("button", name="Sign in").click()


def test_only_loopback_counts_as_loopback():
    hosts = ["127.0.0.1", "::1", "localhost", None, "", "0.0.0.0", "::", "10.0.0.1", "127.0.0.1.example.com"]
    assert [host for host in hosts if is_loopback(host)] == hosts[:3]


def test_on_loopback_only_the_printed_link_lets_one_in_also_after_a_restart(browser, workspace, tmp_path):
    opener = tmp_path / "opener"
    opener.write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/new; mv {tmp_path}/new {tmp_path}/opened')
    opener.chmod(0o700)
    with d.server([*UI[:-1], "--port"], env=os.environ | {"BROWSER": str(opener), "DISPLAY": ":9"}) as (url, _):
        token = d.with_token(url).partition("token=")[2]
        stranger = browser.new_context().new_page()
        for address in (url, f"{url}/runs?token=wrong", url.replace("127.0.0.1", "elsewhere.localhost")):
            assert stranger.goto(address).status == 403
            expect(stranger.locator("h1")).to_have_text("Sign in")
        with pytest.raises(InvalidStatus, match="403"):
            connect(f"{url.replace('http', 'ws')}/_stcore/stream", origin=url, proxy=None)

        until((tmp_path / "opened").exists)
        opened = (tmp_path / "opened").read_text().strip()
        assert token not in opened  # other users can read a browser's command line
        owner = browser.new_context().new_page()
        owner.goto(opened)
        d.press(owner, "Full form")
        expect(d.lead(owner)).to_contain_text("18 runs")
        assert token not in owner.url
        d.pick(owner, "Tasks", "RTE")
        (tmp_path / "RTE").mkdir()
        (tmp_path / "RTE" / "train.tsv").touch()
        d.fill(owner, "Data folder", str(tmp_path))
        expect(owner.locator(".ec-error")).to_contain_text("train.tsv")  # so the owner may name any folder

    holders = [
        path
        for path in device_cache.cache_folder().rglob("*")
        if path.is_file() and token.encode() in path.read_bytes()
    ]
    assert {path.stat().st_mode & 0o777 for path in holders} == {0o600}
    with d.server(port=urlsplit(url).port) as (url, _):
        assert d.with_token(url).endswith(token)
        owner.goto(f"{url}/runs")
        expect(owner.locator("h1")).to_have_text("Runs")
    for path in holders:
        path.chmod(0o644)
    with d.server() as (url, _):
        assert token not in d.with_token(url)


def test_the_cookie_that_a_colleagues_server_gets_on_another_port_lets_nobody_in(browser, url, tmp_path):
    imported(tmp_path, rows=40)
    owner = d.open_page(browser, f"{url}/runs")
    received = []

    class Colleague(BaseHTTPRequestHandler):
        def do_GET(self):
            received.append(self.headers["Cookie"])
            self.send_error(404)

    with ThreadingHTTPServer(("127.0.0.1", 0), Colleague) as colleague:
        threading.Thread(target=colleague.serve_forever, daemon=True).start()
        owner.goto(f"http://127.0.0.1:{colleague.server_port}")
        colleague.shutdown()
    assert "evalcore-" in received[0]
    assert owner.evaluate("localStorage.length") == 0

    with pytest.raises(InvalidStatus, match="403"):
        socket_address = f"{url.replace('http', 'ws')}/_stcore/stream"
        connect(socket_address, origin=url, proxy=None, additional_headers={"Cookie": received[0]})
    with_the_cookie = browser.new_context()
    with_the_cookie.add_cookies(owner.context.cookies())
    page = with_the_cookie.new_page()
    for address in (f"{url}/compare", f"{url}/compare?token="):
        page.goto(address, wait_until="commit")
        expect(page.locator("h1")).to_have_text("Sign in")
    assert page.evaluate("localStorage.getItem('evalcore_key')") is None

    sign_in(page, d.with_token(url).partition("token=")[2])
    expect(page.locator("h1")).to_have_text("Compare")
    owner.goto(f"{url}/seeds")
    expect(owner.locator("h1")).to_have_text("Seeds")


def test_off_loopback_every_page_asks_for_the_password_and_paths_are_confined(browser, workspace, tmp_path):
    (tmp_path / "open").mkdir()
    command = [*UI, "--host", "0.0.0.0", "--allow", tmp_path / "open", "--port"]
    with d.server(command) as (url, _):
        password = d.with_token(url).partition("token=")[2]
        page = browser.new_context().new_page()
        for name in [*(path.stem for path in (ROOT / "pages").glob("*.py") if path.stem != "launch"), "?token=wrong"]:
            page.goto(f"{url}/{name}")
            expect(page.locator("h1")).to_have_text("Sign in")
        sign_in(page, "wrong")
        expect(page.locator(".ec-error")).to_have_text("That is not the password.")
        sign_in(page, password)
        d.press(page, "Full form")
        expect(d.lead(page)).to_contain_text("18 runs")
        d.press(page, "A Ray cluster")
        expect(page.get_by_text("This server has no cluster")).to_be_visible()
        d.pick(page, "Tasks", "RTE")
        d.fill(page, "Data folder", str(tmp_path))
        expect(page.locator(".ec-error")).to_contain_text("outside the folders that this server may read")
        page.goto(f"{url}/runs")  # a new session, let in by its cookie
        expect(page.locator("h1")).to_have_text("Runs")

        other = d.open_page(browser, f"{url}/seeds")
        expect(other.locator("h1")).to_have_text("Seeds")
        assert password not in other.url


@pytest.mark.slow
def test_a_study_is_renamed_archived_deleted_and_imported(browser, url, workspace, tmp_path):
    (tmp_path / "own.csv").write_text("text,label\n" + "".join(f"word{n},{n % 2}\n" for n in range(10)))
    (tmp_path / "said.csv").write_text("prediction\n" + "1\n" * 10)
    data = {"own": dict.fromkeys(["train", "validation"], tmp_path / "own.csv")}
    recipes = [{"name": "r", "predictions": tmp_path / "said.csv"}]
    scores = evalcore.run(evalcore.Study(name="s", data=data, seeds=[1], recipes=recipes))

    page = d.open_page(browser, f"{url}/workspace")
    expect(d.lead(page)).to_contain_text("This workspace takes")
    d.press(page, "Rename")
    d.fill(page, "New name", "s")
    d.press(page, "Rename it")
    expect(page.locator(".ec-error")).to_have_count(0)  # its own name is no mistake
    page.keyboard.press("Escape")
    d.press(page, "Rename")
    d.fill(page, "New name", HOSTILE)
    d.press(page, "Rename it")
    expect(page.locator(".ec-info")).to_have_text(f"'s' is now '{HOSTILE}'.")
    page.keyboard.press("Escape")
    with page.expect_download() as started:
        page.get_by_test_id("stDownloadButton").get_by_role("button", name="Archive").click()
    started.value.save_as(tmp_path / "s.zip")
    d.press(page, "Delete")
    d.press(page, "Delete it")
    assert studies.names(workspace) == []
    page.get_by_text("Import an archive", exact=True).click()
    page.locator("input[type=file]").set_input_files(tmp_path / "s.zip")
    d.settle(page)
    d.press(page, "Import it")
    expect(page.locator(".ec-info")).to_contain_text("Imported")
    assert evalcore.scores(HOSTILE).equals(scores)

    d.go(page, "Launch")
    d.press(page, "Full form")
    d.press(page, "A Ray cluster")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        field = page.get_by_role("textbox", name="Ray address")
        field.fill(f"127.0.0.1:{unused.getsockname()[1]}")
        field.press("Enter")
        expect(page.locator(".ec-error")).to_contain_text("Cannot reach the Ray cluster")


def test_a_download_link_needs_the_password_too(browser, workspace, tmp_path, monkeypatch):
    imported(tmp_path, rows=40)
    monkeypatch.setenv("EVALCORE_PASSWORD", "a long password")
    with d.server() as (url, _):
        page = d.open_page(browser, f"{url}/workspace?token=a long password")
        link = d.downloaded(page, "Archive").url
        assert page.request.get(link).body().startswith(b"PK")
        stranger = browser.new_context().request
        assert [stranger.get(own).status for own in (link, link.replace("/media/", "/%6Dedia/"))] == [403, 403]
