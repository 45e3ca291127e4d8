import io
import json
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from typer.testing import CliRunner

import evalcore
from evalcore.cli import app
from evalcore.scheduler.progress import study_state
from tests.support import TINY, fails_late

STUDY = """
name: "[bold]mine"
tasks: [rte, stsb]
seeds: [1]
training: {{epochs: 1, max_train_rows: 32, max_eval_rows: 50}}
recipes: [{models}]
"""


def command(*arguments, code=0):
    if not code and arguments[0] in ("table", "study-file", "check", "data"):  # spares a process its imports
        done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert done.exit_code == 0, done.stderr
        return done
    done = subprocess.run([sys.executable, "-m", "evalcore", *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == code, done.stderr
    assert "Traceback" not in done.stderr
    return done


@pytest.mark.slow
def test_run_status_and_table(workspace, data_dir, shrunken, tmp_path, monkeypatch):
    monkeypatch.setenv("EVALCORE_WORKSPACE", str(tmp_path / "not this one"))
    broken, file = shutil.copytree(shrunken("bert"), tmp_path / "broken"), tmp_path / "study.yaml"
    (broken / "model.safetensors").write_bytes(b"cut short")
    file.write_text(STUDY.format(models=TINY))
    assert "AVG (2 of 8)" in command("run", file, "--workspace", workspace.root, "--data-dir", data_dir).stdout

    monkeypatch.setenv("EVALCORE_WORKSPACE", str(workspace.root))
    assert ["[bold]mine", "2", "0", "0", "0", "0"] in map(str.split, command("status").stdout.splitlines())
    printed = pd.read_csv(io.StringIO(command("table", "[bold]mine", "--format", "csv").stdout))
    assert printed.at[0, "STS-B"] == pytest.approx(evalcore.table("[bold]mine")["STS-B"].iloc[0], abs=1e-4)
    assert "trained on 32 of 2,490 rows, scored on 50 of 277 rows" in printed.at[0, "RTE notes"]
    assert r"\toprule" in command("table", file, "--format", "latex").stdout
    assert command("table", file, "--format", "md").stdout.startswith("| Recipe |")
    assert 'id="chart-2"' in command("table", file, "--format", "html").stdout
    methods = command("table", file, "--format", "methods").stdout
    for part in ("RTE (accuracy on 50 validation examples)", "learning rate 2e-5", "at revision 30b0a37c", "torch 2."):
        assert part in methods
    (tmp_path / "again.yaml").write_text(command("study-file", "[bold]mine").stdout)
    assert "2 runs, all done already" in command("check", tmp_path / "again.yaml", "--data-dir", data_dir).stderr
    assert "Did you mean '[bold]mine'?" in command("table", "bold]mine", code=2).stderr

    monkeypatch.setenv("EVALCORE_DATA_DIR", str(data_dir))
    file.write_text(STUDY.format(models=f"{TINY}, {{model: broken, per_task: {{}}}}").replace(", stsb", ""))
    assert "Cannot use the model" in command("run", file, code=2).stderr
    late = f"{TINY}, {{name: broken, model: {TINY}, late: {{}}, epochs: 3}}"
    file.write_text(STUDY.format(models=late).replace(", stsb", "") + f"\nmethods: {{late: {fails_late(tmp_path)}}}")
    failed = command("run", file, code=1)
    assert "2 runs, of which 1 done already" in failed.stderr
    assert "broken on rte, seed 1 failed: " in failed.stderr


def test_detach_and_cancel(workspace):
    command("run", "quick-start", "--detach")
    assert study_state(workspace, "quick-start").active
    assert "Cancelled" in command("cancel", "quick-start").stderr
    assert not study_state(workspace, "quick-start").active


@pytest.mark.slow
def test_geometry_measures_a_model_with_no_training(workspace):
    frame = pd.read_csv(io.StringIO(command("geometry", TINY, "--task", "sample_reviews", "--csv").stdout))
    assert frame["layer"].tolist() == [0, 1, 2]
    assert frame["isoscore"].between(0.01, 0.5).all()


def test_a_mistake_in_a_study_file_is_explained(tmp_path):
    (tmp_path / "study.yaml").write_text(STUDY.format(models="{model: m, epoch: 2}"))
    message = command("run", tmp_path / "study.yaml", code=2).stderr
    assert "recipes[0]: unknown field 'epoch'. Did you mean 'epochs'?" in message


def test_data_inspect(tmp_path):
    (tmp_path / "a.csv").write_text("Export of May\nreview;stars\nNA;1\nGood;5,0\nFine;5\nPoor;1\n", encoding="utf-16")
    found = json.loads(command("data", "inspect", tmp_path / "a.csv", "--json").stdout)
    assert (found["kind"], found["rows"], found["labels"]) == ("classification", 4, {"1": 2, "5": 2})
    assert "kind: regression" in command("data", "inspect", tmp_path / "a.csv", "--kind", "regression").stdout
    assert "Did you mean 'stars'?" in command("data", "inspect", tmp_path / "a.csv", "--label", "star", code=2).stderr


def test_the_light_commands_load_no_heavy_library():
    program = (
        "import sys, evalcore.cli; print(*{'torch', 'pandas', 'numpy', 'pydantic', 'streamlit'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""
