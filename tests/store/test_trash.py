"""A deletion on the page can be undone until the next clean-up."""

import os

import pytest

import evalcore
from evalcore.errors import EvalcoreError
from evalcore.pretraining.config import Pretraining
from evalcore.store import housekeeping, pretrainings, queue, studies, trash
from tests.imported import imported
from tests.stored import delete_for_good
from tests.support import made_up_job, made_up_pretraining


def test_a_deleted_study_comes_back_whole_beside_one_that_took_its_name(workspace, tmp_path):
    imported(tmp_path, rows=40)
    table = evalcore.table("s", baseline="a").drop(columns="about")
    trash.move_to_trash(workspace, item := trash.find(workspace, "s"))
    assert housekeeping.disk_usage(workspace).kinds[housekeeping.DELETED] > 0
    imported(tmp_path, rows=60)
    for path in [*workspace.data.iterdir(), *workspace.runs.iterdir()]:
        os.utime(path, (0, 0))
    housekeeping.remove_leftovers(workspace)
    housekeeping.purge(workspace, [], housekeeping.runs_in_no_study(workspace))
    with pytest.raises(EvalcoreError, match="changed or deleted since"):
        trash.move_to_trash(workspace, item)
    assert trash.restore(workspace, item) == "s 2"
    assert evalcore.table("s 2", baseline="a").drop(columns="about").equals(table)

    trash.move_to_trash(workspace, item := trash.find(workspace, "s 2"))
    housekeeping.clean_workspace(workspace)
    assert len(list(workspace.runs.iterdir())) == queue.count_runs(workspace, "done") == 6
    with pytest.raises(EvalcoreError, match="a clean-up has removed it"):
        trash.restore(workspace, item)


def test_an_id_is_never_given_to_another_study(workspace):
    first = studies.save(workspace, {"name": "a"}, {}, [], [])
    delete_for_good(workspace, "a")
    assert studies.save(workspace, {"name": "a"}, {}, [], []) != first


def test_a_stopped_pre_training_is_kept_when_another_takes_its_name(workspace):
    assert pretrainings.save(workspace, Pretraining(name="p", corpus="text"), made_up_pretraining("one")) == ""
    pretrainings.cancel(workspace, pretrainings.find(workspace, "p"))
    assert (
        pretrainings.save(workspace, Pretraining(name="p", corpus="text"), made_up_pretraining("two")) == "p (earlier)"
    )
    trash.move_to_trash(workspace, item := trash.find(workspace, "p"))
    assert (queue.state_of(workspace, "two").status, list(pretrainings.load_all(workspace))) == (
        "cancelled",
        ["p (earlier)"],
    )
    trash.restore(workspace, item)
    assert {name: own.run for name, own in pretrainings.load_all(workspace).items()} == {
        "p": "two",
        "p (earlier)": "one",
    }


def test_a_run_under_way_keeps_its_state_while_the_deletion_can_be_undone(workspace):
    member = studies.Member("r", "r", {}, "m", "rte", 1, "one")
    studies.save(workspace, {"name": "s"}, {}, [member], [made_up_job("one")])
    queue.claim_next(workspace, lambda job: "cpu")
    workspace.resumable("one").mkdir(parents=True)
    trash.move_to_trash(workspace, trash.find(workspace, "s"))
    housekeeping.remove_leftovers(workspace)
    assert (queue.state_of(workspace, "one").status, workspace.resumable("one").exists()) == ("cancelled", True)
    housekeeping.clean_workspace(workspace)
    assert not workspace.resumable("one").exists()
