"""Renaming, deleting, archives, disk space and damage, on real runs."""

import io
import json
import os
import shutil
import subprocess
import zipfile

import pytest
from pyarrow import parquet
from streamlit.testing.v1 import AppTest

import evalcore
from evalcore.errors import EvalcoreError
from evalcore.planning.plan import make_plan
from evalcore.results.loading import Results
from evalcore.scheduler.doctor import checks
from evalcore.store import archive, files, housekeeping, queue, studies
from evalcore.store.resolved_inputs import ResolvedInputs, load_stored_study
from evalcore.store.workspace import Workspace
from tests.scheduler.faults import CLI
from tests.scheduler.test_running import finished, study
from tests.stored import delete_for_good, guesses
from tests.stored import store as stored_study
from tests.support import ROOT, TINY, stop_processes

RECIPES = [{"name": "a", "model": TINY}, {"name": "b", "model": TINY, "epochs": 2, "keep_weights": True}]


@pytest.fixture(scope="module")
def original(tmp_path_factory, shared_cache):
    place = Workspace.at(tmp_path_factory.mktemp("original"))
    place.cache.symlink_to(shared_cache)
    evalcore.run(study(seeds=[1, 2], recipes=RECIPES), workspace=place.root)
    evalcore.run(study(name="shares", recipes=RECIPES[:1]), workspace=place.root)
    stop_processes(place)
    return place


@pytest.fixture
def filled(workspace, original):
    shutil.copytree(original.root, workspace.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns("cache"))
    return workspace


def cli(*arguments, code=0):
    done = subprocess.run([*CLI, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout


def packed(workspace, change=lambda entries: None):
    archive.write_archive(workspace, "s", content := io.BytesIO())
    with zipfile.ZipFile(content) as source:
        entries = {name: source.read(name) for name in source.namelist()}
    entries["study.json"] = json.loads(entries["study.json"])
    change(entries)
    with zipfile.ZipFile(content := io.BytesIO(), "w") as target:
        for name, value in entries.items():
            target.writestr(name, value if isinstance(value, bytes) else json.dumps(value))
    return content


def test_a_renamed_study_keeps_its_table_and_a_deleted_one_leaves_shared_runs(filled):
    table, shared = evalcore.table("s"), evalcore.scores("shares")
    with pytest.raises(EvalcoreError, match="already"):
        housekeeping.rename_study(filled, "s", "shares")
    cli("rename", "s", "../../new")
    assert evalcore.table("../../new").drop(columns="about").equals(table.drop(columns="about"))
    cli("delete", "../../new", "--yes")
    assert (studies.names(filled), "../../new" in cli("restore")) == (["shares"], True)
    cli("restore", "../../new")
    assert evalcore.table("../../new").drop(columns="about").equals(table.drop(columns="about"))
    cli("restore", "../../new", code=2)
    cli("delete", "../../new", "--yes")
    cli("clean")
    assert (studies.names(filled), evalcore.scores("shares").equals(shared)) == (["shares"], True)
    assert [path.name for path in (filled.root / "runs").iterdir()] == [shared["run"].iloc[0]]
    assert checks.damaged_runs(filled) == {}


def test_weights_that_a_study_starts_from_are_neither_deleted_nor_dropped(filled):
    run = studies.members(filled, "s")[-1]
    weights = files.run_folder_of(filled, run.run, run.result) / "weights"
    resolved = {"models": {"m": {"source": str(weights)}}}
    studies.save(filled, {"name": "later"}, resolved, [], [])
    with pytest.raises(EvalcoreError, match="'later' starts from a model that 's' trained"):
        delete_for_good(filled, "s")
    assert (housekeeping.drop_weights(filled, "s"), weights.exists(), len(studies.members(filled, "s"))) == (1, True, 4)


def test_space_is_shown_and_freed_without_losing_a_score(filled):
    table, left = evalcore.table("s", baseline="a"), filled.data / ("ab12" * 5)
    left.write_bytes(bytes(3_000_000))
    shutil.rmtree(filled.frozen_states, ignore_errors=True)  # All tests share the cache, and other tests have probes.
    for path in filled.data.iterdir():
        os.utime(path, (0, 0))
    (filled.data / "just uploaded").touch()
    usage = housekeeping.disk_usage(filled)
    assert usage.kinds["Leftovers"] == 3_000_000
    assert usage.kinds["Kept weights"] == usage.studies["s"][1] == pytest.approx(2 * 4.4e6 * 4, rel=0.05)
    assert "Kept weights" in cli("disk")
    assert Results.current(filled, ["s"]) is Results.current(filled, ["s"])
    cli("clean", "--weights", "s")
    assert housekeeping.disk_usage(filled).kinds["Kept weights"] == 0
    assert all(run.folder.exists() for run in Results.current(filled, ["s"]).files.values())
    assert (left.exists(), (filled.data / "just uploaded").exists()) == (False, True)
    assert evalcore.table("s", baseline="a").equals(table)
    assert (checks.damaged_runs(filled), load_stored_study(filled, "s")[1].data["sample_reviews"].is_intact()) == (
        {},
        True,
    )

    evalcore.launch(study(recipes=RECIPES[:1]))
    assert housekeeping.disk_usage(filled).kinds["Runs in no study"] > 0
    housekeeping.clean_workspace(filled, unused_runs=True)
    assert queue.count_runs(filled, "done") == len(list((filled.root / "runs").iterdir())) == 1


@pytest.mark.parametrize("weights", [[], ["--weights"]])
def test_an_archive_gives_another_workspace_the_same_table_and_runs(filled, tmp_path, weights):
    other = Workspace.at(tmp_path / "other")
    other.cache.symlink_to(filled.cache.resolve())
    cli("archive", "s", "-o", tmp_path / "s.zip", *weights)
    cli("import", tmp_path / "s.zip", "-w", other.root)
    assert evalcore.table("s", baseline="a", workspace=other.root).equals(evalcore.table("s", baseline="a"))
    assert make_plan(other, study(seeds=[1, 2], recipes=RECIPES), ResolvedInputs()).missing == (0 if weights else 2)
    assert checks.damaged_runs(other) == {}
    with pytest.raises(EvalcoreError, match="already"):
        archive.import_archive(other, tmp_path / "s.zip")
    assert archive.import_archive(other, tmp_path / "s.zip", "again") == "again"
    assert queue.count_runs(other, "done") == 4


def first(entries, ending):
    return next(name for name in entries if name.endswith(ending))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda own: own.update({"../../outside": b"x"}), "lead out of its folder"),
        (lambda own: own.update({f"runs/{'a' * 20}/../../../../outside": b"x"}), "lead out of its folder"),
        (lambda own: own.update({"/outside": b"x"}), "lead out of its folder"),
        (lambda own: own.update({"evalcore.db": b"x"}), "not part of a study"),
        (lambda own: own.pop("study.json"), "not an archive of a study"),
        (lambda own: own.pop(first(own, "predictions.parquet")), "is incomplete"),
        (lambda own: own.update({first(own, "train.parquet"): own[first(own, "validation.parquet")]}), "rows of"),
        (lambda own: own["study.json"]["pins"]["models"][TINY].update(source="/private"), "not a hub id"),
        (lambda own: own["study.json"].update(format=99), "has format 99"),
        (lambda own: own["study.json"]["runs"][0].update(id="../x"), "at runs.0.id"),
        (lambda own: own["study.json"]["runs"][0]["spec"].update(seed=9), "is incomplete"),
        (lambda own: own["study.json"]["pins"]["data"]["sample_reviews"].update(fingerprint=".."), "rows of"),
    ],
)
def test_a_bad_archive_is_refused_and_leaves_nothing(filled, tmp_path, change, message):
    other = Workspace.at(tmp_path / "deep" / "other")
    with pytest.raises(EvalcoreError, match=message):
        archive.import_archive(other, packed(filled, change))
    assert studies.names(other) == []
    assert {path.name for path in (tmp_path / "deep").rglob("*") if path.is_file()} <= {"evalcore.db", "migration.lock"}


def test_an_archive_cannot_grant_trust_or_name_a_cluster(filled):
    def change(entries):
        entries["study.json"]["pins"]["models"][TINY]["trusted"] = True
        entries["study.json"]["pins"]["ray"] = "127.0.0.1:1"

    resolved = load_stored_study(filled, archive.import_archive(filled, packed(filled, change), "new"))[1]
    assert (resolved.models[TINY].trusted, resolved.ray) == (False, "")


@pytest.mark.slow
def test_a_damaged_run_is_named_the_pages_open_and_the_doctor_repairs_it(filled, monkeypatch):
    expected, folder = evalcore.scores("s"), filled.run_folder(studies.members(filled, "s")[0].run, False)
    whole = (folder / "predictions.parquet").read_bytes()
    at = parquet.read_metadata(folder / "predictions.parquet").row_group(0).column(1).data_page_offset - 9
    (folder / "predictions.parquet").write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])  # one bit
    (folder / "geometry.parquet").write_bytes(b"")
    (folder / "curve.parquet").unlink()
    for name in ("runs", "compare", "seeds", "geometry", "examples", "export"):
        page = AppTest.from_file(str(ROOT / "app.py"), default_timeout=120).switch_page(f"pages/{name}.py")
        page.query_params["study"] = "s"
        shown = [own.proto.body for own in page.run().get("html")]
        assert not page.exception
        assert [own for own in shown if 'class="ec-alert ec-warning' in own and folder.name in own], name
        assert not [own for own in shown if 'class="ec-alert ec-error' in own], name
    assert "seed 1, are damaged" in cli("table", "s", "--format", "predictions")
    assert evalcore.scores("s").equals(expected)

    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    report = cli("doctor", code=1)
    for part in ("Runs go to", "Models cannot be downloaded", "No data folder", f"{folder}/curve.parquet"):
        assert part in report
    cli("doctor", "--repair")
    assert finished(filled).counts == {"done": 4}
    assert ((folder / "predictions.parquet").read_bytes(), checks.damaged_runs(filled)) == (whole, {})


def test_a_run_that_is_deleted_and_trained_again_gets_its_own_verdicts(workspace):
    for share in (0.9, 0.6):  # as on another device, under the same ids
        stored_study(workspace, lambda cell, seed: guesses(share, seed), tasks=["rte"], recipes=["a", "b"])  # noqa: B023
        protocol_results = Results.current(workspace, ["s"]).read()
        assert protocol_results.draws(
            protocol_results.columns[0], [score.run for score in protocol_results.scores]
        ).mean() == pytest.approx(100 * share, abs=1)
        delete_for_good(workspace, "s")
