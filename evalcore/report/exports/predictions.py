"""Every run's prediction for every example."""

from collections.abc import Iterator

import pandas as pd

from evalcore.data.kind_display import display_of
from evalcore.data.kind_scorer import scorer_of
from evalcore.report.exports.csv import frame_csv
from evalcore.report.sheet import Sheet
from evalcore.results.protocol_results import ProtocolResults
from evalcore.store.files import DamagedRunError

_ANSWER = ("row", "label", "prediction", "right")


def to_predictions(sheet: Sheet, protocol_results: ProtocolResults) -> Iterator[str]:
    """Yield the predictions on the reported splits as CSV, one run at a time. `row` counts a split's rows from 0."""
    for index, frame in enumerate(_frames(sheet, protocol_results)):
        yield frame_csv(frame, header=not index)


def _frames(sheet: Sheet, protocol_results: ProtocolResults) -> Iterator[pd.DataFrame]:
    results = protocol_results.results
    for run in sheet.shown(run for run in protocol_results.runs if run.result):
        task = results.tasks[run.task]
        splits = {column.split.partition(":")[0] for column in sheet.columns if column.task.name == run.task}
        for split in sorted(splits & run.final_result.splits.keys()):
            place = {"recipe": run.recipe, "task": run.task, "seed": run.seed, "split": split}
            if not run.run_type.has_predictions:
                yield pd.DataFrame([place | dict.fromkeys(_ANSWER) | {"notes": "only its scores were imported"}])
                continue
            try:
                predictions = results.predictions(run.run, split)
            except DamagedRunError as error:
                yield pd.DataFrame([place | dict.fromkeys(_ANSWER) | {"notes": str(error)}])
                continue
            answers = display_of(task).readable(predictions)[["label", "prediction"]]
            marks = [
                *map(str, run.marks_on(split)),
                *(["reduced"] if run.reduced else []),
            ]
            notes = "; ".join(marks + (["collapsed"] if run.final_result.splits[split].collapsed else []))
            yield (
                pd.DataFrame(place | {"row": predictions["row"]})
                .join(answers.astype(object))
                .assign(right=scorer_of(task).is_right(predictions), notes=notes)
            )
