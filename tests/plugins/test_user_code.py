"""A user's methods and metrics, from the launch to the table and into an archive."""

import io
import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

import evalcore
from evalcore.errors import EvalcoreError
from evalcore.planning.plan import make_plan
from evalcore.report.exports import FORMATS
from evalcore.report.sheet import Sheet
from evalcore.results.loading import Results
from evalcore.scheduler.editing import extend_study, inherited_code
from evalcore.store import archive, housekeeping, studies
from evalcore.store.resolved_inputs import ResolvedInputs
from evalcore.store.workspace import Workspace
from tests.imported import imported_study
from tests.scheduler.test_running import assert_same_as_a_direct_run, finished, study
from tests.support import ROOT, TINY
from tests.test_cli import command

MINE = """import pathlib
import evalcore

pathlib.Path({mark!r}).touch()

class Shrink(evalcore.Method):
    "Keeps the logits small."
    weight: float = 1.0

    def term(self, step):
        return self.weight * step.logits.square().mean()

def errors(predictions, labels):
    return -(predictions != labels).mean()
"""


@pytest.mark.slow
def test_an_edit_changes_no_queued_run_and_an_archive_runs_nothing(workspace, tmp_path, monkeypatch):
    file, mark = tmp_path / "mine.py", tmp_path / "it ran"
    file.write_text(MINE.format(mark=str(mark)))
    recipes = [{"name": "plain", "model": TINY}, {"name": "shrunk", "model": TINY, "shrink": {"weight": "3"}}]
    planned = study(
        methods={"shrink": f"{file}:Shrink"}, metrics={"errors": f"{file}:errors"}, seeds=[1, 2], recipes=recipes
    )
    evalcore.launch(planned)
    file.write_text(file.read_text().replace("logits.square()", "logits.sqare()"))
    assert finished(workspace).counts == {"done": 4}
    assert_same_as_a_direct_run(workspace, studies.members(workspace, "s")[-1].run, tmp_path / "direct")
    with pytest.raises(EvalcoreError, match=f"'shrunk' failed on a trial step.*{file}, line 11: AttributeError"):
        make_plan(workspace, planned, ResolvedInputs())
    assert extend_study(workspace, "s", lambda stored: stored).missing == 0

    monkeypatch.setattr(housekeeping, "FRESH_SECONDS", 0)
    housekeeping.clean_workspace(workspace)
    mark.unlink()
    archive.write_archive(workspace, "s", packed := io.BytesIO())
    archive.import_archive(other := Workspace.at(tmp_path / "other"), packed)
    table = evalcore.table("s", baseline="plain", workspace=other.root)
    pd.testing.assert_frame_equal(table, evalcore.table("s", baseline="plain"))
    assert table["Sample reviews errors"].tolist() == pytest.approx(table["Sample reviews"] - 100)
    protocol_results = Results.load(other, ["s"]).read()
    paragraph = FORMATS["methods"].write(Sheet(protocol_results.table), protocol_results)
    assert ("with Shrink weight 3." in paragraph, "Shrink: Keeps the logits small." in paragraph) == (True, True)
    with pytest.raises(EvalcoreError, match="came in an archive"):
        extend_study(other, "s", lambda stored: stored.with_more_seeds(1))
    kept = inherited_code(other, studies.load_record(other, "s").id, planned.methods, planned.metrics)
    with pytest.raises(EvalcoreError, match="came in an archive"):
        make_plan(other, planned, kept)
    assert not mark.exists()


@pytest.mark.slow
def test_user_metrics_get_scores_and_verdicts_without_a_new_run(workspace, tmp_path):
    def share_right(predictions, labels):
        return np.mean(predictions == labels)

    def fails_on_some(predictions, labels):
        if np.mean(predictions == labels) > 0.81:
            raise ValueError("too good")
        return 0.5

    plain = evalcore.launch(imported_study(tmp_path, seeds=(1, 2), tasks=("one", "two"), rows=300))
    before = evalcore.table("s")
    metrics = {
        "right": share_right,
        "recall": {"function": "sklearn.metrics:recall_score", "tasks": "one"},
        "fails": fails_on_some,
    }
    evalcore.launch(plain.changed(metrics=metrics))
    results = Results.load(workspace, ["s"])
    protocol_results, after = results.read(), evalcore.table("s")
    assert after.filter(like="AVG").equals(before.filter(like="AVG"))
    assert "two recall" not in after
    verdicts = {verdict.key: verdict.difference.interval() for verdict in protocol_results.verdicts("a")}
    assert verdicts["one right"] == pytest.approx(verdicts["one"], abs=1e-9)
    for score in (score for score in protocol_results.scores if score.column == "one recall"):
        said = results.predictions(score.run, "validation")
        assert score.value == 100 * sk.recall_score(said["label"], said["prediction"])
    assert any(
        "fails is missing" in note and "ValueError: too good" in note for note in Sheet(protocol_results.table).notes
    )


@pytest.mark.slow
def test_the_examples_run_from_a_terminal_and_a_mistake_fails_the_check(workspace, tmp_path):
    folder = shutil.copytree(ROOT / "examples", tmp_path / "examples")
    file = folder / "own-methods.yaml"
    file.write_text(file.read_text().replace("seeds: [1, 2, 3]", "seeds: [1]"))
    assert f"runs RDrop from {folder / 'rdrop.py'}" in command("run", file).stderr
    assert evalcore.table("own-methods")["Sample reviews"].min() > 85
    (folder / "sgd.py").write_text((folder / "sgd.py").read_text() + "# Edited.\n")
    assert "6 runs, of which 5 done already" in command("check", file).stderr
    file.write_text(file.read_text().replace("redraw: {}", "redraw: {layers: 3}"))
    assert f"{folder / 'redraw.py'}, line 15: ValueError" in command("check", file, code=2).stderr


@pytest.mark.slow
def test_a_script_with_its_own_class_is_not_run_again_by_the_workers(workspace, tmp_path):
    script = MINE.format(mark=str(tmp_path / "mark")).replace(".touch()", ".touch(exist_ok=False)")
    script += f"""
recipe = evalcore.Recipe(model={TINY!r}, shrink={{"weight": [1, 2]}}, epochs=1, max_train_rows=16)
study = evalcore.Study(name="s", tasks=["sample_reviews"], seeds=[1], methods={{"shrink": Shrink}}, recipes=[recipe])
evalcore.run(study)
"""
    (tmp_path / "script.py").write_text(script)
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True)
    assert (done.returncode, f"runs Shrink from {tmp_path / 'script.py'}" in done.stderr) == (0, True), done.stderr
    assert len(evalcore.table("s")) == 2


READS_A_FILE = """import evalcore

class Push(evalcore.Method):
    path: str = "default.txt"

    def term(self, step):
        return float(open(self.path).read()) * step.logits.square().mean()
"""


@pytest.mark.slow
def test_a_file_that_a_setting_names_is_in_the_id_and_is_kept_with_the_code(workspace, tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    (home / "code").mkdir()
    (home / "code/mine.py").write_text(READS_A_FILE)
    for name, weight in {"code/default.txt": 1, "same.txt": 1, "other.txt": 2}.items():
        (home / name).write_text(str(weight))
    recipes = [{"name": "a", "push": {}}, {"name": "b", "push": {"path": ["same.txt", "other.txt"]}}]
    fields = study(seeds=[1], recipes=[TINY]).model_dump(mode="json", exclude_defaults=True)
    fields |= {"methods": {"push": "code/mine.py:Push"}, "recipes": [one | {"model": TINY} for one in recipes]}
    (home / "study.yaml").write_text(json.dumps(fields))

    def ids():
        return [
            member.run
            for member in make_plan(workspace, evalcore.load_study(home / "study.yaml"), ResolvedInputs()).members
        ]

    default, same, other = ids()
    assert default == same != other
    (home / "same.txt").write_text("2")
    assert ids() == [default, other, other]
    evalcore.launch(home / "study.yaml")
    shutil.rmtree(home)
    assert finished(workspace).counts == {"done": 3}
    monkeypatch.setattr(housekeeping, "FRESH_SECONDS", 0)
    housekeeping.clean_workspace(workspace)
    assert extend_study(workspace, "s", lambda stored: stored).missing == 0
    archive.write_archive(workspace, "s", packed := io.BytesIO())
    archive.import_archive(elsewhere := Workspace.at(tmp_path / "elsewhere"), packed)
    assert sorted(path.read_text() for path in elsewhere.data.glob("*/*.txt")) == ["1", "2", "2"]
