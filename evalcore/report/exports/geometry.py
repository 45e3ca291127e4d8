"""Every measure of every run's hidden states."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from evalcore.analysis.runs import StudyRun, group_by
from evalcore.config.geometry_columns import COLUMN_MEASURES
from evalcore.data.kind_display import display_of
from evalcore.errors import EvalcoreError
from evalcore.report.exports.csv import frame_csv
from evalcore.report.sheet import Sheet
from evalcore.results.extra_columns import read_user_metric
from evalcore.results.protocol_results import ProtocolResults
from evalcore.results.stored_runs import StoredRuns
from evalcore.runs.kept_states import unpack_states

_PLACE = ["recipe", "task", "seed", "moment", "progress", "tokens", "layer", "points"]


def geometry_frame(results: StoredRuns, runs: Sequence[StudyRun]) -> pd.DataFrame:
    """Return a row for each run, snapshot, kind of tokens and layer. `reported` marks the model that was scored."""
    frames = []
    for task, of_task in group_by((run for run in runs if run.final_result.has_geometry), lambda run: run.task).items():
        frame, problems = results.snapshots(of_task, list(COLUMN_MEASURES))
        if problems:
            raise EvalcoreError(problems[0])
        is_trained = frame["run"].isin(frame.loc[frame["moment"] == "after", "run"])
        frame = frame.assign(task=task, reported=(frame["moment"] == "after") | ~is_trained)
        outdated = [run.run for run in of_task if run.final_result.has_outdated_geometry]
        frames.append(_with_own_measures(results, frame, task).assign(outdated=frame["run"].isin(outdated)))
    if not frames:
        raise EvalcoreError("This needs a finished run whose hidden states were measured.")
    whole = pd.concat(frames, ignore_index=True)
    last = ["reported", "outdated", "run"]
    return whole[[*_PLACE, *COLUMN_MEASURES, *whole.columns.drop([*_PLACE, *COLUMN_MEASURES, *last]), *last]]


def _with_own_measures(results: StoredRuns, frame: pd.DataFrame, task: str) -> pd.DataFrame:
    places = pd.MultiIndex.from_frame(frame[["run", "tokens", "layer"]])
    for name, code in results.extra_columns[task].user_metrics.items():
        values: dict[tuple, float] = {}
        for run in frame["run"].unique() if code.takes_states else ():
            with suppress(EvalcoreError):  # The table's notes say why it is missing.
                table = read_user_metric(code, results.files[run].folder)
                values |= {(run, *place): value for *place, value in zip(*table.values(), strict=True)}
        if code.takes_states:
            frame = frame.assign(
                **{name: np.where(frame["reported"], [values.get(at, np.nan) for at in places], np.nan)}
            )
    return frame


def to_geometry(sheet: Sheet, protocol_results: ProtocolResults) -> str:
    done = [run for run in protocol_results.runs if run.result]
    without_scores = [run for run in done if not run.run_type.has_scores]
    scored = sheet.shown(run for run in done if run.run_type.has_scores)
    return frame_csv(geometry_frame(protocol_results.results, [*scored, *without_scores]))


def states_frame(
    results: StoredRuns, recipe: str | None, task: str | None, seed: int | None, layer: int, tokens: str
) -> pd.DataFrame:
    """Return one layer's kept states of one run."""
    runs = results.measured
    if not runs:
        raise EvalcoreError("This needs a finished run whose hidden states were measured.")
    for what, asked in {"recipe": recipe, "task": task, "seed": seed}.items():
        known = list(dict.fromkeys(getattr(run, what) for run in runs))
        is_clear = asked in known or (asked is None and (what == "seed" or len(known) == 1))
        if not is_clear:
            raise EvalcoreError(f"Name a {what} that has states: {', '.join(map(str, known))}.")
        runs = [run for run in runs if asked in (None, getattr(run, what))]
    table = results.states(runs[0], tokens).set_index("layer")
    place = layer if layer >= 0 else table.index[-1] + 1 + layer
    if place not in table.index:
        raise EvalcoreError(f"This run has the states of the layers {', '.join(map(str, table.index))}.")

    record = table.loc[place]
    schema = results.tasks[runs[0].task]
    rows = display_of(schema).readable(results.examples(runs[0].run, schema.main_split)).loc[record["rows"]]
    index = rows.filter(["text", "text2", "label"]).rename_axis("row").reset_index()
    if tokens == "all":
        index = index.assign(position=record["positions"], token_id=record["token_ids"])
    return pd.DataFrame(unpack_states(record), pd.MultiIndex.from_frame(index))
