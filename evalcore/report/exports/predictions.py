"""Every run's prediction for every example, beside that example."""

from collections.abc import Iterator
from functools import cache

import pandas as pd

from evalcore.analysis.runs import StudyRun
from evalcore.data.dataset import Dataset
from evalcore.data.kind import kind_of
from evalcore.data.kind_display import display_of
from evalcore.data.kind_scorer import scorer_of
from evalcore.data.task import Task
from evalcore.report.exports.csv import frames_csv
from evalcore.report.sheet import Sheet
from evalcore.results.protocol_results import ProtocolResults
from evalcore.store.files import DamagedRunError

_COLUMNS = ("recipe", "task", "seed", "split", "row", "label", "prediction", "right", "notes")
_TEXTS = ("text", "text2", "options")


def to_predictions(sheet: Sheet, protocol_results: ProtocolResults) -> Iterator[str]:
    """Yield the predictions as CSV, one run at a time."""
    return frames_csv(prediction_frames(sheet, protocol_results))


def prediction_frames(sheet: Sheet, protocol_results: ProtocolResults) -> Iterator[pd.DataFrame]:
    """Yield a frame for each run and reported split. All have the same columns. `row` counts a split's rows from 0."""
    results = protocol_results.results
    wanted = []
    datasets: dict[tuple[str, str, str], Dataset] = {}
    for run in sheet.shown(run for run in protocol_results.runs if run.result):
        columns = [part for one in sheet.columns if one.task.name == run.task for part in one.averages or [one]]
        columns = [column for column in columns if column.has_rows]
        for split in sorted({column.split.partition(":")[0] for column in columns} & run.final_result.splits.keys()):
            wanted.append((run, split))
            if run.run_type.has_predictions and (run.study, run.task, split) not in datasets:
                schema = {"task": results.schema(run.run, split)}
                datasets[run.study, run.task, split] = results.dataset(run.run, split).model_copy(update=schema)

    @cache
    def examples(study: str, task: str, split: str) -> pd.DataFrame:
        data = datasets[study, task, split]
        return example_columns(data, split, _COLUMNS) if split in data.rows else pd.DataFrame()

    texts = [name for key in datasets for name in examples(*key)]
    classes = [name for data in datasets.values() for name in _probability_columns(data.task)]
    header = list(dict.fromkeys([*_COLUMNS, *texts, *classes]))
    for run, split in wanted:
        frame = _predictions(protocol_results, run, split)
        if "row" in frame:
            frame = frame.join(examples(run.study, run.task, split), on="row")
        yield frame.reindex(columns=header)


def example_columns(data: Dataset, split: str, taken: tuple[str, ...]) -> pd.DataFrame:
    """Return each row's texts, the other columns of the user's file, such as its id, and its `file` and `line`.

    A column whose name is `taken` gets another.
    """
    rows = data.read(split).filter(_TEXTS)
    if "options" in rows:
        rows["options"] = rows["options"].map(list)
    origins = data.read_origins(split).filter(["file", "line"]).astype(object)
    reserved = {*taken, *_TEXTS, *origins, *_probability_columns(data.task)}
    others = data.read_other_columns(split).rename(columns=lambda name: f"{name} (yours)" if name in reserved else name)
    return rows.join(others).join(origins)


def _probability_columns(task: Task) -> list[str]:
    has_them = kind_of(task).has_classes or kind_of(task).has_one_class
    return [f"probability {label}" for label in task.spelt_labels] if has_them else []


def _predictions(protocol_results: ProtocolResults, run: StudyRun, split: str) -> pd.DataFrame:
    results = protocol_results.results
    place = {"recipe": run.recipe, "task": run.task, "seed": run.seed, "split": split}
    if not run.run_type.has_predictions:
        return pd.DataFrame([place | {"notes": "only its scores were imported"}])
    try:
        predictions = results.predictions(run.run, split)
        probabilities = results.probabilities(run.run, split)
    except DamagedRunError as error:
        return pd.DataFrame([place | {"notes": str(error)}])
    task = results.schema(run.run, split)
    notes = [*map(str, run.marks_on(split)), *(["reduced"] if run.reduced else [])]
    notes += ["collapsed"] if run.final_result.splits[split].collapsed else []
    frame = (
        pd.DataFrame(place | {"row": predictions["row"]})
        .join(display_of(task).readable(predictions)[["label", "prediction"]].astype(object))
        .assign(right=scorer_of(task).is_right(predictions), notes="; ".join(notes))
    )
    return (
        frame if probabilities is None else frame.join(pd.DataFrame(probabilities, columns=_probability_columns(task)))
    )
