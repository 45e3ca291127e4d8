"""Stored runs that a later fix changes keep their figures, say so, and are put right by one command.

outdated.tar.xz was written by the release of workspace format 4. It has a workspace with a study for each fault, and
the studies' files, which then lay in the folder `ORIGIN`.
"""

import shutil
import sqlite3
from pathlib import Path

import pytest

import evalcore
from evalcore.errors import EvalcoreError
from evalcore.results.loading import Results
from evalcore.scheduler.retraining import retrain_outdated
from evalcore.store import studies
from evalcore.store.workspace import Workspace
from tests.store.test_housekeeping import cli

ORIGIN = "/tmp/ORIGIN"
FAULTS = {
    "order": {"TF-IDF": "sorted by name", "theirs": "sorted by name"},
    "shuffled": {"theirs": "reads differently"},
    "copies": {"TF-IDF": "cut split did not keep copies"},
    "holdout": {"held": "holdout did not keep copies"},
    "rejected": {"TF-IDF": "labelling tool"},
    "encoding": {"TF-IDF": "wrong encoding"},
    "tracker": {"theirs": "reads differently"},
    "prices": {"tiny": "unit of the scores"},
    "long": {"tiny": "cut at a default length"},
    "method": {"pushed": "file that its method names"},
}


def unpack(workspace, folder, with_files=True):
    shutil.unpack_archive(Path(__file__).with_name("outdated.tar.xz"), folder, filter="data")
    home = str(folder if with_files else folder / "gone")
    with sqlite3.connect(workspace.database) as connection:
        for table, columns in {"studies": "spec pins", "runs": "spec result", "members": "model"}.items():
            for column in columns.split():
                connection.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", [ORIGIN, home])


def reasons(name):
    rows = Results.load(Workspace.at(), [name]).read().table.rows
    marks = ((row.name, note) for row in rows for figure in row.cells.values() for note in figure.marks)
    return {recipe: note.text for recipe, note in marks if note.mark == "outdated"}


def ids(workspace, name):
    return {(member.recipe, member.run) for member in studies.members(workspace, name)}


def test_only_the_runs_that_a_fix_changes_are_outdated(workspace, tmp_path):
    unpack(workspace, tmp_path)
    for name, expected in FAULTS.items():
        found = reasons(name)
        assert found.keys() == expected.keys() and all(expected[recipe] in found[recipe] for recipe in found), name
    assert evalcore.table("order").at["theirs", "t"] == pytest.approx(90.32, abs=0.01)
    assert evalcore.scores("order")["notes"].str.contains("outdated").all()
    assert r"\otimes" in cli("table", "order", "--format", "latex")


def test_an_outdated_import_is_read_again(workspace, tmp_path):
    unpack(workspace, tmp_path)
    for name, column, value in (("shuffled", "t", 85), ("tracker", "RTE", 71)):
        assert retrain_outdated(Results.load(workspace, [name])) == 0
        assert (reasons(name), evalcore.table(name).at["theirs", column]) == ({}, pytest.approx(value))


@pytest.mark.slow
def test_retrain_replaces_outdated_runs_and_leaves_the_others(workspace, tmp_path):
    unpack(workspace, tmp_path)
    for name, faulty in FAULTS.items():
        before = ids(workspace, name)
        cli("retrain", name)
        assert ({recipe for recipe, _ in before - ids(workspace, name)}, reasons(name)) == (faulty.keys(), {}), name
    assert evalcore.table("order").at["theirs", "t"] == pytest.approx(200 / 3)


@pytest.mark.slow
def test_retrain_uses_the_stored_rows_when_the_files_are_gone(workspace, tmp_path):
    unpack(workspace, tmp_path, with_files=False)
    for name in ("copies", "prices"):
        before = ids(workspace, name)
        cli("retrain", name)
        assert ({recipe for recipe, _ in before - ids(workspace, name)}, reasons(name)) == (FAULTS[name].keys(), {})
    with pytest.raises(EvalcoreError, match=r"Put .*answers\.jsonl back first"):
        retrain_outdated(Results.load(workspace, ["rejected"]))


def test_runs_that_earlier_fixes_changed_are_outdated_too(workspace, tmp_path):
    unpack(workspace, tmp_path)
    plain, pushed = (member.run for member in studies.members(workspace, "method"))
    with sqlite3.connect(workspace.database) as connection:
        connection.execute(
            """UPDATE runs SET result = json_remove(json_set(result, '$.provenance.precision', 'bf16'),
            '$.provenance.scoring_precision') WHERE id = ?""",
            [plain],
        )
        connection.execute("UPDATE studies SET pins = json_set(pins, '$.planner_version', 1)")
    workspace.log(pushed).write_text("Resuming after step 27")
    assert reasons("method") == {
        "tiny": "it was scored in half precision",
        "pushed": "it resumed without some of its method's state",
    }
