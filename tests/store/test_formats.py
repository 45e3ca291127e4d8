"""What an earlier evalcore stored still opens. Each file in formats/ was written by the code of its day.

It holds a workspace with the study `stored` and the pre-training `decoder`; that study as it was written, as
`evalcore study-file` gave it and as an archive; and its table as JSON. Never change one: add another.
"""

import json
import shutil
from pathlib import Path

import pytest
from streamlit.testing.v1 import AppTest

import evalcore
from evalcore.planning.checkpoints import resolve_model
from evalcore.planning.plan import make_plan
from evalcore.pretraining.series import series_study
from evalcore.scheduler.doctor import checks
from evalcore.store import archive, database, queue, studies, trash
from evalcore.store.resolved_inputs import ResolvedInputs
from evalcore.store.workspace import Workspace
from tests.store.test_housekeeping import cli
from tests.support import ROOT

FORMATS = sorted(Path(__file__).with_name("formats").iterdir())


@pytest.fixture(params=FORMATS, ids=lambda path: path.name)
def folder(request, workspace, tmp_path):
    shutil.unpack_archive(request.param, tmp_path, filter="data")
    return tmp_path


def figures(table):
    return [
        (row["recipe"], column, own["value"], own["sd"], [mark["kind"] for mark in own["marks"]])
        for row in json.loads(table)["rows"]
        for column, own in row["figures"].items()
    ]


def test_the_current_format_has_a_stored_workspace():
    assert f"{len(database.MIGRATIONS)}.tar.xz" in [path.name for path in FORMATS]


def test_an_old_workspace_has_its_table_runs_and_pages(workspace, folder):
    expected = figures((folder / "table.json").read_text())
    # Earlier releases did not count a correlation below 0 as a collapse.
    below_zero = evalcore.scores("stored").query("metric == 'spearman' and value < 0")
    for recipe, column, *_, marks in expected:
        if recipe in set(below_zero["recipe"]) and column in ("Sample similarity", "AVG") and "collapsed" not in marks:
            marks.append("collapsed")
    assert figures(cli("table", "stored", "--format", "json")) == expected
    assert checks.damaged_runs(workspace) == {}
    for member in studies.members(workspace, "stored"):
        assert queue.spec_of(workspace, member.run).id == member.run
    assert resolve_model(workspace, "pretrained:decoder").local
    for name in ("runs", "compare", "seeds", "geometry", "examples", "pretrain", "export", "workspace"):
        page = AppTest.from_file(str(ROOT / "app.py"), default_timeout=120).switch_page(f"pages/{name}.py")
        page.query_params["study"] = "stored"
        shown = "".join(own.proto.body for own in page.run().get("html"))
        assert (list(page.exception), 'class="ec-alert ec-error' in shown) == ([], False), name


def test_an_old_database_is_sound_and_its_deleted_studies_can_be_restored(workspace, folder):
    with database.connect(workspace) as connection:
        assert connection.execute("PRAGMA foreign_key_check").fetchall() == []
    trash.move_to_trash(workspace, trash.find(workspace, "stored"))
    for item in trash.items(workspace, deleted=True):
        assert len(evalcore.table(trash.restore(workspace, item))) == 2


def test_old_study_files_need_no_new_run_and_an_old_archive_imports(workspace, folder):
    for name in ("written.yaml", "study.yaml"):
        study = evalcore.load_study(folder / name)
        moved = study.model_dump(mode="json")["data"]["own"] | {"train": str(folder / "own.tsv")}
        assert make_plan(workspace, study.changed(data={"own": moved}), ResolvedInputs()).missing == 0
    other = Workspace.at(folder / "other")
    archive.import_archive(other, folder / "archive.zip")
    assert evalcore.scores("stored", workspace=other.root).equals(evalcore.scores("stored"))


def test_a_series_that_was_stored_without_the_newer_fields_keeps_its_name(workspace, folder):
    study = series_study(workspace, "decoder", ["sample_reviews"], {"epochs": 1}, [1])
    spec = study.model_dump(mode="json", exclude_defaults=True)
    with database.connect(workspace, write=True) as connection:
        studies.define(connection, spec, {}, [])
    assert series_study(workspace, "decoder", ["sample_reviews"], {"epochs": 1}, [1, 2]).name == study.name
    tuned = series_study(workspace, "decoder", ["sample_reviews"], {"epochs": 1}, [1], tune={"clip": [1, 2]})
    assert tuned.name == f"{study.name} 2"
