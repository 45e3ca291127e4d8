"""The Launch page's form."""

import copy
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import streamlit as st

from evalcore.config.checkpoint import TFIDF
from evalcore.config.cluster import Cluster
from evalcore.config.method_info import MethodInfo
from evalcore.config.overrides import flatten_settings
from evalcore.config.protocol import AVERAGE, PROTOCOLS
from evalcore.config.study import Study
from evalcore.config.study_file import PRESET_TITLES, parse_study, preset
from evalcore.data.catalogue import CATALOGUE
from evalcore.data.kind import kind_named
from evalcore.data.readers.text import decode_file
from evalcore.errors import EvalcoreError
from evalcore.planning.plan import data_folder
from evalcore.scheduler.editing import inherited_code, inherited_inputs, is_available
from evalcore.store import studies
from evalcore.store.resolved_inputs import ResolvedInputs, parse_record
from evalcore.store.workspace import Workspace
from evalcore.ui import actions, choices, forms, show
from evalcore.ui.launch import import_forms, user_code_form, user_data_form
from evalcore.ui.launch.draft import Draft, RecipeDraft, Settings
from evalcore.ui.launch.settings_form import recipe_form, settings_form
from evalcore.ui.selection import PROTOCOL_HELP, PROTOCOL_TITLES

_STORED = "stored:"


def starting_point(workspace: Workspace) -> Draft:
    """Draw the choice of a starting point, and return the draft. It survives a reload and a visit to another page."""
    kept = forms.current()
    titles = (
        PRESET_TITLES | {"empty": "An empty study"} | {_STORED + n: f"Stored: {n}" for n in studies.names(workspace)}
    )
    if kept.draft is None:
        _start_from(workspace, next(iter(titles)))
    state = st.session_state
    if asked := state.pop("start_asked", None):
        _start_from(workspace, asked)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        state["start"] = kept.start if kept.start in titles else None
        st.selectbox(
            "Start from",
            list(titles),
            None,
            format_func=titles.__getitem__,
            placeholder="The form below",
            width=380,
            **choices.watch("start", state["start"], lambda new: state.update(start_asked=new)),
        )
        with st.popover("Open a study file", icon=":material/upload_file:"):
            upload = st.file_uploader("A study file", ["yaml", "yml"], max_upload_size=1, label_visibility="collapsed")
    if upload and state.get("opened") != upload.file_id:
        try:
            load_draft(Draft.of(parse_study(decode_file(upload.getvalue(), upload.name), upload.name)))
            state["opened"] = upload.file_id
            st.rerun()
        except EvalcoreError as error:
            show.alert(str(error))
    assert kept.draft is not None
    return kept.draft


def _start_from(workspace: Workspace, start: str) -> None:
    if start.startswith(_STORED):
        record = studies.load_record(workspace, start.removeprefix(_STORED))
        study, resolved = parse_record(workspace, record)
        load_draft(replace(Draft.of(study), origin=record.id), start)
        if resolved.data_dir and is_available(resolved.data_dir):
            forms.current().data_dir = resolved.data_dir
    else:
        load_draft(Draft() if start == "empty" else Draft.of(preset(start)), start)


def load_draft(draft: Draft, start: str = "") -> None:
    """Put a draft into the Launch form."""
    kept = forms.current()
    kept.draft, kept.start = draft, start


def known_inputs(
    workspace: Workspace, draft: Draft, study: Study, data_dir: str | None, place: Cluster
) -> ResolvedInputs:
    """Return the inputs that a launch need not look up."""
    resolved = ResolvedInputs()
    if draft.origin is not None:
        with suppress(studies.MissingStudyError):  # The check will then say which file is missing.
            resolved = inherited_inputs(workspace, draft.origin, study)
    code = inherited_code(workspace, draft.origin, study.methods, study.metrics)
    return resolved.model_copy(
        update={
            "data_dir": data_dir,
            "ray": place.ray,
            "slurm": place.slurm,
            "methods": code.methods,
            "metrics": code.metrics,
        }
    )


def study_form(draft: Draft) -> str | None:
    """Draw the study's name, protocol, seeds and tasks. Return the data folder."""
    key, kept = draft.settings.key, forms.current()
    name, protocol, seeds = st.columns([2, 1, 1])
    draft.name = name.text_input("Study name", draft.name, key=f"{key}.study")
    draft.protocol = protocol.selectbox(
        "Protocol",
        list(PROTOCOLS),
        list(PROTOCOLS).index(draft.protocol),
        format_func=PROTOCOL_TITLES.__getitem__,
        help=f"It sets the default warm-up and decay. Tables can be read under any protocol later.\n\n{PROTOCOL_HELP}",
        key=f"{key}.protocol",
    )
    draft.seeds = seeds.text_input("Seeds", draft.seeds, key=f"{key}.seeds", help="The seeds themselves, not a count.")
    tasks, folder = st.columns(2)
    draft.tasks = tasks.multiselect(
        "Tasks",
        list(dict.fromkeys([*draft.data, *draft.score_columns, *CATALOGUE])),
        draft.tasks,
        format_func=_task_title,
        select_all=False,
        key=f"{key}.tasks",
    )
    kept.data_dir = folder.text_input(
        "Data folder",
        kept.data_dir or os.environ.get("EVALCORE_DATA_DIR", ""),
        placeholder="None: download from the hub",
        help="A folder laid out like GLUE's download, as in `RTE/train.tsv`. A task that it lacks comes from the hub.",
        key=f"{key}.data_dir",
    )
    st.button(
        "Add your own data", icon=":material/upload:", on_click=user_data_form.add_data, args=[Workspace.at(), draft]
    )
    if draft.reduced:
        draft.reduced = st.checkbox("Mark every table as reduced", True, key=f"{key}.reduced")
    return data_folder(kept.data_dir.strip())


def _task_title(task: str) -> str:
    return CATALOGUE[task].task.title if task in CATALOGUE else task


def question_form(draft: Draft) -> None:
    key = draft.settings.key

    def pick(place: Any, label: str, options: list[str], value: str | None, **more: Any) -> str | None:
        # Keep a value that is no longer an option, so that it is refused instead of dropped.
        options = list(dict.fromkeys([*options, *filter(None, [value])]))
        return place.selectbox(label, options, options.index(value) if value else None, key=f"{key}.{label}", **more)

    baseline, primary, margin, split = st.columns(4)
    draft.baseline = pick(
        baseline, "Baseline", draft.recipe_names, draft.baseline, placeholder="The first", accept_new_options=True
    )
    draft.primary = pick(
        primary,
        "Primary comparison",
        [AVERAGE, *draft.tasks],
        draft.primary,
        format_func=_task_title,
        placeholder="AVG, or the one task",
        help="It is corrected only over the recipes, and so is settled sooner than the other columns.",
    )
    draft.margin = margin.text_input(
        "Margin",
        draft.margin,
        placeholder="None",
        help="In points. A difference that is shown to be smaller is called equivalent.",
        key=f"{key}.margin",
    )
    draft.split = pick(split, "Split to report", ["validation", "test"], draft.split, placeholder="The protocol's")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        draft.settle = st.toggle(
            "Add seeds until it is settled",
            draft.settle,
            help="Only to the recipes that are still open, and with a test that allows for the repeated looking.",
            key=f"{key}.settle",
        )
        if draft.settle:
            draft.max_seeds = st.text_input("Most seeds", draft.max_seeds, key=f"{key}.max_seeds", width=130)
            draft.failure_rate = st.text_input(
                "Bound on failures",
                draft.failure_rate,
                placeholder="None",
                help="Trains enough seeds to show that runs fail less often than this. 0.2 takes 14 seeds.",
                key=f"{key}.failure_rate",
                width=170,
            )
        if draft.is_tuned:
            draft.tune_budget = st.text_input(
                "Tuning budget",
                draft.tune_budget,
                placeholder="A trial for each point",
                help="Trials for each recipe on each task. More than there are points go to the best of them.",
                key=f"{key}.tune_budget",
                width=220,
            )


def training_form(draft: Draft, methods: Mapping[str, MethodInfo]) -> None:
    always = ("learning_rate", "batch_size", "epochs", "max_length")
    settings_form(
        draft.settings, PROTOCOLS[draft.protocol].training | {"max_length": "By task and texts"}, methods, always
    )


def _remove(draft: Draft, recipe: RecipeDraft) -> None:
    draft.recipes[:] = [other for other in draft.recipes if other is not recipe]


def recipes_form(draft: Draft, methods: Mapping[str, MethodInfo]) -> None:
    defaults = flatten_settings(PROTOCOLS[draft.protocol].training) | {
        path: text for path, text in draft.settings.values.items() if text
    }
    for recipe in draft.recipes:
        with st.container(border=True):
            form, remove = st.columns([22, 1])
            with form:
                recipe_form(recipe, defaults, methods)
            with remove:  # The second of two clicks must not hit the next recipe's button.
                look = {"icon": ":material/close:", "type": "tertiary", "help": "Remove this recipe"}
                actions.button("", recipe.settings.key, partial(_remove, draft, recipe), **look)
    added = RecipeDraft("", copy.copy(draft.recipes[-1].models) if draft.recipes else [], Settings())
    with st.container(horizontal=True):
        actions.button("Add a recipe", (), partial(draft.recipes.append, added), icon=":material/add:")
        dialogs = {"Import predictions": import_forms.import_predictions, "Import scores": import_forms.import_scores}
        for label, opens in dialogs.items():
            st.button(label, icon=":material/upload:", on_click=opens, args=[Workspace.at(), draft])
        st.button(
            "Your own method", icon=":material/code:", on_click=user_code_form.add_method, args=[Workspace.at(), draft]
        )
        st.button("Your own metric", icon=":material/function:", on_click=user_code_form.add_metric, args=[draft])
    user_code_form.listing(draft)
    suits = any(
        not source.kind or kind_named(source.kind).has_linear_model
        for task, source in draft.data.items()
        if task in draft.tasks
    )
    if suits and not any(TFIDF in recipe.models for recipe in draft.recipes):
        with st.container(horizontal=True, vertical_alignment="center"):
            show.alert("A linear model on TF-IDF takes seconds, and on small data it often beats fine-tuning.", "info")
            add = partial(draft.add_recipes, [RecipeDraft("TF-IDF", [TFIDF])])
            actions.button("Add a TF-IDF row", (), add, icon=":material/add:")
