"""Check a study's user methods and metrics before anything is queued. Their code runs in a subprocess."""

import contextlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

from evalcore.config.method_info import MethodInfo, built_in_method
from evalcore.config.references import ExtractedSource
from evalcore.config.study import Study
from evalcore.data.dataset import RESULTS_VERSION, Dataset
from evalcore.data.kind_scorer import scorer_of
from evalcore.errors import EvalcoreError, Message
from evalcore.plugins.code_files import copy_code
from evalcore.plugins.loading import describe_with_location, load_user_code
from evalcore.plugins.metrics import is_computed_for, store_metrics, table_name, try_measure, try_metric
from evalcore.plugins.validation import check_method
from evalcore.runs.code import CopiedCode, MethodCode
from evalcore.runs.result import RunResult
from evalcore.runs.spec import RunSpec
from evalcore.store import files, studies
from evalcore.store.cache import CacheEntry
from evalcore.store.resolved_inputs import ResolvedInputs, parse_record
from evalcore.store.workspace import Workspace
from evalcore.system.paths import is_restricted
from evalcore.system.processes import NamedFunction, in_subprocess

_try_run = NamedFunction("evalcore.training.checks.user_code:try_in_an_empty_folder")
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class _Trial(Generic[_Result]):
    """A call that runs a user's code."""

    error_prefix: str
    call: Callable[[], _Result]


def copied_code(
    workspace: Workspace, place: str, reference: str | ExtractedSource, known: CopiedCode | None
) -> CopiedCode:
    try:
        code = known or copy_code(reference, workspace.data)
        code.require_trust()
    except (EvalcoreError, OSError) as error:
        raise EvalcoreError(Message("Cannot use {}: {}", place, error)) from error
    # On a shared server, an upload is a visitor's file, even if the workspace is inside an allowed folder.
    if not known and is_restricted() and code.file.startswith(str(workspace.uploads)):
        raise EvalcoreError(f"Cannot use {place}: code is not taken from uploads.")
    return code


def resolve_methods(
    workspace: Workspace, references: Mapping[str, str | ExtractedSource], known: Mapping[str, MethodCode]
) -> dict[str, MethodCode]:
    """Copy and describe a study's methods. Those in `known` are reused."""
    codes = {
        name: copied_code(workspace, f"the method '{name}'", reference, known.get(name))
        for name, reference in references.items()
    }
    trials = {
        code.identity: _Trial(f"Cannot use the method '{name}'", partial(_describe_method, code, workspace.data))
        for name, code in codes.items()
    }
    infos = _run_once(workspace, MethodInfo, trials)
    return {name: MethodCode(**code.model_dump() | {"info": infos[code.identity]}) for name, code in codes.items()}


def resolve_metrics(workspace: Workspace, study: Study, known: Mapping[str, CopiedCode]) -> dict[str, CopiedCode]:
    codes = {}
    for name, metric in study.metrics.items():
        code = copied_code(workspace, f"the metric '{name}'", metric.function, known.get(name))
        codes[name] = code.model_copy(
            update={"takes_probabilities": metric.probabilities, "takes_states": metric.states}
        )
    return codes


def try_code(
    workspace: Workspace, study: Study, resolved: ResolvedInputs, specs: Iterable[tuple[str, RunSpec, RunSpec | None]]
) -> None:
    """Try each metric on made-up predictions, and train trial steps of the recipes whose methods could fail.

    Every model, task and sweep point is in some trial, but not every combination of them.
    """
    trials: dict[str, _Trial[bool]] = {}
    for task, data in resolved.data.items():
        for name in study.metrics_of(task) if data.rows else ():
            if name in scorer_of(data.task).metrics:
                raise EvalcoreError(
                    Message("{metrics}: {} has a metric '{}' already. Give yours another name.", data.task.title, name)
                )
            code = resolved.metrics[name]
            failure = f"The metric '{name}' failed on a trial with {data.task.title}"
            key = f"{code.identity} {data.fingerprint} {data.task.kind}"
            trials[key] = _Trial(failure, partial(_try_metric, code, data))
    covered: set[tuple[Any, ...]] = set()
    for recipe, spec, source in specs:
        settings = spec.training
        if any(name in spec.methods or built_in_method(name).has("edit") for name in settings.methods):
            model = spec.model.identity
            rows = spec.data.fingerprint
            decisive = settings.model_dump_json(exclude={"learning_rate", "epochs", "warmup", "max_length"})
            aspects = {(*settings.methods, part) for part in (model, rows, decisive)}
            if not aspects <= covered:
                covered |= aspects
                code_and_files = [code.identity for code in spec.methods.values()], list(spec.files.values())
                named = source and source.model.identity
                key = str([model, rows, spec.data.task.kind, decisive, code_and_files, named, RESULTS_VERSION])
                failure = f"'{recipe}' failed on a trial step with {spec.data.task.title}"
                trials[key] = _Trial(failure, partial(_try_run, spec, source))
    _run_once(workspace, bool, trials)


def _run_once(
    workspace: Workspace, result_type: type[_Result], trials: dict[str, _Trial[_Result]]
) -> dict[str, _Result]:
    """Return each trial's result by its key. Those that are not cached run together in one subprocess."""
    entries = {key: CacheEntry(workspace, result_type, "trial", key) for key in trials}
    results = {key: known for key, entry in entries.items() if (known := entry.read())}
    missing = [key for key in trials if key not in results]
    if missing:
        for key, result in zip(missing, in_subprocess(_run_trials)([trials[key] for key in missing]), strict=True):
            entries[key].write(result)
            results[key] = result
    return results


def _run_trials(trials: list[_Trial[Any]]) -> list[Any]:
    results = []
    for trial in trials:
        try:
            results.append(trial.call())
        except (Exception, SystemExit) as error:
            cause = error.message if isinstance(error, EvalcoreError) else describe_with_location(error)
            raise EvalcoreError(Message("{}: {}", trial.error_prefix, cause)) from error
    return results


def _describe_method(code: CopiedCode, root: Path) -> MethodInfo:
    return check_method(load_user_code(code, root), code, root)


def _try_metric(code: CopiedCode, data: Dataset) -> bool:
    function = load_user_code(code, data.root)
    if code.takes_states:
        try_measure(function)
    else:
        try_metric(function, data, code.takes_probabilities)
    return True


def add_missing_metrics(
    workspace: Workspace, key: studies.StudyKey, results: Mapping[str, RunResult] | None = None
) -> None:
    """Compute a study's own metrics for its finished runs that lack them, or for those in `results`, by run id.

    A worker computes the metrics in its run's spec. That leaves imported predictions, and runs that were queued or
    finished before the metric was named. Code that came in an archive is never run.
    """
    record = studies.load_record(workspace, key)
    if not record.resolved.get("metrics"):
        return
    study, resolved = parse_record(workspace, record)
    wanted = {}
    for run in studies.members(workspace, key, results=results is None):
        result = run.result if results is None else results.get(run.run)
        if result and result.run_type.has_predictions and not run.role:
            folder = files.run_folder_of(workspace, run.run, result)
            for code in (resolved.metrics[name] for name in study.metrics_of(run.task)):
                if is_computed_for(code, result) and not (folder / f"{table_name(code)}.parquet").exists():
                    wanted[code.identity, folder] = (code, resolved.tasks[run.task], folder)
    if wanted:
        with contextlib.suppress(EvalcoreError):  # The table then says that the metric is missing.
            in_subprocess(store_metrics)(workspace.data, list(wanted.values()))
