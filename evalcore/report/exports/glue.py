"""A submission for the GLUE leaderboard: a zip with a TSV file for each test set."""

import io
import zipfile
from typing import Any

import pandas as pd

from evalcore.errors import EvalcoreError
from evalcore.reading import Reading
from evalcore.spec.checkpoint import TFIDF
from evalcore.spec.study import Study
from evalcore.spec.sweep import Cell
from evalcore.store import files
from evalcore.tasks.submission import SUBMITTED_TASKS, TEST_SETS


def best_runs(reading: Reading, recipe: str) -> pd.DataFrame:
    """For each GLUE task, the recipe's finished run with the best validation score. Test scores play no part."""
    runs, tasks = reading.runs, reading.results.tasks
    runs = runs[(runs["recipe"] == recipe) & runs["task"].isin(SUBMITTED_TASKS)]
    runs = runs.loc[[bool(result and result["splits"] and not result.get("imported")) for result in runs["result"]]]
    merit = [run.result["splits"]["validation"]["metrics"][tasks[run.task].metrics[0]] for run in runs.itertuples()]
    return runs.assign(merit=merit).sort_values("merit", ascending=False, kind="stable").drop_duplicates("task")


def is_ready(runs: pd.DataFrame) -> bool:
    return len(runs) > 0 and all(settings.predict_test for settings in runs["settings"])


def lacking(runs: pd.DataFrame) -> list[str]:
    """The leaderboard wants all of its files."""
    return [f"{name}.tsv" for name, test_set in TEST_SETS.items() if test_set.task not in set(runs["task"])]


def to_glue(reading: Reading, recipe: str) -> bytes:
    runs = best_runs(reading, recipe)
    if not is_ready(runs):
        raise EvalcoreError(f"'{recipe}' has not predicted GLUE's test sets. Launch it with predict_test: true.")
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for run in runs.itertuples():
            task, folder = reading.results.tasks[run.task], reading.results.files[run.run].folder
            for name, rows in files.read_table(folder, "submission").groupby("file"):
                if len(rows) != TEST_SETS[name].rows:
                    raise EvalcoreError(
                        f"The test set of {name} has {len(rows):,} rows, not the official {TEST_SETS[name].rows:,}."
                    )
                values = rows["prediction"]
                if task.score_range:
                    values = values.clip(*task.score_range).map("{:z.3f}".format)
                elif TEST_SETS[name].by_name:
                    values = values.map(task.labels.__getitem__)
                lines = (f"{index}\t{value}\n" for index, value in enumerate(values))
                archive.writestr(f"{name}.tsv", "".join(["index\tprediction\n", *lines]))
    return content.getvalue()


def _in_full(cell: Cell) -> dict[str, Any]:
    if cell.model == TFIDF:
        return cell.written.model_dump(exclude_defaults=True)
    start = {"start_from": cell.source[1]} if cell.source else {}
    return cell.training.model_dump() | {"tokenizer": cell.written.tokenizer} | start


def submission_study(reading: Reading, recipe: str) -> Study:
    """The same recipe on its GLUE tasks, with the test sets predicted too."""
    runs = best_runs(reading, recipe)
    # Given in full, so that no protocol has anything to add.
    per_task = {
        run.task: _in_full(run.cell) | {"predict_test": True, "keep_weights": False} for run in runs.itertuples()
    }
    tasks, study = list(per_task), next(s for s in reading.results.studies if s.name == runs["study"].iloc[0])
    cells = {(cell.recipe, cell.task): cell for cell in reading.results.pins[study.name].cells(study)}
    for cell in runs["cell"]:
        while cell.source:
            cell = cells[cell.source]
            if cell.task in tasks and _in_full(cell) != _in_full(runs.loc[runs["task"] == cell.task, "cell"].iloc[0]):
                raise EvalcoreError(
                    f"'{recipe}' starts from '{cell.recipe}'. Launch the study with predict_test: true."
                )
            per_task.setdefault(cell.task, _in_full(cell))
    return Study(
        name=f"{recipe[:170]}, GLUE submission",
        tasks=tasks,
        data={name: source for name, source in study.data.items() if name in per_task},
        methods=study.methods,
        seeds=study.seeds[:1],
        reduced=bool(runs["reduced"].any()),
        recipes=[{"name": recipe[:200], "model": runs["model"].iloc[0], "per_task": per_task}],
    )
