"""Checks of the devices, the hub, the data and the workspace."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from evalcore.data.catalogue import CATALOGUE
from evalcore.data.sources import has_task, read_folder
from evalcore.errors import EvalcoreError, one_line
from evalcore.planning.probing import probe_machine_uncached
from evalcore.scheduler.daemon import ensure_scheduler
from evalcore.scheduler.doctor.device_check import Checks, Level, check_devices
from evalcore.store import database, files, queue, studies
from evalcore.store.resolved_inputs import load_stored_study
from evalcore.store.workspace import Workspace
from evalcore.system.devices import TYPICAL_GPU_FLOPS
from evalcore.system.disk import temporary_name

_HUB_FILES = {
    "Models": ("google/bert_uncased_L-2_H-128_A-2", "config.json", "model"),
    "Data sets": ("nyu-mll/glue", "README.md", "dataset"),
}
_LITTLE_ROOM = 2e9
_PROBLEMS_SHOWN = 20


@dataclass(frozen=True)
class Finding:
    topic: str
    level: Level
    text: str


def run_checks(workspace: Workspace, data_dir: str | None, train: bool = False) -> Iterator[Finding]:
    """Run every check.

    With `train`, also train on the devices and skip the hub, since compute nodes are often offline.
    """
    topics: dict[str, Callable[[], Checks]] = {
        "Devices": lambda: _devices(workspace, train),
        "Hub": _hub,
        "Data": lambda: _data(data_dir),
        "Workspace": lambda: _workspace(workspace),
    }
    if train:
        del topics["Hub"]
    for topic, checks in topics.items():
        try:
            yield from (Finding(topic, *found) for found in checks())
        except (EvalcoreError, OSError) as error:
            yield Finding(topic, "error", one_line(error))


def _devices(workspace: Workspace, train: bool) -> Checks:
    machine = probe_machine_uncached(workspace)
    count = len(machine.devices)
    most = len(machine.devices) * machine.runs_per_device
    at_once = f"{count} at a time"
    if most > count:
        at_once += f", or up to {most}" if machine.gpus else f", or {most} small ones"
    rate = f"A worker multiplies at {machine.flops['auto'] / 1e9:,.0f} GFLOP/s."
    if machine.flops == TYPICAL_GPU_FLOPS:
        rate = "The first GPU is full, busy or broken, and could not be timed."
    yield "ok", f"Runs go to {machine.describe()}: {at_once}. {rate}"
    if machine.warning:
        yield "warning", machine.warning
    if train:
        yield from check_devices(machine)


def _hub() -> Checks:
    import huggingface_hub as hub  # slow to import

    for title, (repository, file, kind) in _HUB_FILES.items():
        try:
            hub.get_hf_file_metadata(hub.hf_hub_url(repository, file, repo_type=kind), timeout=10)
            yield "ok", f"{title} can be downloaded."
        except Exception as error:
            yield "warning", f"{title} cannot be downloaded, so only local ones will work. {one_line(error)[:200]}"
    yield "ok", "You are signed in." if hub.get_token() else "For gated or private models, run `hf auth login`."


def _data(data_dir: str | None) -> Checks:
    if not data_dir:
        yield "ok", "No data folder is set, so tasks come from the hub."
        return
    readable = []
    for entry in (entry for entry in CATALOGUE.values() if has_task(entry, Path(data_dir))):
        try:
            rows = {split: len(frame) for split, frame in read_folder(entry, Path(data_dir)).items()}
        except EvalcoreError as error:
            yield "error", str(error)
        else:
            is_official = all(entry.task.rows.get(split, count) == count for split, count in rows.items())
            readable.append(entry.task.title + (" (not the official rows)" if not is_official else ""))
    yield ("ok", f"{data_dir} has {', '.join(readable)}.") if readable else ("warning", f"{data_dir} has no task.")


def _workspace(workspace: Workspace) -> Checks:
    free = shutil.disk_usage(workspace.root).free
    yield "ok" if free > _LITTLE_ROOM else "warning", f"{workspace.root} has {free / 1e9:,.1f} GB free."
    tempfile.TemporaryFile(dir=workspace.root).close()
    notice = database.network_notice(workspace)
    if notice:
        yield "warning", notice
    problems = [f"The database is damaged: {line}" for line in database.integrity_errors(workspace)[:3]]
    every_data = {
        dataset.fingerprint: dataset
        for name in studies.names(workspace)
        for dataset in load_stored_study(workspace, name)[1].data.values()
    }
    problems += [
        f"The stored rows of {data.task.title} are damaged. Remove {data.root / data.fingerprint}, and launch again."
        for data in every_data.values()
        if not data.is_intact()
    ]
    problems += [f"{cause} `evalcore doctor --repair` trains it again." for cause in damaged_runs(workspace).values()]
    yield from (("error", problem) for problem in problems[:_PROBLEMS_SHOWN])
    more = len(problems[_PROBLEMS_SHOWN:])
    if more:
        yield "error", f"And {more:,} more."
    if not problems:
        yield (
            "ok",
            f"The database (format {len(database.MIGRATIONS)}), the stored rows and every run's files are intact.",
        )


def damaged_runs(workspace: Workspace) -> dict[str, str]:
    found = {
        run: files.describe_damage(files.run_folder_of(workspace, run, result), result)
        for run, result in queue.finished_results(workspace).items()
    }
    states = {run: queue.state_of(workspace, run) for run, cause in found.items() if cause}
    return {run: found[run] for run, state in states.items() if state and state.status == "done"}


def repair_runs(workspace: Workspace) -> int:
    """Queue the damaged runs again, and return how many. Imported runs come back when their study is launched."""
    damaged = damaged_runs(workspace)
    for run_id in damaged:
        for folder in (workspace.run_folder(run_id, has_weights) for has_weights in (False, True)):
            if folder.exists():
                folder.rename(temporary_name(folder))  # Keep it as a leftover, in case someone wants to inspect it.
        queue.repeat_run(workspace, run_id)
    ensure_scheduler(workspace)
    return len(damaged)
