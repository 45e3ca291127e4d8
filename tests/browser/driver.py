"""A real server and a real Chromium."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

from playwright.sync_api import expect, sync_playwright

from tests.support import TINY, free_port, until

expect.set_options(timeout=120_000)
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
TOKENS = {}
"""By port: the token that each server has printed."""


@contextmanager
def chromium():
    """The machine's own, else the one that `playwright install chromium` fetched."""
    path = os.environ.get("EVALCORE_CHROMIUM") or shutil.which("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=QUIET)
        yield browser
        browser.close()


@contextmanager
def server(command=(sys.executable, "-m", "evalcore", "ui", "--no-browser", "--port"), port=None, **options):
    """Yields the address and the process. The port is added to the command."""
    port = port or free_port()
    process = subprocess.Popen([*command, str(port)], stdout=subprocess.PIPE, text=True, **options)
    try:
        link = next((line.split()[-1] for line in process.stdout if "Open the dashboard" in line), None)
        assert link, "The server stopped."
        TOKENS[port] = link.partition("?token=")[2]
        yield f"http://127.0.0.1:{port}", process
    finally:
        process.kill()
        process.wait()


def with_token(url):
    token = TOKENS[urlsplit(url).port]
    return f"{url}{'&' if '?' in url else '?'}token={token}" if token else url


def open_page(browser, url, scheme="light", height=1400):
    page = browser.new_page(viewport={"width": 1400, "height": height}, color_scheme=scheme, reduced_motion="reduce")
    page.set_default_timeout(60_000)
    page.goto(with_token(url))
    expect(page.locator("h1")).to_be_visible()
    settle(page)
    return page


def open_form(browser, url, **options):
    """Opens the Launch page's full form, which starts as the Quick start."""
    return open_page(browser, f"{url}/?ask=form", **options)


def open_empty_form(browser, url, **options):
    page = open_form(browser, url, **options)
    pick(page, "Start from", "An empty study")
    return page


def settle(page):
    """Waits until the page's script has run and stays at rest, and checks that it raised nothing.

    It does not wait for work in the background.
    """
    for _ in range(2):
        page.wait_for_timeout(350)
        expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")
    assert page.get_by_test_id("stException").all_inner_texts() == []


def go(page, title):
    page.get_by_test_id("stSidebarNav").get_by_role("link", name=title).click()
    expect(page.locator("h1")).to_have_text(title)
    settle(page)


def press(page, name):
    page.get_by_role("button", name=name).or_(page.get_by_role("radio", name=name)).first.click()
    settle(page)


def widget(scope, label, index=0):
    page = getattr(scope, "page", scope)
    labelled = page.get_by_test_id("stWidgetLabel").get_by_text(label, exact=True)
    kinds = '[data-testid="stSelectbox"], [data-testid="stMultiSelect"], [data-testid="stTextInput"]'
    return scope.locator(kinds).filter(has=labelled).nth(index).locator("input").first


def fill(page, label, text, index=0):
    field = widget(page, label, index)
    field.fill(text)
    field.press("Enter")
    settle(page)


def pick(page, label, option, index=0):
    field = widget(page, label, index)
    page.mouse.move(0, 0)  # A tooltip under the pointer could cover the field.
    field.click()
    field.fill(option)
    takes_several = field.evaluate("input => !!input.closest('[data-testid=stMultiSelect]')")
    page.get_by_role("option", name=option).first.click()
    # The list of a single choice closes by itself. Escape in that moment would take the choice back.
    if takes_several and page.get_by_role("listbox").count():
        page.keyboard.press("Escape")
    settle(page)


def lead(page):
    return page.locator(".ec-lead").last


def start_with_own_data(page, train, validation, rate):
    """In an empty form, begins a study of two seeds of a tiny model and uploads the files. Gives the open dialog."""
    fill(page, "Seeds", "1, 2")
    fill(page, "Learning rate", rate)
    pick(page, "Model", TINY)
    press(page, "Add your own data")
    dialog = page.get_by_role("dialog")
    for index, file in enumerate((train, validation)):
        dialog.locator("input[type=file]").nth(index).set_input_files(file)
        settle(page)
    return dialog


def traces(page, key, drawn=".trace"):
    """What a chart draws, as Plotly holds it in the browser."""
    chart = page.locator(f".st-key-{key} .js-plotly-plot").first  # While a page is redrawn, the old chart may follow.
    expect(chart.locator(drawn).first).to_be_attached()
    return until(lambda: chart.evaluate("plot => plot.data"))  # a live chart has none while it is redrawn


def table(page, name="results"):
    expect(page.locator(".ec-lead, .ec-alert, body > p").first).to_be_visible()  # what draws them is loaded late
    rows = page.locator(f".ec-{name} tbody tr").all()
    return {row.locator("th").text_content(): row.locator("td").all_text_contents() for row in rows}


def verdicts(page):
    """The word under each cell of the Compare page's table."""
    return _cells(page, "data-word")


def hovers(page):
    return _cells(page, "title")


def _cells(page, attribute):
    expect(page.locator(".ec-results tbody tr").first).to_be_visible()
    return {
        row.locator("th").text_content(): [cell.get_attribute(attribute) or "" for cell in row.locator("td").all()]
        for row in page.locator(".ec-results tbody tr").all()
    }


def footnotes(page):
    return page.locator(".ec-footnotes").first


def exported(page, title):
    """Picks a format on the Export page, and downloads it."""
    pick(page, "Format", title)
    return downloaded(page, "Download")


def export(page, title):
    return exported(page, title).path().read_text(encoding="utf-8-sig")


def open_options(page):
    page.get_by_text("Baseline, decimals, rows and names").click()
    settle(page)


def download(page, label):
    return downloaded(page, label).path().read_text(encoding="utf-8-sig")


def downloaded(page, label):
    with page.expect_download() as started:
        page.get_by_test_id("stDownloadButton").get_by_role("button", name=label).first.click()
    return started.value


def double_click(page, name, pause=120):
    """As a hand does it: twice on one spot, whatever is there by the second time."""
    button = page.get_by_role("button", name=name).first
    button.hover()  # This scrolls it out from under the bar at the bottom.
    box = button.bounding_box()
    for _ in range(2):
        page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        page.wait_for_timeout(pause)
    settle(page)


def reload(page):
    page.reload()
    expect(page.locator("h1")).to_be_visible()
    settle(page)


def alerts(page):
    return "\n".join(page.locator(".ec-alert").all_text_contents())


def _show_more(page, label, owner):
    """Shows one of the further settings. Owner 0 is the study, and the recipes follow."""
    page.get_by_role("button", name="More settings").nth(owner).click()
    pick(page, "Settings to show", label, -1)
    page.get_by_role("button", name="More settings").nth(owner).click()


def set_more(page, label, text, owner=0, index=0):
    _show_more(page, label, owner)
    fill(page, label, text, index)


def choose_more(page, label, option, owner=0):
    _show_more(page, label, owner)
    pick(page, label, option)


def launch(page, runs):
    expect(lead(page)).to_contain_text(f"{runs} run")
    press(page, "Launch")
    expect(page.locator("h1")).to_have_text("Runs")


def main(page):
    return page.get_by_test_id("stMain")


def upload(scope, file, index=0):
    scope.locator("input[type=file]").nth(index).set_input_files(file)
    settle(getattr(scope, "page", scope))


def remove(page, what, index=-1):
    """Presses a cross, which is known by its tooltip."""
    expect(page.locator(".ec-working")).to_have_count(0)  # What the check finds can move the form.
    cross = page.get_by_role("button", name="close").locator("visible=true").nth(index)
    page.mouse.move(0, 0)
    cross.hover()
    expect(page.get_by_test_id("stTooltipContent")).to_contain_text(what)
    cross.click()
    settle(page)
