"""How a study refers to a user's code. Nothing here runs that code."""

import ast
import contextlib
import dis
import inspect
import linecache
import os
import re
import sys
import textwrap
from collections.abc import Iterator
from importlib.metadata import entry_points
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator

from evalcore.config.base import Spec

ENTRY_POINTS = "evalcore.methods"


class ExtractedSource(Spec):
    """The source of a class or function from a script or notebook, with the names that it uses.

    A worker imports this source, so the rest of the script does not run again.
    """

    name: str
    source: str
    folder: str = ""
    """The folder in which to look for the modules that it imports."""
    lines: tuple[tuple[int, str, int], ...] = ()
    """See `CopiedCode.lines`."""


def installed_methods() -> dict[str, str]:
    return {point.name: f"{point.module}:{point.attr}" for point in entry_points(group=ENTRY_POINTS)}


def module_in(folder: Path, parts: list[str]) -> Path | None:
    place = folder.joinpath(*parts)
    return next((file for file in (place / "__init__.py", place.with_name(f"{place.name}.py")) if file.is_file()), None)


def _reference(value: Any) -> str | ExtractedSource:
    if isinstance(value, dict | ExtractedSource):
        return ExtractedSource.model_validate(value)
    if inspect.isclass(value) or inspect.isfunction(value):
        if value.__name__ == "<lambda>":
            raise ValueError("is a lambda. Define it with def.")
        return _importable_as(value) or _SourceCollector().definition(value)
    if not isinstance(value, str) or not re.fullmatch(r"(.+\.py|\w+(\.\w+)*):\w+", value.strip()):
        raise ValueError(f"should be written as mine.py:Name or package.module:Name, not {str(value)[:60]!r}.")
    return value.strip()


CodeReference = Annotated[
    str | ExtractedSource,
    PlainValidator(_reference),
    PlainSerializer(lambda value: value if isinstance(value, str) else value.model_dump(mode="json")),
]


def _importable_as(value: Any) -> str | None:
    home = getattr(value, "__module__", None)
    name = getattr(value, "__name__", None)
    module = sys.modules.get(home) if isinstance(home, str) and home != "__main__" else None
    if isinstance(name, str) and getattr(module, "__file__", None) and getattr(module, name, None) is value:
        return f"{module.__file__}:{name}"  # type: ignore[union-attr]
    return None


class _SourceCollector:
    """Collects the source of a definition, preceded by the source of each name that it uses."""

    def __init__(self) -> None:
        self._pieces: list[tuple[str, str, int]] = [("from __future__ import annotations", "its imports", 1)]
        self._seen: set[str] = set()

    def definition(self, value: Any) -> ExtractedSource:
        self._add(value.__name__, value)
        lines = []
        start = 1
        for text, file, line in self._pieces:
            lines.append((start, file, line))
            start += text.count("\n") + 1
        script = Path(self._pieces[-1][1])
        folder = script.parent if script.is_file() else Path()
        source = "\n".join(text for text, *_ in self._pieces)
        return ExtractedSource(name=value.__name__, source=source, folder=os.fspath(folder.absolute()), lines=lines)

    def _add(self, name: str, value: Any) -> None:
        if name in self._seen:
            return
        self._seen.add(name)
        if isinstance(value, ModuleType):
            self._pieces.append((f"import {value.__name__} as {name}", "its imports", 1))
        elif _importable_as(value) or (inspect.isbuiltin(value) and value.__module__):
            self._pieces.append((f"from {value.__module__} import {value.__name__} as {name}", "its imports", 1))
        elif inspect.isclass(value) or inspect.isfunction(value):
            self._add_source(name, value)
        else:
            self._pieces.append((f"{name} = {_literal(name, value)}", "its constants", 1))

    def _add_source(self, name: str, value: Any) -> None:
        members = vars(value).values() if inspect.isclass(value) else [value]
        unwrapped = (inspect.unwrap(getattr(member, "fget", member)) for member in members)
        functions = [item for item in unwrapped if isinstance(item, FunctionType)]
        starts = [(function.__code__.co_filename, function.__code__.co_firstlineno) for function in functions]
        with contextlib.suppress(OSError, TypeError):  # for a class that has no function
            starts.append((inspect.getfile(value), inspect.getsourcelines(value)[1]))
        found = next(filter(None, (_source(value.__name__, *start) for start in starts)), None)
        if found is None:
            raise ValueError(f"the source of {value.__name__} cannot be found. Put it in a .py file, and name that.")
        text, file, line = found
        known = dict(functions[0].__globals__ if functions else vars(sys.modules[value.__module__]))
        known |= {base.__name__: base for base in getattr(value, "__bases__", ())}
        for function in functions:
            known |= inspect.getclosurevars(function).nonlocals
        for used in _global_names(compile(text, file, "exec", dont_inherit=True)):
            if used in known and not used.startswith("__"):
                self._add(used, known[used])
        alias = "" if name == value.__name__ else f"\n{name} = {value.__name__}"
        self._pieces.append((text + alias, file, line))


def _source(name: str, file: str, line: int) -> tuple[str, str, int] | None:
    """Find the definition of `name` around a line of a file or notebook cell. Return its text, file and first line."""
    lines = linecache.getlines(file)
    for node in ast.walk(ast.parse("".join(lines))):
        if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == name:
            first = min(part.lineno for part in (node, *node.decorator_list))
            if first <= line <= (node.end_lineno or first):
                return textwrap.dedent("".join(lines[first - 1 : node.end_lineno])).rstrip(), file, first
    return None


def _global_names(code: CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)


def _literal(name: str, value: Any) -> str:
    try:
        if ast.literal_eval(repr(value)) == value:
            return repr(value)
    except (ValueError, SyntaxError):
        pass
    raise ValueError(
        f"it uses the variable '{name}', a {type(value).__name__}, which a worker does not have. "
        "Make that inside the code, or pass what it is made from as a setting."
    )
