"""What the check needs besides torch, carried as wheels. This imports the standard library alone.

python -m benchmarks.gpu_check.wheels [--python-version 3.12] [PACKAGE ...]
"""

import argparse
import importlib.metadata
import importlib.util
import re
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).resolve().parents[2] / ".wheels"
NEEDED = {
    "accelerate": "accelerate",
    "cachetools": "cachetools",
    "chardet": "chardet",
    "cloudpickle": "cloudpickle",
    "ftfy": "ftfy",
    "nvidia-ml-py": "pynvml",
    "openpyxl": "openpyxl",
    "pandas": "pandas",
    "peft": "peft",
    "plotly": "plotly",
    "psutil": "psutil",
    "pyarrow": "pyarrow",
    "pydantic": "pydantic",
    "pylatexenc": "pylatexenc",
    "pytest": "pytest",
    "pytest-randomly": "pytest_randomly",
    "pytest-xdist": "xdist",
    "scikit-learn": "sklearn",
    "scipy": "scipy",
    "tenacity": "tenacity",
    "transformers": "transformers",
}
"""Each package, and what it is imported as."""
_NEED_TORCH = ("accelerate", "peft")
_PLATFORMS = ("manylinux_2_28", "manylinux_2_27", "manylinux_2_17", "manylinux2014")
_PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]


def download(packages: list[str], python_version: str, machine: str) -> None:
    options = ["--dest", str(FOLDER), "--only-binary=:all:", "--python-version", python_version]
    options += [f"--platform={platform}_{machine}" for platform in _PLATFORMS]
    alone = [package for package in packages if package.startswith(_NEED_TORCH)]
    others = [package for package in packages if package not in alone]
    if others:
        subprocess.run([*_PIP, "download", *options, *others], check=True)
    if alone:  # or they would bring one of their own
        subprocess.run([*_PIP, "download", *options, "--no-deps", *alone], check=True)
    print(f"{FOLDER} holds {sum(path.stat().st_size for path in FOLDER.glob('*.whl')) / 1e6:.0f} MB.")


def install_missing(target: Path, seconds: float) -> str:
    """Unpacks into `target` the wheels that this Python lacks or has older, and leaves that Python as it is."""
    wheels = {_name(path.name.split("-")[0]): path for path in sorted(FOLDER.glob("*.whl"))}
    missing = [package for package, module in NEEDED.items() if importlib.util.find_spec(module) is None]
    absent = [package for package in missing if _name(package) not in wheels]
    if absent:
        sys.exit(f"{', '.join(absent)} must be carried here. Where there is a network, run: make gpu-wheels")
    installed = {_name(package.name): _release(package.version) for package in importlib.metadata.distributions()}
    newer = {name: path for name, path in wheels.items() if _release(path.name.split("-")[1]) > installed.get(name, ())}
    if not newer:
        return "Nothing was missing."
    chosen = map(str, newer.values())
    options = ["--no-index", "--no-deps", "--no-compile", "--no-warn-conflicts", "--root-user-action=ignore"]
    try:
        subprocess.run([*_PIP, "install", *options, "--target", str(target), *chosen], check=True, timeout=seconds)
    except subprocess.TimeoutExpired:
        sys.exit(f"The wheels were not unpacked within {seconds:.0f} s. Raise --patience.")
    return f"Unpacked {', '.join(newer)}."


def _release(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:3]))


def _name(package: str) -> str:
    return package.lower().replace("-", "_")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Download the wheels that `make gpu-check` needs on a bare machine.")
    parser.add_argument("packages", nargs="*", default=list(NEEDED), help="default: all")
    parser.add_argument("--python-version", default="3.12")
    parser.add_argument("--machine", default="x86_64")
    options = parser.parse_args()
    download(options.packages, options.python_version, options.machine)
