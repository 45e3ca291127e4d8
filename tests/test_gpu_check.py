"""The frame of `make gpu-check`. `make gpu-check ARGS="--rehearse --patience 5"` tries the whole."""

import os
import sys

import psutil
import pytest

from benchmarks.gpu_check import __main__ as check
from benchmarks.gpu_check import report
from benchmarks.gpu_check.running import Outcome, Part, run_part
from tests.support import until

HANGS = """
import subprocess, sys, time
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"], start_new_session=True)
print('{"child": %d}' % child.pid, flush=True)
def the_place_of_the_hang(): time.sleep(600)
the_place_of_the_hang()"""


@pytest.mark.skipif(sys.platform != "linux", reason="It finds a part's processes in /proc.")
def test_a_part_that_hangs_keeps_its_figures_shows_where_and_leaves_no_process(tmp_path):
    variables = os.environ | {"PYTHONFAULTHANDLER": "1"}
    outcome = run_part(Part("hangs", [sys.executable, "-c", HANGS], variables, limit=4), tmp_path)
    written = report.write({"hangs": outcome}, "", 5)
    assert ("| hangs | ran out of time |" in written, "the_place_of_the_hang" in written) == (True, True)
    child = outcome.figures[0]["child"]
    until(lambda: not psutil.pid_exists(child) or psutil.Process(child).status() == psutil.STATUS_ZOMBIE, 20)


def test_a_check_in_which_every_part_hangs_ends_and_reports_each_part(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(check, "_command", lambda *_: [sys.executable, "-c", "import time; time.sleep(600)"])
    monkeypatch.setattr(sys, "argv", ["gpu-check", "--patience", "0.002", "--output", "report.md"])
    with pytest.raises(SystemExit, match="True"):
        check.main()
    written = (tmp_path / "report.md").read_text(encoding="utf-8")
    for part in ("self-check", "tests", "compiled", "steps", "trainer", "study", "loop"):
        assert f"| {part} | ran out of time |" in written


def test_the_report_sets_evalcore_against_the_better_trainer_on_each_task():
    def outcome(who, cola, rte):
        lines = [
            f'{{"who": "{who}", "task": "{task}", "step": {step}, "setup": 1, "path": "p"}}'
            for task, step in (("cola", cola), ("rte", rte))
        ]
        return Outcome(Part(who, [], {}, 1), 0, 1, "\n".join(lines), "")

    times = {"steps": ("evalcore", 1, 2), "trainer": ("Trainer", 8, 9), "compiled": ("Trainer, compiled", 9, 4)}
    written = report.write({name: outcome(*own) for name, own in times.items()}, "", 1)
    assert "The geometric mean is 4.00× (goal: 3×), and the lowest 2.00×" in written
