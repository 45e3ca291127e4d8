"""Pack a study into one zip file, and import it into another workspace."""

import json
import re
import shutil
import time
import zipfile
import zlib
from pathlib import Path
from typing import IO, Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError

from evalcore.config.study import Study
from evalcore.config.sweep import expand_study
from evalcore.data.dataset import Dataset
from evalcore.errors import EvalcoreError, one_line
from evalcore.plugins.loading import files_fingerprint, source_files
from evalcore.runs.code import files_in
from evalcore.runs.files import METRIC_PREFIX, RESULT_FILE, WEIGHTS_FOLDER
from evalcore.runs.result import RunResult
from evalcore.runs.spec import RunSpec
from evalcore.store import files, studies
from evalcore.store.database import connect, select
from evalcore.store.resolved_inputs import ResolvedInputs, load_stored_study
from evalcore.store.workspace import Workspace
from evalcore.system.disk import atomic_file, publish_folder, remove_folder, temporary_name
from evalcore.system.paths import HUB_NAME, safe_join

FORMAT = 5
MAX_MANIFEST_BYTES = 2**28
_MANIFEST = "study.json"
_ID = "[0-9a-f]{20}"
_ENTRY = re.compile(rf"(runs/{_ID}(-weights)?|data/{_ID})/.+|logs/{_ID}\.log")


class _Run(BaseModel):
    id: Annotated[str, Field(pattern=f"^{_ID}$")]
    kind: Literal["task", "imported"]
    estimate: float
    spec: RunSpec | None
    result: RunResult | None


class _Manifest(BaseModel):
    format: int
    study: Study
    pins: ResolvedInputs
    members: list[studies.Member]
    runs: list[_Run]

    @property
    def datasets(self) -> list[Dataset]:
        tasks = self.pins.datasets
        return [data for data in (*tasks, *(data.others for data in tasks), *self.pins.test_sets.values()) if data.rows]


def write_archive(workspace: Workspace, key: studies.StudyKey, target: IO[bytes], weights: bool = False) -> None:
    """Write the study with its finished runs, logs, rows and code. Models are named, but not included."""
    study, resolved = load_stored_study(workspace, key)
    members = studies.members(workspace, key, results=False)
    rows = select(
        workspace,
        "SELECT id, kind, estimate, spec, result FROM runs WHERE id IN (SELECT value FROM json_each(?))",
        json.dumps([member.run for member in members]),
    )
    parsed = [{**row, **{part: json.loads(row[part] or "{}") or None for part in ("spec", "result")}} for row in rows]
    kept = [member.member for member in members]
    resolved.ray = ""
    resolved.slurm = None  # Slurm's setup lines may hold secrets.
    manifest = _Manifest(format=FORMAT, study=study, pins=resolved, members=kept, runs=parsed)
    fingerprints = {data.fingerprint for data in manifest.datasets}
    for run in manifest.runs:
        if run.spec:  # It may also have the evaluations of other studies, whose rows stay here.
            sets = {key: one for key, one in run.spec.evaluation_sets.items() if one.data.fingerprint in fingerprints}
            run.spec = run.spec.model_copy(update={"evaluation_sets": sets})
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
        for run in manifest.runs:
            if run.result:
                _pack_run(workspace, archive, run, weights)
        for fingerprint in {data.fingerprint for data in manifest.datasets}:
            for path in (workspace.data / fingerprint).iterdir():
                archive.write(path, f"data/{fingerprint}/{path.name}")
        for fingerprint in {code.fingerprint for code in resolved.code}:
            for name, content in source_files(workspace.data / fingerprint).items():
                archive.writestr(f"data/{fingerprint}/{name}", content)
        for named in set(resolved.files.values()):
            for path in files_in(named.copy_in(workspace.data)):
                archive.write(path, path.relative_to(workspace.root))
        archive.writestr(_MANIFEST, manifest.model_dump_json())


def _pack_run(workspace: Workspace, archive: zipfile.ZipFile, run: _Run, weights: bool) -> None:
    assert run.result is not None
    source = workspace.run_folder(run.id, run.result.has_weights)
    damage = files.describe_damage(source, run.result)
    if damage:
        raise EvalcoreError(f"{damage} `evalcore doctor --repair` trains that run again.")
    run.result = run.result.model_copy(update={"has_weights": run.result.has_weights and weights})
    folder = workspace.run_folder(run.id, run.result.has_weights).relative_to(workspace.root)
    archive.writestr((folder / RESULT_FILE).as_posix(), run.result.model_dump_json(indent=1))
    for path in (path for path in source.rglob("*") if path.is_file() and path != source / RESULT_FILE):
        if weights or not path.is_relative_to(source / WEIGHTS_FOLDER):
            archive.write(path, folder / path.relative_to(source))
    if workspace.log(run.id).exists():
        archive.write(workspace.log(run.id), f"logs/{run.id}.log")


def import_archive(workspace: Workspace, source: Path | IO[bytes], name: str | None = None) -> str:
    """Import an archive and return the study's name.

    Runs that the workspace already has are kept. Nothing is queued.
    """
    arriving = Workspace(temporary_name(workspace.data / "archive"))
    try:
        with zipfile.ZipFile(source) as archive:
            manifest = _read_manifest(archive)
            manifest.study = manifest.study.changed(name=name or manifest.study.name, inputs_from=None)
            manifest.pins.is_imported = True
            with connect(workspace) as connection:
                studies.require_free_name(connection, manifest.study.name)
            _extract(archive, arriving.root, shutil.disk_usage(workspace.root).free)
        _check(manifest, arriving)
        _move_into_workspace(manifest, arriving, workspace)
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, OSError, ValueError) as error:
        if isinstance(error, EvalcoreError):
            raise
        is_zip_fault = isinstance(error, zipfile.BadZipFile | zlib.error | EOFError)
        cause = "it is not a zip file, or it is damaged or incomplete." if is_zip_fault else one_line(error)
        raise EvalcoreError(f"Cannot import the archive: {cause}") from error
    finally:
        remove_folder(arriving.root)
    return manifest.study.name


def _read_manifest(archive: zipfile.ZipFile) -> _Manifest:
    if _MANIFEST not in archive.namelist() or archive.getinfo(_MANIFEST).file_size > MAX_MANIFEST_BYTES:
        raise EvalcoreError(f"This is not an archive of a study: it has no {_MANIFEST} of a sensible size.")
    document = json.loads(archive.read(_MANIFEST))
    if isinstance(document, dict):
        version = document.get("format")
        if isinstance(version, int) and version > FORMAT:
            raise EvalcoreError(
                f"The archive has format {version}, and this evalcore reads up to {FORMAT}. Upgrade it."
            )
    try:
        return _Manifest.model_validate(_without_trusted_fields(document))
    except ValidationError as error:
        first = error.errors()[0]
        raise EvalcoreError(f"The archive is damaged, at {'.'.join(map(str, first['loc']))}: {first['msg']}") from error


def _without_trusted_fields(value: Any) -> Any:
    """Remove the fields that an archive must not control: which code may run, where runs go, and what they read."""
    if isinstance(value, list):
        return list(map(_without_trusted_fields, value))
    if not isinstance(value, dict):
        return value
    dropped = ["ray", "slurm"] if "data_dir" in value else []
    if "seed" in value and "training" in value:
        dropped += ["trained_as", "source_folder", "earlier_folder", "fold"]
    if "revision" in value or "fingerprint" in value:
        dropped += ["trusted", "copy_at"]
    return {key: _without_trusted_fields(item) for key, item in value.items() if key not in dropped}


def _extract(archive: zipfile.ZipFile, folder: Path, free: int) -> None:
    entries = [entry for entry in archive.infolist() if not entry.is_dir() and entry.filename != _MANIFEST]
    size = sum(entry.file_size for entry in entries)
    if size > free - 2**26:
        raise EvalcoreError(f"The archive unpacks to {size / 1e9:,.1f} GB, and the disk has {free / 1e9:,.1f} GB free.")
    for entry in entries:
        path = safe_join(folder, entry.filename)
        if not _ENTRY.fullmatch(entry.filename):
            raise EvalcoreError(f"The archive holds {entry.filename[:200]!r}, which is not part of a study.")
        path.parent.mkdir(parents=True, exist_ok=True)
        with archive.open(entry) as content, path.open("wb") as file:
            shutil.copyfileobj(content, file)


def _check(manifest: _Manifest, arriving: Workspace) -> None:
    """Check that each part matches its hash or id. Other studies in this workspace will share what is imported."""
    for data in manifest.datasets:
        if not (re.fullmatch(_ID, data.fingerprint) and data.model_copy(update={"root": arriving.data}).is_intact()):
            raise EvalcoreError(f"The archive is damaged: its rows of {data.task.title} are not the study's.")
    for code in manifest.pins.code:
        folder = arriving.data / code.fingerprint
        is_all_source = all(path.is_dir() or path.suffix == ".py" for path in folder.rglob("*"))
        if not is_all_source or files_fingerprint(source_files(folder)) != code.fingerprint:
            raise EvalcoreError(f"The archive is damaged: its code of {code.name} is not the study's.")
    for named in manifest.pins.files.values():
        if not named.is_intact(arriving.data) or len(list(named.copy_in(arriving.data).parent.iterdir())) > 1:
            raise EvalcoreError(f"The archive is damaged: its copy of {named.name} is not the study's.")
    if (
        manifest.study.methods.keys() != manifest.pins.methods.keys()
        or manifest.study.metrics.keys() != manifest.pins.metrics.keys()
    ):
        raise EvalcoreError("The archive is damaged: its code is not that of its study.")
    specs = [run.spec for run in manifest.runs if run.spec]
    checkpoints = [checkpoint for spec in specs for checkpoint in (spec.model, spec.source_model) if checkpoint]
    for model in [*manifest.pins.sources, *(part for checkpoint in checkpoints for part in checkpoint.parts)]:
        if not (model.local or re.fullmatch(HUB_NAME, model.source, re.ASCII)):
            raise EvalcoreError(f"The archive is damaged: {model.source[:200]!r} is not a hub id.")
    planned = {(cell.sweep, cell.task) for cell in expand_study(manifest.study, manifest.pins.tasks)}
    run_ids = {run.id for run in manifest.runs}
    fingerprints = {data.fingerprint for data in manifest.datasets}
    fits = all(member.run in run_ids and (member.sweep, member.task) in planned for member in manifest.members)
    if not (fits and manifest.members and set(manifest.study.tasks) <= manifest.pins.data.keys()):
        raise EvalcoreError("The archive is damaged: its runs are not those of its study.")
    for run in manifest.runs:
        if run.spec:
            fits = run.spec.id == run.id and run.spec.data.fingerprint in fingerprints
            fits &= all(one.data.fingerprint in fingerprints for one in run.spec.evaluation_sets.values())
            fits &= run.spec.start_from in (None, *run_ids)
            fits &= not run.spec.test_sets or run.spec.test_sets.fingerprint in fingerprints
        else:
            fits = run.kind == "imported" and bool(run.result and run.result.run_type.is_imported)
        folder = arriving.run_folder(run.id, bool(run.result and run.result.has_weights))
        if not fits or (run.result and files.describe_damage(folder, run.result)):
            raise EvalcoreError(f"The archive is damaged: the run {run.id} is incomplete.")


def _same_predictions(*folders: Path) -> bool:
    return len({(folder / "predictions.parquet").read_bytes() for folder in folders}) == 1


def _move_into_workspace(manifest: _Manifest, arriving: Workspace, workspace: Workspace) -> None:
    def publish(folder: Path) -> None:
        final = workspace.root / folder.relative_to(arriving.root)
        final.parent.mkdir(exist_ok=True)
        publish_folder(folder, final)

    frozen: list[Any] = [*manifest.datasets, *manifest.pins.code, *manifest.pins.files.values()]
    for fingerprint in {part.fingerprint for part in frozen}:
        publish(arriving.data / fingerprint)
    query = "SELECT id FROM runs WHERE result NOTNULL OR status IN ('queued', 'running')"
    known = {row[0] for row in select(workspace, query)}
    new = [run for run in manifest.runs if run.id not in known]
    # A run that is already here may lack the study's user metrics. Copy them, since an archive's code is never run.
    for run in manifest.runs:
        for file in arriving.runs.glob(f"{run.id}*/{METRIC_PREFIX}*.parquet") if run.id in known else ():
            for folder in workspace.runs.glob(f"{run.id}*"):
                if _same_predictions(file.parent, folder) and not (folder / file.name).exists():
                    with atomic_file(folder / file.name) as copy:
                        copy.write(file.read_bytes())
    for run in new:
        if run.result:
            publish(arriving.run_folder(run.id, run.result.has_weights))
            # If the folder was already here it was kept, so read the result from it.
            final = workspace.run_folder(run.id, run.result.has_weights)
            run.result = RunResult.model_validate_json((final / RESULT_FILE).read_bytes())
            if arriving.log(run.id).is_file():
                workspace.log(run.id).parent.mkdir(exist_ok=True)
                arriving.log(run.id).replace(workspace.log(run.id))
    with connect(workspace, write=True) as connection:
        studies.require_free_name(connection, manifest.study.name)
        for run in new:
            spec, result = (part and part.model_dump_json() for part in (run.spec, run.result))
            connection.execute(
                """INSERT INTO runs (id, kind, status, position, estimate, finished, result, spec, needs)
                VALUES (?, ?, ?, 0, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET status = 'done', error = '',
                result = excluded.result WHERE status IN ('failed', 'cancelled') AND excluded.result NOTNULL""",
                # An estimate of 0 keeps another machine's times from correcting this machine's estimates.
                [
                    run.id,
                    run.kind,
                    "done" if result else "cancelled",
                    0 if result else run.estimate,
                    time.time(),
                    result,
                    spec or "{}",
                    run.spec and run.spec.start_from,
                ],
            )
        study, resolved = (part.model_dump(mode="json") for part in (manifest.study, manifest.pins))
        studies.define(connection, study, resolved, manifest.members)
