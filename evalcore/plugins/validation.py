"""Catch mistakes in a user's method that would otherwise silently do nothing."""

import inspect
import re
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from evalcore.config.base import explain_validation_error
from evalcore.config.method import HOOKS, Method
from evalcore.config.method_info import MethodInfo, describe_method
from evalcore.errors import EvalcoreError, Message, suggest_name
from evalcore.plugins.loading import source_files
from evalcore.runs.code import CopiedCode


def check_method(method: Any, code: CopiedCode, root: Path) -> MethodInfo:
    if not (inspect.isclass(method) and issubclass(method, Method)):
        raise EvalcoreError(f"{code.name} in {code.file} is not a subclass of evalcore.Method.")
    folder = root / code.fingerprint
    source = b"\n".join(source_files(folder).values()).decode(errors="replace")

    def place(function: Any) -> str:
        body = inspect.unwrap(function).__code__
        is_copy = Path(body.co_filename).is_relative_to(folder)
        return code.place(Path(body.co_filename).relative_to(folder), body.co_firstlineno) if is_copy else code.file

    for name, function in inspect.getmembers(method, inspect.isfunction):
        if name in HOOKS:
            _check_arguments(name, function, place(function))
        elif not name.startswith("_") and place(function) != code.file and not re.search(rf"\.{name}\b", source):
            raise EvalcoreError(
                f"{place(function)}: {name} is not a hook, and nothing calls it. {suggest_name(name, HOOKS)}"
            )
    if not any(map(method.has, HOOKS)):
        raise EvalcoreError(
            f"{code.name} in {code.file} has no hook, so it would change nothing. {suggest_name('', HOOKS)}"
        )
    try:
        info = describe_method(method)
        info.checked(code.name, {name: item.default for name, item in info.settings.items() if not item.is_required})
    except (ValidationError, EvalcoreError) as error:
        cause = explain_validation_error(error) if isinstance(error, ValidationError) else error
        raise EvalcoreError(Message("{}: {}", code.file, cause)) from error
    return info


def _check_arguments(hook: str, function: Any, place: str) -> None:
    wanted = list(inspect.signature(getattr(Method, hook)).parameters)
    try:
        inspect.signature(function).bind(*wanted)
    except TypeError:
        raise EvalcoreError(f"{place}: the hook is called as {hook}({', '.join(wanted)}).") from None
