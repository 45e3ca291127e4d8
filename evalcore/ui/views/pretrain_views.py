"""Follow a pre-training, and evaluate its checkpoints."""

from functools import partial

import pandas as pd
import streamlit as st

from evalcore.analysis.scores import seed_band
from evalcore.analysis.series import by_step
from evalcore.config.cluster import Cluster
from evalcore.config.model_names import PRETRAINED
from evalcore.config.protocol import PROTOCOLS
from evalcore.data.catalogue import CATALOGUE
from evalcore.data.kind import kind_of
from evalcore.errors import EvalcoreError
from evalcore.planning import plan
from evalcore.pretraining import launching as pretraining
from evalcore.pretraining import report as figures
from evalcore.pretraining.config import checkpoint_folder
from evalcore.pretraining.launching import loss_curve
from evalcore.pretraining.report import pretrain_sentence
from evalcore.pretraining.series import series_of, series_study
from evalcore.report import words
from evalcore.report.figures import details
from evalcore.report.palette import Palette
from evalcore.report.sentences import series_sentence
from evalcore.report.sheet import Sheet
from evalcore.results.loading import Results
from evalcore.scheduler.daemon import ensure_scheduler
from evalcore.scheduler.launching import launch_with_free_name
from evalcore.store import files, pretrainings, studies
from evalcore.store.resolved_inputs import ResolvedInputs
from evalcore.store.workspace import Workspace
from evalcore.ui import actions, forms, labels, shell, show
from evalcore.ui.actions import ActionResult
from evalcore.ui.launch import data_folder, launching, study_form
from evalcore.ui.launch.cluster_form import cluster_form
from evalcore.ui.launch.draft import Draft, RecipeDraft
from evalcore.ui.launch.settings_form import settings_form
from evalcore.ui.views import gpu_views


def progress(workspace: Workspace, first: pretrainings.StoredPretraining, others: list[str]) -> None:
    stored = pretraining.current_state(workspace, first.name)
    if (stored.run, stored.status) != (first.run, first.status):
        st.rerun()
    warning = figures.divergence_warning(stored)
    if warning:
        show.alert(warning, "warning")
    else:
        show.lead(pretrain_sentence(stored))
    if stored.active:
        show.progress(stored.phase or "waiting", stored.fraction, f"{stored.fraction:.0%}")
        gpu_views.show_gpus(workspace)
    known = pretrainings.load_all(workspace)
    curves = {name: loss_curve(known[name]) for name in [stored.name, *others] if name in known}
    if any(map(len, curves.values())):
        show.chart(figures.pretraining_chart(curves, Palette(reversed(known))), "pretraining")
        show.notes("Perplexity is per token, so it compares only between models with one tokenizer and one corpus.")


def _stop(workspace: Workspace, stored: pretrainings.StoredPretraining) -> None:
    pretrainings.cancel(workspace, stored)


def _resume(workspace: Workspace, stored: pretrainings.StoredPretraining) -> None:
    pretrainings.resume(workspace, stored)
    ensure_scheduler(workspace)


def _fine_tune(name: str) -> ActionResult:
    """Add the model to the Launch form, beside whatever that holds."""
    if forms.current().draft is None:
        study_form.load_draft(Draft({"name": f"{name}-fine-tuned", "protocol": "gpt1"}))
    draft = forms.current().draft
    assert draft is not None
    if not any(PRETRAINED + name in recipe.models for recipe in draft.recipes):
        draft.add_recipes([RecipeDraft(models=[PRETRAINED + name])])
    return ActionResult(page="launch", chosen={"ask": "form"})


def buttons(workspace: Workspace, stored: pretrainings.StoredPretraining) -> None:
    def log() -> None:
        st.code(files.log_tail(workspace, stored.run) or "It has not started.", None, height=420)

    with st.container(horizontal=True):
        if stored.active:
            about = "It saves its state, and can be resumed from there."
            actions.button(
                "Stop", stored.run, partial(_stop, workspace, stored), icon=":material/stop_circle:", help=about
            )
        elif not stored.result:
            actions.button("Resume", stored.run, partial(_resume, workspace, stored), icon=":material/replay:")
        else:
            go = partial(_fine_tune, stored.name)
            actions.button("Fine-tune it", stored.run, go, type="primary", icon=":material/rocket_launch:")
        with st.popover("Log"):
            shell.live(log, 3 if stored.active else None)
        with st.popover("Settings"):
            st.json(stored.settings.model_dump(mode="json", exclude_none=True))


def checkpoints(stored: pretrainings.StoredPretraining) -> None:
    assert stored.result is not None
    rows = [
        {
            "step": step,
            "perplexity": stored.result.perplexity[step],
            "name as a model": f"{PRETRAINED}{stored.name}@{step}",
            "folder in the workspace": str((stored.folder / checkpoint_folder(step)).relative_to(Workspace.at().root)),
        }
        for step in stored.steps
    ]
    show.frame(pd.DataFrame(rows), decimals=1)


def series_form(workspace: Workspace, stored: pretrainings.StoredPretraining) -> None:
    way, chosen = st.columns([1, 4])
    zero_shot = not stored.is_masked and (
        way.selectbox("Evaluation", ["Zero-shot", "Fine-tuned"], **forms.persistent("way", "Zero-shot")) == "Zero-shot"
    )
    offered = [n for n, e in CATALOGUE.items() if (e.task.zero_shot if zero_shot else kind_of(e.task).suits_decoders)]
    kept = forms.persistent("zero_shot_tasks" if zero_shot else "fine_tuned_tasks", [])
    tasks = chosen.multiselect(
        "Tasks", offered, format_func=lambda n: CATALOGUE[n].task.title, select_all=False, **kept
    )
    data_dir = data_folder.ask_if_needed(workspace, tasks)
    settings = forms.current().series
    if not zero_shot:
        always = ("learning_rate", "batch_size", "epochs", "max_train_rows")
        settings_form(settings, PROTOCOLS["gpt1"].training, {}, always)
    if not tasks:
        show.notes("Pick tasks to evaluate every checkpoint on.")
        return
    ray, slurm = cluster_form()
    try:
        resolved = ResolvedInputs(data_dir=data_dir, **vars(Cluster.of(ray, slurm)))
        fields = {"training": None} if zero_shot else settings.fields()
        study = series_study(workspace, stored.name, tasks, seeds=[1, 2, 3], **fields)
        planned = launching.check(workspace, study, resolved)
    except EvalcoreError as error:
        launching.show_refusal(labels.error_text(error))
        return

    def evaluate() -> ActionResult:
        return ActionResult(
            f"Launched '{launch_with_free_name(workspace, plan.make_plan(workspace, study, resolved))}'."
        )

    with st.container(horizontal=True, vertical_alignment="center"):
        launching.show_plan(planned)
        actions.button("Evaluate every checkpoint", stored.run, evaluate, icon=":material/show_chart:")


def series_tallies(workspace: Workspace, name: str) -> dict[str, dict[str, int]]:
    counts = studies.status_counts(workspace)
    return {study: counts[study] for study in series_of(workspace, name) if study in counts}


def series_chart(workspace: Workspace, name: str) -> None:
    frames = []
    notes = []
    chances: dict[str, float | None] = {}
    for study, tally in series_tallies(workspace, name).items():
        protocol_results = Results.current(workspace, [study]).read()
        titles = {column.title: f"{column.title} ({column.detail})" for column in protocol_results.columns}
        chances |= {titles[column.title]: column.chance for column in protocol_results.columns}
        scores = by_step(protocol_results.runs, protocol_results.scores, name)
        lines = [f"{study} ({variant})" if variant else study for variant in scores["variant"]]
        points = scores.assign(line=lines, panel=scores["column"].map(titles))
        frames.append(seed_band(points, ["panel", "line", "step"], "value", protocol_results.protocol.centre))
        notes += Sheet(protocol_results.table).notes_in_words
        unfinished = [f"{count:,} {status}" for status, count in tally.items() if count and status != "done"]
        if unfinished:
            show.alert(f"{study}: {words.join_words(unfinished)}. The Runs page has them.", "info")
    if any(map(len, frames)):
        bands = pd.concat(frames)
        show.lead(series_sentence(bands))
        show.chart(details.by_step(bands, chances, Palette()), "series")
        show.notes(
            "A line has the scores of its study's table, and its band the range of the seeds.", *dict.fromkeys(notes)
        )
