"""The end of every short form: what the study will be, how long it takes, and the button."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import streamlit as st

from evalcore.config.cluster import Cluster
from evalcore.config.study import Study
from evalcore.config.sweep import format_setting
from evalcore.errors import EvalcoreError, unused_name
from evalcore.planning.plan import Plan
from evalcore.planning.time_limit import FittedStudy, fit_to_time
from evalcore.report import words
from evalcore.store import studies
from evalcore.store.resolved_inputs import ResolvedInputs
from evalcore.store.workspace import Workspace
from evalcore.ui import actions, forms, labels, show
from evalcore.ui.actions import ActionResult
from evalcore.ui.launch import data_folder, launching, study_form
from evalcore.ui.launch.cluster_form import cluster_form
from evalcore.ui.launch.draft import Draft


def finish(
    workspace: Workspace,
    make_study: Callable[[], Study],
    seconds: float | None = None,
    may_probe: bool = False,
    may_train: bool = True,
    name: str = "",
) -> None:
    """With `seconds`, the study's seeds and settings are chosen to fit that time."""
    about = st.container()
    try:
        study = make_study()
        data_dir = data_folder.ask_if_needed(workspace, study.tasks)
        name = name or words.join_words(map(labels.task_title, study.tasks), 2)[:100]
        name = unused_name(name, studies.names(workspace))
        with st.expander("Name, and where it runs" if may_train else "Name"):
            typed = st.text_input("Study name", placeholder=name, **forms.persistent("question_name", ""))
            cluster = Cluster.of(*cluster_form()) if may_train else Cluster()
        study = study.changed(name=typed.strip() or name)
        given = ResolvedInputs(data_dir=data_dir, ray=cluster.ray, slurm=cluster.slurm)
        fit = partial(_fit, study, seconds, launching.quick_planner(workspace, given), may_probe)
        fitted = launching.in_background((study, given, seconds), fit)
    except EvalcoreError as error:
        with st.bottom:
            launching.show_refusal(labels.error_text(error, name="Study name"))
        return

    def open_in_full_form() -> ActionResult:
        study_form.load_draft(Draft.of((fitted or fit()).plan.study))
        return ActionResult(chosen={"ask": "form"})

    def launch() -> ActionResult:
        # If the check is still going on, the user has not seen what fits the time. So the next page says it.
        chosen = fitted or fit()
        launched = launching.launch_or_ask(workspace, chosen.plan.study, given)
        return launched if fitted else replace(launched, message=_how_it_fits(chosen, seconds))

    with st.bottom:
        with st.container():
            if fitted and _how_it_fits(fitted, seconds):
                show.alert(_how_it_fits(fitted, seconds), "info")
        with launching.launch_bar(workspace, fitted.plan if fitted else None, launch):
            actions.button("Open in the full form", (), open_in_full_form, type="tertiary")
    if fitted:
        with about:
            study_form.warn_about_data(fitted.plan)
            study_form.describe_plan(fitted.plan)


def _fit(study: Study, seconds: float | None, plan_of: Callable[[Study], Plan], may_probe: bool) -> FittedStudy:
    return FittedStudy(plan_of(study)) if seconds is None else fit_to_time(study, seconds, plan_of, may_probe)


def _how_it_fits(fitted: FittedStudy, seconds: float | None) -> str:
    """Say what is compared, where the time that the user can wait has decided it."""
    plan = fitted.plan
    trained = [spec.training for spec in plan.specs if spec.run_type.is_fine_tuned]
    sentences = []
    if fitted.fine_tuning_seconds:
        sentences.append(
            f"Fine-tuning would take about {words.format_duration(fitted.fine_tuning_seconds)}. So each model stays "
            "frozen, and a linear model learns from its states: a probe. To fine-tune, choose more time."
        )
    elif seconds and trained:
        # Only what all of them share is said here. The list of differences has the rest.
        sentence = f"Each model is fine-tuned with {len(plan.study.seeds)} seeds"
        if len({settings.epochs for settings in trained}) == 1:
            sentence += f", for {words.pluralise(trained[0].epochs, 'epoch')}"
        if plan.study.tune:
            sentence += f", at the best of {len(plan.study.tune['learning_rate'])} learning rates"
        elif len({settings.learning_rate for settings in trained}) == 1:
            sentence += f" at a learning rate of {format_setting(trained[0].learning_rate)}"
        sentences.append(f"{sentence}.")
    if seconds and plan.seconds > seconds:
        sentences.append("Even the fewest runs that give a verdict take longer than you can wait.")
    return " ".join(sentences)
