"""What every run said of every example."""

from collections.abc import Iterator

import pandas as pd

from evalcore.analysis.marks import run_marks
from evalcore.reading import Reading
from evalcore.report.exports.csv import frame_csv
from evalcore.report.sheet import Sheet
from evalcore.store.files import DamagedRunError
from evalcore.tasks.kind import kind_of

_ANSWER = ("row", "label", "prediction", "right")


def to_predictions(sheet: Sheet, reading: Reading) -> Iterator[str]:
    """On the reported splits. `row` counts a split's rows from 0. It comes a run at a time."""
    for index, frame in enumerate(_frames(sheet, reading)):
        yield frame_csv(frame, header=not index)


def _frames(sheet: Sheet, reading: Reading) -> Iterator[pd.DataFrame]:
    results = reading.results
    for run in sheet.shown(reading.runs[reading.runs["result"].notna()]).itertuples():
        kind = kind_of(results.tasks[run.task])
        splits = {column.split.partition(":")[0] for column in sheet.columns if column.task.name == run.task}
        for split in sorted(splits & run.result["splits"].keys()):
            place = {"recipe": run.recipe, "task": run.task, "seed": run.seed, "split": split}
            if run.result.get("scores_only"):
                yield pd.DataFrame([place | dict.fromkeys(_ANSWER) | {"notes": "only its scores were imported"}])
                continue
            try:
                predictions = results.predictions(run.run, split)
            except DamagedRunError as error:
                yield pd.DataFrame([place | dict.fromkeys(_ANSWER) | {"notes": str(error)}])
                continue
            answers = kind.readable(predictions)[["label", "prediction"]]
            marks = [
                *map(str, run_marks(run.result, split) + run.marks),
                *(["reduced"] if run.reduced else []),
            ]
            notes = "; ".join(marks + (["collapsed"] if run.result["splits"][split]["collapsed"] else []))
            yield (
                pd.DataFrame(place | {"row": predictions["row"]})
                .join(answers.astype(object))
                .assign(right=kind.is_right(predictions), notes=notes)
            )
