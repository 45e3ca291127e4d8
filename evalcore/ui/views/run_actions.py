"""What the Runs and Seeds pages can do to a study."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import streamlit as st

from evalcore.analysis.runs import StudyRun
from evalcore.analysis.verdicts import Verdict
from evalcore.config.overrides import merge_settings
from evalcore.config.protocol import AVERAGE, PROTOCOLS
from evalcore.config.study import Study
from evalcore.planning.plan import make_plan
from evalcore.report import words
from evalcore.report.sheet import Sheet
from evalcore.report.verdict_sentences import UNSEEN_FAILURES, open_sentence
from evalcore.results.loading import Results
from evalcore.results.protocol_results import ProtocolResults
from evalcore.results.stored_runs import StoredRuns
from evalcore.scheduler import editing, retraining
from evalcore.scheduler.daemon import ensure_scheduler
from evalcore.scheduler.progress import StudyState
from evalcore.store import studies
from evalcore.store.resolved_inputs import parse_record
from evalcore.store.studies import MemberState, StudyRecord
from evalcore.store.workspace import Workspace
from evalcore.ui import actions, dialogs, show
from evalcore.ui.actions import ActionResult
from evalcore.ui.dialogs import dialog
from evalcore.ui.launch import data_folder, evaluation_set_form, launching
from evalcore.ui.launch.draft import RecipeDraft, last_trained_models
from evalcore.ui.launch.settings_form import recipe_form

_OPEN_SHOWN = 8


def _ids(runs: list[MemberState]) -> list[str]:
    return list(dict.fromkeys(run.run for run in runs))


def _cancel(workspace: Workspace, seen: StudyRecord, run_ids: list[str] | None) -> None:
    studies.cancel(workspace, seen.id, run_ids)


def _retry(workspace: Workspace, seen: StudyRecord, run_ids: list[str]) -> None:
    studies.retry(workspace, seen.id, run_ids)
    ensure_scheduler(workspace)


def _extend(workspace: Workspace, seen: StudyRecord, change: Callable[[Study], Study]) -> ActionResult:
    return _added(workspace, seen, lambda: editing.extend_study(workspace, seen, change))


def _added(workspace: Workspace, seen: StudyRecord, extend: Callable[[], object]) -> ActionResult:
    before = set(_ids(studies.members(workspace, seen.id, results=False)))
    extend()
    added = set(_ids(studies.members(workspace, seen.id, results=False))) - before
    return ActionResult(f"Added {words.pluralise(len(added), 'run')}.")


def buttons(workspace: Workspace, seen: StudyRecord, study: Study, state: StudyState) -> None:
    shown = (seen.id, seen.launched)
    unfinished = _ids(state.with_status("failed", "cancelled"))
    with st.container(horizontal=True, vertical_alignment="center"):
        more_seeds = partial(_extend, workspace, seen, partial(Study.with_more_seeds, count=2))
        cells = parse_record(workspace, seen)[1].cells(study)
        if not study.settle and editing.can_take_more_seeds(cells):
            actions.button("Add 2 seeds", shown, more_seeds, icon=":material/casino:")
        draft = RecipeDraft(models=last_trained_models(recipe.models for recipe in study.recipes))
        dialogs.button("Add a recipe", _new_recipe(workspace, seen, study, draft), icon=":material/add:")
        if editing.can_take_more_sets(cells):
            dialogs.button("Score on more data", _new_sets(workspace, seen, study), icon=":material/add:")
        if state.active:
            with st.popover("Cancel", icon=":material/stop_circle:"):
                st.write("Finished runs stay. A run that is in progress starts over if you retry it.")
                cancel = partial(_cancel, workspace, seen, None if state.is_searching else _ids(state.runs))
                actions.button("Cancel unfinished runs", shown, cancel, type="primary")
        if unfinished or state.search_error:
            retry = partial(_retry, workspace, seen, unfinished)
            actions.button(
                "Retry unfinished runs" if unfinished else "Go on", (shown, unfinished), retry, icon=":material/replay:"
            )
        if (
            len(study.seeds) > 1
            and not study.settle
            and any(run.seed in study.seeds for run in state.with_status("cancelled"))
        ):
            opens = _remove_seeds(workspace, seen, study, state)
            dialogs.button("Take out cancelled seeds", opens, icon=":material/remove:")
        st.page_link("pages/compare.py", label="Compare", icon=":material/arrow_forward:")


def of_one_run(workspace: Workspace, seen: StudyRecord, run: MemberState) -> None:
    if run.status in ("queued", "running"):
        actions.button("Cancel this run", (seen.id, run.run), partial(_cancel, workspace, seen, [run.run]))
    elif run.status != "done":
        actions.button("Retry this run", (seen.id, run.run), partial(_retry, workspace, seen, [run.run]))


@dialog("Add a recipe", width="large")
def _new_recipe(workspace: Workspace, seen: StudyRecord, study: Study, draft: RecipeDraft) -> None:
    show.notes(
        f"To '{seen.name}', on {words.pluralise(len(study.tasks), 'task')} with "
        f"{words.pluralise(len(study.seeds), 'seed')}."
    )
    recipe_form(
        draft,
        merge_settings(PROTOCOLS[study.protocol].training, study.training),
        parse_record(workspace, seen)[1].method_infos,
    )

    def add() -> ActionResult:
        former, resolved = parse_record(workspace, seen)
        plan = make_plan(workspace, former.changed(recipes=[*former.recipes, *draft.recipes()]), resolved)
        launching.refuse_copies(plan, already=[recipe.name for recipe in former.recipes])
        return _added(workspace, seen, lambda: editing.apply_plan(workspace, seen, plan))

    actions.button("Add and launch", seen.id, add, type="primary")


@dialog("Score on more data", width="medium")
def _new_sets(workspace: Workspace, seen: StudyRecord, study: Study) -> None:
    task, sets = evaluation_set_form.new_sets(workspace, study.tasks, study.evaluate_on)
    results = Results.current(workspace, [seen.name])
    trained = [run.final_result for run in results.done if run.task == task and run.run_type.is_fine_tuned]
    lost = sum(not result.has_weights for result in trained)
    if lost:
        time = words.format_duration(sum(result.seconds for result in trained if not result.has_weights))
        show.alert(f"{words.pluralise(lost, 'run')} kept no weights, and must train again. They took {time}.", "info")

    def add() -> ActionResult:
        former, resolved = parse_record(workspace, seen)
        resolved.data_dir = resolved.data_dir or data_folder.remembered(workspace)
        evaluate_on = former.evaluate_on | {task: former.evaluate_on.get(task, {}) | sets}
        plan = make_plan(workspace, former.changed(evaluate_on=evaluate_on), resolved)
        editing.apply_plan(workspace, seen, plan)
        return ActionResult(f"Added {words.join_words(sets)}. The table keeps its scores meanwhile.")

    actions.button("Add and launch", seen.id, add, type="primary", disabled=not sets)


@dialog("Take out cancelled seeds")
def _remove_seeds(workspace: Workspace, seen: StudyRecord, study: Study, state: StudyState) -> None:
    """Remove seeds that were cancelled. Other seeds are not offered, because they could be dropped for their scores."""
    cancelled = [seed for seed in study.seeds if any(run.seed == seed for run in state.with_status("cancelled"))]
    seeds = st.multiselect("Seeds", cancelled, [seed for seed in cancelled if seed != study.seeds[0]], select_all=False)
    runs = [run for run in state.runs if run.seed in seeds]
    done = sum(run.status == "done" for run in runs)
    show.notes(
        f"This takes {words.pluralise(len(runs), 'run')} out of '{seen.name}', of which {done:,} finished. "
        "Those stay stored, and come back with their seeds."
    )

    def remove() -> ActionResult:
        editing.remove_seeds(workspace, seen, seeds)
        return ActionResult(f"Took out {'seed' if len(seeds) == 1 else 'seeds'} {words.join_words(map(str, seeds))}.")

    actions.button("Take them out", (seen.id, seeds), remove, type="primary", disabled=not seeds)


def offer_to_retrain_outdated(results: Results) -> None:
    runs = retraining.outdated_of(results)
    if not runs:
        return

    def renew() -> ActionResult:
        queued = retraining.retrain_outdated(results)
        return ActionResult(f"Queued {words.pluralise(queued, 'run')}." if queued else "Nothing is outdated any more.")

    with st.container(horizontal=True, vertical_alignment="center"):
        reasons = "; ".join(dict.fromkeys(f"on {run.task}, {run.outdated.text}" for run in runs if run.outdated))
        amount = words.pluralise(len({run.run for run in runs}), "outdated run")
        show.alert(f"A later fix changes {amount}: {reasons}.", "warning")
        shown = [(record.id, record.launched) for record in results.records], [run.finished for run in runs]
        actions.button("Retrain them", shown, renew, icon=":material/replay:", type="primary")


def offer_to_retrain_mixed(results: Results) -> None:
    """Offer to retrain cells whose seeds come from different versions or precisions."""
    if not any(note.mark == "mixed" for run in results.runs for note in run.marks):
        return
    warning = "Some cells mix versions or precisions, which can make a false verdict. The notes name them."
    _offer_to_retrain(results, retraining.mismatched_seeds(results), warning)


def offer_to_measure_again(results: Results, runs: Sequence[StudyRun]) -> None:
    outdated = [run for run in runs if run.final_result.has_outdated_geometry]
    warning = (
        "Some of this geometry is outdated. An earlier evalcore measured it on 200 rows, so IsoScore and effective "
        "rank are too low, and it pooled the first token even where the head reads the mean. The scores still hold."
    )
    _offer_to_retrain(results, outdated, warning)


def _offer_to_retrain(results: Results, runs: Sequence[StudyRun], warning: str) -> None:
    def retrain() -> ActionResult:
        repeatable = {run.run for run in retraining.repeatable_runs(results)}
        retraining.retrain_runs(results, [run for run in runs if run.run in repeatable])
        return ActionResult(f"Queued {count}. Their old scores stay until the new ones arrive.")

    count = words.pluralise(len(runs), "run")
    if runs:
        with st.container(horizontal=True, vertical_alignment="center"):
            show.alert(warning, "warning")
            shown = [(run.run, run.finished) for run in runs]
            actions.button(f"Train {count} again", shown, retrain, icon=":material/replay:")


def settle(protocol_results: ProtocolResults, sheet: Sheet) -> None:
    """List the comparisons that are nearest to being settled, and offer the seeds that would settle the next."""
    verdicts = sheet.shown_verdicts
    still_open = sorted((v for v in verdicts if v.outcome == "not settled"), key=lambda v: v.seeds_needed or math.inf)
    if not still_open:
        has_verdicts = any(verdict.difference for verdict in verdicts)
        show.lead("No comparison with this baseline is open." if has_verdicts else "None has a verdict yet.")
    for verdict in still_open[:_OPEN_SHOWN]:
        show.alert(f"{verdict.recipe}: {open_sentence(sheet, verdict)}", "info")
    # The primary comparisons decide, if more seeds can settle one. Among those, it is the nearest.
    wanted = (_lacking_seeds(protocol_results, v) for v in sorted(still_open, key=lambda v: not v.is_primary))
    lacking = next(filter(None, wanted), None)
    if lacking:
        _next_seeds_button(protocol_results.whole.results, lacking)
    notes = [UNSEEN_FAILURES, *sheet.failure_bounds]
    if any(study.settle for study in protocol_results.results.studies):
        notes.append("This study adds seeds by itself. To allow more, launch it again with a higher limit.")
    elif any(verdict.seeds_needed for verdict in still_open):
        notes.append(
            "These numbers hold if the gap and the spread stay as they are, which is about an even chance. "
            "The seeds are added to every recipe and task of the study."
        )
    if still_open[_OPEN_SHOWN:]:
        notes.append(f"Also open: {words.pluralise(len(still_open) - _OPEN_SHOWN, 'more comparison')}.")
    show.notes(*notes)


def _runs_of_one_seed(whole: StoredRuns, index: int) -> list[StudyRun]:
    """Return the first seed's runs that each added seed would repeat. A run that two recipes share is listed once."""
    study = whole.studies[index]
    of_study = [run for run in (*whole.runs, *whole.helpers) if run.study == study.name]
    cells = [run.cell for run in of_study]
    per_seed = {(cell.recipe, cell.task) for cell in cells if cell.is_seeded and cell.in_table}
    per_seed |= {cell.source for cell in cells if cell.source and not cell.written.share_start}
    runs = [run for run in of_study if run.seed == study.seeds[0] and run.role != "trial"]
    return list({run.run: run for run in runs if (run.recipe, run.task) in per_seed}.values())


def _next_seeds_button(results: StoredRuns, lacking: dict[int, int]) -> None:
    more = [(results.records[index], count) for index, count in lacking.items()]
    new_runs = [run for index, count in lacking.items() for run in _runs_of_one_seed(results, index) * count]
    time = words.format_duration(sum(run.result.seconds for run in new_runs if run.result))
    seeds = words.pluralise(max(lacking.values()), "more seed")
    label = f"Queue {seeds}: {words.pluralise(len(new_runs), 'run')}, about {time} on one worker"
    shown = [(seen.id, seen.launched, count) for seen, count in more]
    actions.button(label, shown, partial(_add_seeds, results.workspace, more), type="primary")


def _lacking_seeds(protocol_results: ProtocolResults, verdict: Verdict) -> dict[int, int]:
    """Count the seeds that each study must add, by its index.

    A seed whose run failed or was cancelled does not count.
    """
    runs = [run for run in protocol_results.whole.runs if run.recipe in (verdict.recipe, verdict.baseline)]
    settles = any(study.settle for study in protocol_results.results.studies)
    if settles or not verdict.seeds_needed or any(run.run_type.is_imported for run in runs):
        return {}
    tasks = {column.task.name for column in protocol_results.columns if verdict.key in (AVERAGE, column.title)}
    runs = [run for run in runs if run.cell.is_seeded and run.task in tasks]
    lacking = {}
    for index, study in enumerate(protocol_results.results.studies):
        of_study = [run for run in runs if run.study == study.name]
        lost = len({run.seed for run in of_study if run.status in ("failed", "cancelled")})
        if of_study:
            count = verdict.seeds_needed - len(study.seeds) + lost
            if count > 0:
                lacking[index] = count
    return lacking


def _add_seeds(workspace: Workspace, more: list[tuple[StudyRecord, int]]) -> ActionResult:
    said = [_extend(workspace, seen, partial(Study.with_more_seeds, count=count)).message for seen, count in more]
    return ActionResult(" ".join(said), page="runs")
