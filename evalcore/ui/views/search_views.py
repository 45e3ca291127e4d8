"""The parts of the Runs page that follow `settle` and `tune`."""

import pandas as pd
import streamlit as st

from evalcore.analysis.runs import by_cell
from evalcore.config.sweep import format_point
from evalcore.report.figures import search as figures
from evalcore.report.palette import Palette
from evalcore.report.sheet import Sheet
from evalcore.report.verdict_sentences import UNSEEN_FAILURES, settling_sentence
from evalcore.results.loading import Results
from evalcore.scheduler.progress import StudyState
from evalcore.search.trials import best_by_budget
from evalcore.store.resolved_inputs import cell_key
from evalcore.ui import show


def settling(results: Results, state: StudyState, palette: Palette) -> None:
    protocol_results = results.read()
    sheet = Sheet(protocol_results.table, verdicts=protocol_results.verdicts())
    primary = [verdict for verdict in sheet.verdicts if verdict.is_primary]
    st.header("Settling", anchor=False)
    if not primary:
        show.notes("The intervals show once the first seeds have finished.")
        return
    if looks := {verdict.recipe: found for verdict in primary if (found := protocol_results.earlier_looks(verdict))}:
        show.chart(figures.closing_intervals(looks, primary[0].baseline, palette), "settling")
        shade = " The grey band is the margin." if primary[0].margin else ""
        show.notes(
            f"The gap to {primary[0].baseline} on {sheet.short_title(primary[0].key)}, with an interval that holds "
            f"for all looks and all recipes at once.{shade}"
        )
    show.lines(*(settling_sentence(sheet, verdict, state.is_searching) for verdict in primary))
    show.notes(UNSEEN_FAILURES)


def tuning(results: Results, palette: Palette) -> None:
    st.header("Tuning", anchor=False)
    titles = {name: task.title for name, task in results.tasks.items()}
    curves = best_by_budget(results.trials)
    if len(curves):
        show.chart(figures.tuning_curves(curves, titles, palette), "tuning")
        show.notes("The best score among that many points, as the mean and range over their possible orders.")
    picks = results.resolved[results.name].picks
    records = []
    for (recipe, task), trials in by_cell(results.trials).items():
        index = picks.get(cell_key(recipe, task))
        point = "" if index is None else format_point(trials[0].cell.candidates[index].point)
        ended = f"{sum(trial.result is not None for trial in trials)} of {len(trials)}"
        records.append({"Recipe": recipe, "Task": titles[task], "Trials done": ended, "Picked": point})
    show.frame(pd.DataFrame(records))
