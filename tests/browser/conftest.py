import pytest
from filelock import FileLock

from evalcore.system.processes import child_environment, module_command
from evalcore.ui.server import app_file
from tests.browser.driver import chromium, server


@pytest.fixture(scope="module")
def shared_browser():
    """One for each file. Playwright keeps an event loop running, which would break other tests that need their own."""
    with chromium() as started:
        yield started


@pytest.fixture
def browser(shared_browser):
    yield shared_browser
    for context in shared_browser.contexts:
        context.close()


@pytest.fixture
def held(workspace):
    """Runs stay queued, because the scheduler's place is taken."""
    with FileLock(workspace.scheduler_lock) as lock:
        yield lock


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    """Its address, and the link that it takes as its workspace. The dashboard follows the link at each view."""
    folder = tmp_path_factory.mktemp("server")
    link = folder / "workspace"
    link.symlink_to(folder)
    # `evalcore ui` would follow the link once and for all.
    command = module_command(
        "streamlit", "run", str(app_file()), "--server.address=127.0.0.1", "--server.headless=true"
    )
    variables = child_environment() | {"EVALCORE_WORKSPACE": str(link)}
    with server([*command, "--browser.gatherUsageStats=false", "--server.port"], env=variables) as (address, _):
        yield address, link


@pytest.fixture
def url(workspace, shared_server):
    """The shared server, showing this test's workspace. A test that sets variables for a server starts its own."""
    address, link = shared_server
    # The link changes in one step. If it were missing for a moment, the server could make a folder in its place.
    new_link = link.with_name("next")
    new_link.symlink_to(workspace.root)
    new_link.replace(link)
    yield address
    # A server restarts the scheduler of every workspace that it has shown, for as long as the folder exists.
    workspace.root.rename(workspace.root.with_name("finished"))
