"""Following a pre-training, and evaluating its checkpoints."""

import pandas as pd
import streamlit as st

from evalcore.analysis.series import by_step
from evalcore.errors import EvalcoreError
from evalcore.jobs import plan, pretraining
from evalcore.jobs.daemon import ensure_scheduler
from evalcore.report import words
from evalcore.report.figures import pretraining as figures
from evalcore.report.palette import Palette
from evalcore.report.sentences import pretrain_sentence
from evalcore.report.sheet import Sheet
from evalcore.results import Results
from evalcore.spec.pretraining import PRETRAINED, checkpoint_folder
from evalcore.spec.protocol import PROTOCOLS
from evalcore.store import files, pretrainings, studies
from evalcore.store.pins import Pins
from evalcore.store.workspace import Workspace
from evalcore.tasks.catalogue import CATALOGUE
from evalcore.ui import card_views, show
from evalcore.ui.draft import Draft, RecipeDraft, Settings
from evalcore.ui.launch_form import open_draft
from evalcore.ui.settings_form import settings_form


def progress(workspace: Workspace, first: pretrainings.Stored, others: list[str]) -> None:
    stored = pretraining.look(workspace, first.name)
    if stored.status != first.status:
        st.rerun()
    show.lead(pretrain_sentence(stored))
    if stored.active:
        show.progress(stored.phase or "waiting", stored.fraction, f"{stored.fraction:.0%}")
        card_views.cards(workspace)
    known = pretrainings.every(workspace)
    curves = {name: _curve(known[name]) for name in [stored.name, *others]}
    if any(map(len, curves.values())):
        show.chart(figures.progress(curves, Palette(reversed(known))), "pretraining")
        show.notes("Perplexity is per token, so it compares only between models with one tokenizer and one corpus.")


def _curve(stored: pretrainings.Stored) -> pd.DataFrame:
    return files.read_table(stored.folder, "curve") if stored.result else pd.DataFrame(stored.curve)


def _stop(workspace: Workspace, name: str) -> None:
    pretrainings.cancel(workspace, name)


def _resume(workspace: Workspace, name: str) -> None:
    pretrainings.resume(workspace, name)
    ensure_scheduler(workspace)


def actions(workspace: Workspace, stored: pretrainings.Stored) -> None:
    with st.container(horizontal=True):
        if stored.active:
            st.button(
                "Stop",
                icon=":material/stop_circle:",
                on_click=_stop,
                args=[workspace, stored.name],
                help="It can be resumed from its last saved state.",
            )
        elif not stored.result:
            st.button("Resume", icon=":material/replay:", on_click=_resume, args=[workspace, stored.name])
        elif st.button("Fine-tune it", type="primary", icon=":material/rocket_launch:"):
            recipes = [RecipeDraft(models=[PRETRAINED + stored.name])]
            open_draft(Draft(f"{stored.name}-fine-tuned", "gpt1", recipes=recipes))
        with st.popover("Log"):
            st.code(files.log_tail(workspace, stored.run) or "It has not started.", None, height=420)
        with st.popover("Settings"):
            st.json({name: value for name, value in stored.settings.items() if value is not None})


def checkpoints(stored: pretrainings.Stored) -> None:
    assert stored.result is not None
    rows = [
        {
            "step": step,
            "perplexity": stored.result["perplexity"][str(step)],
            "name as a model": f"{PRETRAINED}{stored.name}@{step}",
            "folder": str(stored.folder / checkpoint_folder(step)),
        }
        for step in stored.steps
    ]
    show.frame(pd.DataFrame(rows), decimals=1)


def series_form(workspace: Workspace, stored: pretrainings.Stored) -> None:
    way, chosen, folder = st.columns([1, 2, 2])
    zero_shot = way.selectbox("Evaluation", ["Zero-shot", "Fine-tuned"]) == "Zero-shot"
    offered = [n for n, e in CATALOGUE.items() if (e.task.zero_shot if zero_shot else e.task.kind != "span")]
    tasks = chosen.multiselect("Tasks", offered, format_func=lambda name: CATALOGUE[name].task.title, select_all=False)
    data_dir = folder.text_input("Data folder", plan.data_folder(None) or "", placeholder="None: download from the hub")
    settings: Settings = st.session_state.setdefault("series_settings", Settings())
    if not zero_shot:
        always = ("learning_rate", "batch_size", "epochs", "max_train_rows")
        settings_form(settings, PROTOCOLS["gpt1"].training, always)
    if st.button("Evaluate every checkpoint", disabled=not tasks, icon=":material/show_chart:"):
        try:
            fields = {} if zero_shot else settings.fields()
            study = pretraining.series_study(workspace, stored.name, tasks, fields.get("training"), [1, 2, 3])
            with st.spinner("Checking …"):
                pins = Pins(data_dir=plan.data_folder(data_dir.strip()))
                plan.launch(workspace, plan.make_plan(workspace, study.changed(per_task=fields.get("per_task")), pins))
        except EvalcoreError as error:
            show.alert(str(error))
        else:
            st.rerun()


def series_studies(workspace: Workspace, name: str) -> dict[str, dict[str, int]]:
    """The tally of each series of this pre-training."""
    names = [pretraining.series_name(name, zero_shot) for zero_shot in (True, False)]
    return {study: tally for study, tally in studies.counts(workspace).items() if study in names}


def series_chart(workspace: Workspace, name: str) -> None:
    frames, notes = [], []
    for study, tally in sorted(series_studies(workspace, name).items()):
        reading = Results.load(workspace, [study]).read()
        titles = {column.title: f"{column.title} ({column.detail})" for column in reading.columns}
        scores = by_step(reading.runs, reading.scores, name)
        frames.append(scores.assign(line=study, panel=scores["column"].map(titles)))
        notes += Sheet(reading.table).notes
        if unfinished := sum(tally.values()) - tally["done"]:
            show.alert(f"{study}: {words.count(unfinished, 'run')} not done. The Runs page has them.", "info")
    if any(map(len, frames)):
        show.chart(figures.series(pd.concat(frames), Palette()), "series")
        show.notes("A line is the mean over seeds, and its band their range.", *dict.fromkeys(notes))
