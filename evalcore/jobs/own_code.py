"""Checking a study's own methods and metrics before anything is queued. Their code runs in another process."""

from collections.abc import Iterable, Mapping
from typing import Any

from evalcore.errors import EvalcoreError
from evalcore.jobs.code_files import freeze_code
from evalcore.jobs.probing import ask_once
from evalcore.spec.code import Code, MethodCode
from evalcore.spec.method_info import built_in_method
from evalcore.spec.references import Definition
from evalcore.spec.run import RunSpec
from evalcore.spec.study import Study
from evalcore.store.pins import PLANNER_VERSION, Pins
from evalcore.store.workspace import Workspace
from evalcore.tasks.kind import kind_of

_TRIAL = "evalcore.training.trial"


def _frozen(workspace: Workspace, place: str, reference: str | Definition, known: Code | None) -> Code:
    try:
        code = known or freeze_code(reference, workspace.data)
        code.require_trust(workspace.data)
    except (EvalcoreError, OSError) as error:
        raise EvalcoreError(f"Cannot use {place}: {error}") from error
    # An upload is a visitor's file, also where the workspace lies in a folder that is allowed.
    if not known and code.file.startswith(str(workspace.uploads)):
        raise EvalcoreError(f"Cannot use {place}: code is not taken from uploads.")
    return code


def pin_methods(
    workspace: Workspace, references: Mapping[str, str | Definition], known: Mapping[str, MethodCode]
) -> dict[str, MethodCode]:
    """Those that are `known` are used as they are."""
    codes = {
        name: _frozen(workspace, f"the method '{name}'", reference, known.get(name))
        for name, reference in references.items()
    }
    questions = {
        code.identity: (
            f"Cannot use the method '{name}'",
            {"describe": code.model_dump(include=set(Code.model_fields))},
        )
        for name, code in codes.items()
    }
    infos = _ask(workspace, questions)
    return {name: MethodCode(**code.model_dump() | {"info": infos[code.identity]}) for name, code in codes.items()}


def pin_metrics(workspace: Workspace, study: Study, known: Mapping[str, Code]) -> dict[str, Code]:
    return {
        name: _frozen(workspace, f"the metric '{name}'", metric.function, known.get(name))
        for name, metric in study.metrics.items()
    }


def try_code(workspace: Workspace, study: Study, pins: Pins, specs: Iterable[tuple[str, RunSpec]]) -> None:
    """Takes each metric of made-up predictions, and trial steps of the recipes whose methods could fail.

    Each model, task and point of a sweep is in some trial, but not each of their combinations.
    """
    questions: dict[str, tuple[str, Any]] = {}
    for task, data in pins.data.items():
        for name in study.metrics_of(task) if data.rows else ():
            if name in kind_of(data.task).metrics:
                raise EvalcoreError(
                    f"metrics: {data.task.title} has a metric '{name}' already. Give yours another name."
                )
            code, failure = pins.metrics[name], f"The metric '{name}' failed on a trial with {data.task.title}"
            question = {"metric": code.model_dump(), "data": data.model_dump(mode="json")}
            questions[f"{code.identity} {data.fingerprint} {data.task.kind}"] = (failure, question)
    covered: set[tuple[Any, ...]] = set()
    for recipe, spec in specs:
        settings = spec.training
        if any(name in spec.methods or built_in_method(name).has("edit") for name in settings.methods):
            model, rows = spec.model.identity, spec.data.fingerprint
            decisive = settings.model_dump_json(exclude={"learning_rate", "epochs", "warmup", "max_length"})
            aspects = {(*settings.methods, part) for part in (model, rows, decisive)}
            if not aspects <= covered:
                covered |= aspects
                code_and_files = [code.identity for code in spec.methods.values()], list(spec.files.values())
                key = str([model, rows, spec.data.task.kind, decisive, code_and_files, PLANNER_VERSION])
                failure = f"'{recipe}' failed on a trial step with {spec.data.task.title}"
                questions[key] = (failure, {"run": spec.model_dump(mode="json")})
    _ask(workspace, questions)


def _ask(workspace: Workspace, questions: dict[str, tuple[str, Any]]) -> dict[str, Any]:
    """By key, each with how the message of its failure starts."""
    root = {"root": str(workspace.data)}
    return ask_once(
        workspace,
        _TRIAL,
        {key: question | root | {"failure": failure} for key, (failure, question) in questions.items()},
    )
