"""Stored runs that a later fix changes keep their figures, say so, and are put right by one command.

outdated.tar.xz was written by the release of workspace format 4. It has a workspace with a study for each fault, and
the studies' files, which then lay in the folder `ORIGIN`.
"""

import html
import shutil
import sqlite3
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest

import evalcore
from evalcore.data.dataset import RESULTS_VERSION
from evalcore.data.readers import values
from evalcore.results.loading import Results
from evalcore.scheduler.retraining import retrain_outdated
from evalcore.store import studies
from evalcore.store.workspace import Workspace
from tests import inline
from tests.store.test_housekeeping import cli

REPLANNING = "evalcore.planning.replanning"
ORIGIN = "/tmp/ORIGIN"
ROWS = "rows are read or split differently"
FAULTS = {
    "order": {"TF-IDF": ROWS, "theirs": "other scores"},
    "shuffled": {"theirs": "other scores"},
    "copies": {"TF-IDF": ROWS},
    "holdout": {"held": "run differently"},
    "rejected": {"TF-IDF": ROWS},
    "encoding": {"TF-IDF": ROWS},
    "tracker": {"theirs": "other scores"},
    "prices": {"tiny": "run differently"},
    "long": {"tiny": "another max_length"},
    "method": {"pushed": "run differently"},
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


def test_a_file_that_the_user_has_edited_since_outdates_nothing_by_that(workspace, tmp_path):
    path = tmp_path / "rows.csv"
    rows = pd.DataFrame({"text": [f"text {row}" for row in range(40)], "label": [0, 1] * 20})
    rows.to_csv(path, index=False)
    inline.run(workspace, data={"own": path}, recipes=["tfidf"])
    rows[:30].to_csv(path, index=False)
    with mock.patch("evalcore.results.outdated.RESULTS_VERSION", 99), mock.patch(f"{REPLANNING}.RESULTS_VERSION", 99):
        assert reasons("s") == {}


def test_a_new_fix_needs_only_a_higher_version(workspace, tmp_path, monkeypatch):
    """This made-up fix reads one file's texts differently, and leaves the other's."""
    rows = pd.DataFrame({"text": [f"text {row}" for row in range(40)], "label": [0, 1] * 20})
    data = {"plain": rows, "marked": rows.assign(text=rows["text"] + " &amp;")}
    inline.run(workspace, data=data, recipes=["tfidf"])
    read_strings = values.read_strings
    monkeypatch.setattr(
        values, "read_strings", lambda *args, **kwargs: list(map(html.unescape, read_strings(*args, **kwargs)))
    )
    for module in ("evalcore.results.outdated", REPLANNING):
        monkeypatch.setattr(f"{module}.RESULTS_VERSION", 99)
    assert {run.task: bool(run.outdated) for run in Results.load(workspace, ["s"]).runs} == {
        "plain": False,
        "marked": True,
    }


def test_runs_that_earlier_fixes_changed_are_outdated_too(workspace, tmp_path):
    unpack(workspace, tmp_path)
    plain, pushed = (member.run for member in studies.members(workspace, "method"))
    with sqlite3.connect(workspace.database) as connection:
        connection.execute(
            """UPDATE runs SET result = json_remove(json_set(result, '$.provenance.precision', 'bf16'),
            '$.provenance.scoring_precision') WHERE id = ?""",
            [plain],
        )
        connection.execute("UPDATE studies SET pins = json_set(pins, '$.planner_version', ?)", [RESULTS_VERSION])
        connection.execute("UPDATE studies SET pins = json_set(pins, '$.data.t.reader_version', ?)", [RESULTS_VERSION])
    workspace.log(pushed).write_text("Resuming after step 27")
    assert reasons("method") == {
        "tiny": "it was scored in half precision",
        "pushed": "it resumed without some of its method's state",
    }
