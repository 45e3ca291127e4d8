"""What a launch says and refuses, and the jobs and disk space that a user must be able to get rid of."""

import re
import shutil
from unittest import mock

import pytest
from filelock import FileLock

from evalcore.config.study_file import parse_study
from evalcore.errors import EvalcoreError
from evalcore.planning.time_limit import fit_to_time
from evalcore.report import model_export
from evalcore.scheduler import editing
from evalcore.store import queue, reserve, studies, trash
from tests import inline
from tests.store.test_housekeeping import cli
from tests.support import TINY

REVIEWS = "sample_reviews"


def test_a_launch_lists_exactly_the_settings_in_which_recipes_differ(workspace):
    recipes = [
        {"name": "plain", "model": TINY, "batch_size": 8},
        {"name": "ours", "model": TINY, "batch_size": 8, "learning_rate": 3e-4, "cosreg": {"weight": 2}},
    ]
    plan = inline.plan(workspace, tasks=[REVIEWS], training={"learning_rate": 5e-5}, recipes=recipes)
    assert plan.differences == {"plain": "learning_rate 5e-5", "ours": "learning_rate 3e-4, cosreg.weight 2"}


def test_a_time_limit_writes_its_settings_where_a_typed_one_replaces_them(workspace):
    study = parse_study(f"{{name: s, tasks: [{REVIEWS}], recipes: [{TINY}]}}")
    fitted = fit_to_time(study, 10**6, lambda one: inline.plan(workspace, study=one), may_probe=False).plan.study
    typed = {"learning_rate": 3e-4, "batch_size": 8, "epochs": 1}
    settings = inline.plan(workspace, study=fitted.changed(training=typed, tune={})).specs[0].training
    assert settings.model_dump(include=set(typed)) == typed


def test_one_mistake_in_a_study_file_gives_one_line():
    with pytest.raises(EvalcoreError, match="folds") as refusal:
        parse_study("{name: s, data: {t: {train: rows.csv, folds: 1}}, recipes: [tfidf]}")
    assert str(refusal.value).splitlines()[1:] == ["data.t.folds: should be at least 2, not '1'."]


def test_more_seeds_are_refused_where_no_seed_matters(workspace):
    inline.run(workspace, tasks=[REVIEWS], recipes=["tfidf"], training={"max_train_rows": 40})
    with inline.in_this_process(), pytest.raises(EvalcoreError, match="would add no run"):
        editing.extend_study(workspace, "s", lambda study: study.with_more_seeds(2))
    assert studies.load_record(workspace, "s").spec["seeds"] == [1, 2]


@pytest.mark.parametrize("way", ["cancel", "delete"])
def test_the_job_of_an_export_shows_in_status_and_stops_with_its_study(workspace, way):
    results = inline.run(workspace, tasks=[REVIEWS], recipes=["tfidf"], training={"max_train_rows": 40})
    export = model_export.choose_run(results.read(), None, None, None, all_rows=True)
    with mock.patch.object(model_export, "ensure_scheduler"):
        export.train_again()
    with FileLock(workspace.scheduler_lock):  # So the job stays queued.
        assert re.search(r"model to export from +status\W+s +queued", cli("status"))
    if way == "cancel":
        assert studies.cancel(workspace, "s") == 1
    else:
        trash.move_to_trash(workspace, trash.find(workspace, "s"))
    assert export.state().status == "cancelled"
    assert queue.standalone_jobs(workspace) == []


def test_the_reserve_is_given_up_only_on_a_full_disk(workspace, monkeypatch):
    reserve.hold_reserve(workspace)
    reserve.release_reserve_if_full(workspace)
    assert workspace.reserve.stat().st_size == 4 * 2**20
    full = shutil.disk_usage(workspace.root)._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: full)
    reserve.release_reserve_if_full(workspace)
    reserve.hold_reserve(workspace)
    assert not workspace.reserve.exists()
