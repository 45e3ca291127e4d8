"""Start Streamlit on the dashboard, from a checkout or from an installed package."""

import ipaddress
import os
import subprocess
import sys
from pathlib import Path

from evalcore.store.workspace import Workspace
from evalcore.system.paths import expand_home
from evalcore.system.processes import child_environment, module_command

PASSWORD_VARIABLE = "EVALCORE_PASSWORD"
ALLOWED_VARIABLE = "EVALCORE_ALLOW"
RAY_VARIABLE = "EVALCORE_RAY"


def app_file() -> Path:
    package = Path(__file__).resolve().parents[2]
    installed = package / "_dashboard" / "app.py"
    return installed if installed.exists() else package.parent / "app.py"


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def serve(
    workspace: Workspace, data_dir: Path | None, host: str, port: int | None, browser: bool, more: dict[str, str]
) -> None:
    """Replace this process by Streamlit. It finds the theme in the `.streamlit` folder beside the app."""
    environment = child_environment() | {"EVALCORE_WORKSPACE": str(workspace.root)} | more
    if data_dir:
        environment["EVALCORE_DATA_DIR"] = str(expand_home(data_dir).absolute())
    options = [f"--server.address={host}", "--browser.gatherUsageStats=false"]
    options += ([f"--server.port={port}"] if port else []) + (["--server.headless=true"] if not browser else [])
    command = module_command("streamlit", "run", str(app_file()), *options)
    if sys.platform == "win32":
        sys.exit(subprocess.call(command, env=environment))
    os.execve(command[0], command, environment)
