"""A submission for the GLUE leaderboard: a zip with a TSV file for each test set."""

import io
import zipfile
from typing import Any

from evalcore.analysis.runs import StudyRun, first_of_each_cell
from evalcore.config.study import Study
from evalcore.config.sweep import Cell
from evalcore.data.submission import SUBMITTED_TASKS, TEST_SETS
from evalcore.errors import EvalcoreError
from evalcore.results.protocol_results import ProtocolResults
from evalcore.store import files


def best_runs(protocol_results: ProtocolResults, recipe: str) -> list[StudyRun]:
    """Return the recipe's run with the best validation score on each GLUE task. Test scores play no part."""
    tasks = protocol_results.results.tasks
    runs = [
        run
        for run in protocol_results.runs
        if run.recipe == recipe and run.task in SUBMITTED_TASKS
        if run.result and run.result.splits and not run.run_type.is_imported
    ]
    runs.sort(key=lambda run: -run.final_result.splits["validation"].metrics[tasks[run.task].metrics[0]])
    return first_of_each_cell(runs)


def is_ready(runs: list[StudyRun]) -> bool:
    return bool(runs) and all(run.settings.predict_test for run in runs)


def lacking(runs: list[StudyRun]) -> list[str]:
    """Return the files that the leaderboard wants and these runs do not give."""
    tasks = {run.task for run in runs}
    return [f"{name}.tsv" for name, test_set in TEST_SETS.items() if test_set.task not in tasks]


def to_glue(protocol_results: ProtocolResults, recipe: str) -> bytes:
    runs = best_runs(protocol_results, recipe)
    if not is_ready(runs):
        raise EvalcoreError(f"'{recipe}' has not predicted GLUE's test sets. Launch it with predict_test: true.")
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for run in runs:
            task = protocol_results.results.tasks[run.task]
            folder = protocol_results.results.files[run.run].folder
            for name, rows in files.read_run_table(folder, "submission").groupby("file"):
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
    if not cell.run_type.uses_transformer:
        return cell.written.model_dump(exclude_defaults=True)
    start = {"start_from": cell.source[1], "share_start": cell.written.share_start} if cell.source else {}
    return cell.training.as_written() | {"tokenizer": cell.written.tokenizer} | start


def submission_study(protocol_results: ProtocolResults, recipe: str) -> Study:
    """Build a study of the same recipe on its GLUE tasks that also predicts the test sets."""
    runs = best_runs(protocol_results, recipe)
    # Give every setting, so that no protocol adds its own.
    per_task = {run.task: _in_full(run.cell) | {"predict_test": True, "keep_weights": False} for run in runs}
    tasks = list(per_task)
    study = next(s for s in protocol_results.results.studies if s.name == runs[0].study)
    cells = {(cell.recipe, cell.task): cell for cell in protocol_results.results.resolved[study.name].cells(study)}
    submitted = {run.task: run.cell for run in runs}
    for cell in submitted.values():
        while cell.source:
            cell = cells[cell.source]
            if cell.task in tasks and _in_full(cell) != _in_full(submitted[cell.task]):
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
        reduced=any(run.reduced for run in runs),
        recipes=[{"name": recipe[:200], "model": runs[0].model, "per_task": per_task}],
    )
