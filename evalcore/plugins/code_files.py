"""Copy a user's code into the workspace, with the local modules that it imports."""

import ast
import codecs
import importlib.util
import os
import sys
from collections.abc import Iterator
from importlib.metadata import packages_distributions, version
from pathlib import Path

import evalcore
from evalcore.config.references import ExtractedSource, installed_methods, module_in
from evalcore.errors import EvalcoreError
from evalcore.plugins.loading import files_fingerprint
from evalcore.runs.code import MAIN_MODULE, CopiedCode
from evalcore.system.disk import atomic_folder
from evalcore.system.paths import expand_home, is_restricted, require_allowed_code

_MAX_PLUGIN_FILES = 100


def copy_code(reference: str | ExtractedSource, root: Path) -> CopiedCode:
    if isinstance(reference, ExtractedSource):
        if is_restricted():
            raise EvalcoreError("this server takes code only from files, in a folder that was given with --allow.")
        name = reference.name
        folder = Path(reference.folder)
        lines = reference.lines
        file = lines[-1][1] if lines else "the study file"
        lines = lines or ((1, file, 1),)
        files = _with_imports(reference.source.encode(), folder, is_plugin=False)
    else:
        target, _, name = reference.rpartition(":")
        is_plugin = is_restricted() and reference in installed_methods().values()
        path = expand_home(target).absolute() if target.endswith(".py") else _module_file(target)
        if not (path if is_plugin else require_allowed_code(path)).is_file():
            raise EvalcoreError(f"there is no file {path}.")
        file = str(path)
        lines = ()
        folder = path.parent
        while (folder / "__init__.py").is_file() and folder != folder.parent:
            folder = folder.parent
        files = _files_of(path, name, folder, is_plugin)
    fingerprint = files_fingerprint(files)
    _store(files, root / fingerprint)
    return CopiedCode(name=name, fingerprint=fingerprint, file=file, folder=str(folder), lines=lines, trusted=True)


def _module_file(module: str) -> Path:
    """Find a module's file without importing anything."""
    top, *rest = module.split(".")
    found = importlib.util.find_spec(top)
    if found and found.origin and not rest:
        return Path(found.origin)
    for folder in (found and found.submodule_search_locations) or ():
        file = module_in(Path(folder), rest)
        if file:
            return file
    raise EvalcoreError(f"there is no module '{module}', installed or beside the study file.")


def _files_of(path: Path, name: str, folder: Path, is_plugin: bool) -> dict[str, bytes]:
    if path.parent == folder:
        return _with_imports(_read(path), folder, is_plugin)
    parts = [part for part in path.relative_to(folder).with_suffix("").parts if part != "__init__"]
    main = f"from {'.'.join(parts)} import {name}\n"
    if parts[0] == "evalcore":
        return {f"{MAIN_MODULE}.py": f"# evalcore {evalcore.__version__}\n{main}".encode()}
    if _is_installed(folder) and _is_library(folder / parts[0]):
        versions = sorted(f"{package} {version(package)}" for package in packages_distributions().get(parts[0], ()))
        return {f"{MAIN_MODULE}.py": f"# {', '.join(versions)}\n{main}".encode()}
    return _with_imports(main.encode(), folder, is_plugin, parts[0])


def _is_installed(folder: Path) -> bool:
    return folder.name in ("site-packages", "dist-packages")


def _is_library(package: Path) -> bool:
    """Return whether a package is large or compiled. It is then used as installed, and identified by its version."""
    suffixes = [file.suffix for file in package.rglob("*")]
    return suffixes.count(".py") > _MAX_PLUGIN_FILES or ".so" in suffixes or ".pyd" in suffixes


def _read(path: Path) -> bytes:
    """Read a file with normalised line endings, so that an editor's choice does not change a run's id."""
    return path.read_bytes().removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")


def _with_imports(main: bytes, folder: Path, is_plugin: bool, package: str = "") -> dict[str, bytes]:
    files = {f"{MAIN_MODULE}.py": main}
    waiting = [f"{MAIN_MODULE}.py"]
    while waiting:
        importer = waiting.pop()
        for parts in _imports(files[importer], importer.split("/")[:-1]):
            is_other_package = _is_installed(folder) and parts[0] != package
            if is_other_package or parts[0] == "evalcore" or parts[0] in sys.stdlib_module_names:
                continue
            for file in filter(None, (module_in(folder, parts[:depth]) for depth in range(1, len(parts) + 1))):
                name = file.relative_to(folder).as_posix()
                if name not in files:
                    files[name] = _read(file if is_plugin else require_allowed_code(file))
                    waiting.append(name)
    return files


def _imports(source: bytes, package: list[str]) -> Iterator[list[str]]:
    """Yield each dotted name that a file imports, anywhere in it."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # Importing it will report the error with its line.
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = package[: len(package) - node.level + 1] if node.level else []
            yield from ([*above, *filter(None, (node.module or "").split(".")), alias.name] for alias in node.names)


def _store(files: dict[str, bytes], folder: Path) -> None:
    if folder.exists():
        os.utime(folder)  # Otherwise a clean-up could remove it before the study is stored.
        return
    with atomic_folder(folder) as scratch:
        for name, content in files.items():
            (scratch / name).parent.mkdir(parents=True, exist_ok=True)
            (scratch / name).write_bytes(content)
