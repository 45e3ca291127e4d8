import pytest

from tests.browser.driver import chromium, server


@pytest.fixture
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def url(workspace):
    with server() as (address, _):
        yield address
