"""What every run said of every example."""

import pandas as pd

from evalcore.analysis.examples import is_right
from evalcore.analysis.marks import run_marks
from evalcore.report.exports.csv import frame_csv
from evalcore.report.sheet import Sheet
from evalcore.results import Reading
from evalcore.store.files import DamagedRunError

_ANSWER = ("row", "label", "prediction", "right")


def to_predictions(sheet: Sheet, reading: Reading) -> str:
    """On the reported splits. `row` counts a split's rows from 0."""
    frames, results = [], reading.results
    for run in sheet.shown(reading.runs[reading.runs["result"].notna()]).itertuples():
        task = results.tasks[run.task]
        splits = {column.split.partition(":")[0] for column in sheet.columns if column.task.name == run.task}
        for split in sorted(splits & run.result["splits"].keys()):
            place = {"recipe": run.recipe, "task": run.task, "seed": run.seed, "split": split}
            try:
                own = results.predictions(run.run, split)
            except DamagedRunError as error:
                frames.append(pd.DataFrame([place | dict.fromkeys(_ANSWER) | {"notes": str(error)}]))
                continue
            answers = own[["label", "prediction"]]
            if task.kind == "span":
                answers = answers.assign(label=own["answers"].map(" | ".join))
            elif task.labels:
                answers = answers.map(task.labels.__getitem__)
            marks = [*map(str, run_marks(run.result, split) + getattr(run, "marks", ())), *["reduced"] * run.reduced]
            notes = "; ".join(marks + ["collapsed"] * run.result["splits"][split]["collapsed"])
            frames.append(
                pd.DataFrame(place | {"row": own["row"]})
                .join(answers.astype(object))
                .assign(right=is_right(task, own), notes=notes)
            )
    return frame_csv(pd.concat(frames)) if frames else ""
