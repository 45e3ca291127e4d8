"""How long each page and the light commands take, when one study has 500 runs, and when it has 5,000.

    python -m benchmarks.pages [DATA_DIR]

The runs are copies of real ones, with shuffled shares of their predictions. A page's time is that of its script,
without the browser: on the first visit, and the median of three more.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

import numpy as np
import pandas as pd
from streamlit.testing.v1 import AppTest

import evalcore
from evalcore.config.study import Study
from evalcore.planning.plan import make_plan
from evalcore.runs.scoring import split_results
from evalcore.store import queue, studies
from evalcore.store.database import kept_open
from evalcore.store.resolved_inputs import load_stored_study
from evalcore.store.workspace import Workspace
from evalcore.ui.server import app_file

TASKS = ("cola", "mrpc", "rte", "sst2", "stsb")


def study(name: str, points: int, seeds: int) -> Study:
    recipe = {"model": "google/bert_uncased_L-2_H-128_A-2", "learning_rate": [(n + 1) / 1e5 for n in range(points)]}
    training = {"epochs": 1, "max_train_rows": 320}
    return Study(name=name, tasks=TASKS, seeds=range(seeds), training=training, recipes=[recipe])


def fill(real: Workspace, workspace: Workspace, runs: int) -> None:
    shutil.copytree(real.data, workspace.data)
    shutil.copytree(real.cache, workspace.cache)
    plan = make_plan(workspace, study("large", runs // 50, 10), load_stored_study(real, "real")[1])
    studies.save(
        workspace, plan.study.model_dump(mode="json"), plan.resolved.model_dump(mode="json"), plan.members, plan.jobs
    )
    sources = {run.task: run for run in studies.members(real, "real")}
    random = np.random.default_rng(0)
    with kept_open(workspace):
        for member in plan.members:
            source = sources[member.task]
            folder = workspace.run_folder(member.run, False)
            shutil.copytree(real.run_folder(source.run, False), folder, copy_function=os.link)
            frame = pd.read_parquet(folder / "predictions.parquet").query("split == 'validation'")
            frame["prediction"] = frame["label"].where(
                random.random(len(frame)) < 0.6, random.permutation(frame["label"])
            )
            if member.task == "stsb":  # a model's scores have no ties, which makes them dearer to rank
                frame["prediction"] += random.normal(0, 0.3, len(frame))
            (folder / "predictions.parquet").unlink()
            frame.to_parquet(folder / "predictions.parquet")
            splits = split_results(plan.resolved.tasks[member.task], "validation", frame, "ab" * 10, "")
            result = source.final_result.model_copy(update={"splits": splits})
            queue.record_result(workspace, member.run, result)


def timed(action: Callable[[], object]) -> str:
    seconds = []
    for _ in range(4):
        start = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - start)
    return f"first {seconds[0]:.2f} s, warm {statistics.median(seconds[1:]):.2f} s"


def report(workspace: Workspace) -> None:
    os.environ["EVALCORE_WORKSPACE"] = str(workspace.root)
    for file in sorted((app_file().parent / "pages").glob("*.py")):
        page = AppTest.from_file(str(app_file()), default_timeout=600).switch_page(f"pages/{file.name}")
        print(f"  {file.stem}: {timed(page.run)}", flush=True)
        assert not page.exception, page.exception
    for argument in ("status", "--help"):
        command = [sys.executable, "-m", "evalcore", argument]
        print(f"  evalcore {argument}: {timed(lambda: subprocess.check_output(command))}")  # noqa: B023


def main() -> None:
    os.environ["EVALCORE_IDLE_SECONDS"] = "1"
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        real = Workspace.at(f"{folder}/real")
        evalcore.run(study("real", 1, 1), workspace=real.root, data_dir=[*sys.argv, "../shared/data"][1])
        for runs in (500, 5000):
            workspace = Workspace.at(f"{folder}/{runs}")
            fill(real, workspace, runs)
            os.sync()  # or the first page would share the machine with the writing of these files
            print(f"{runs:,} runs")
            report(workspace)


if __name__ == "__main__":
    main()
