"""The Launch page's full form."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

import streamlit as st

from evalcore.config.cluster import Cluster
from evalcore.config.geometry_columns import COLUMN_MEASURES, GeometryColumn
from evalcore.config.method_info import MethodInfo
from evalcore.config.model_names import TFIDF
from evalcore.config.overrides import flatten_settings
from evalcore.config.protocol import AVERAGE, PROTOCOLS
from evalcore.config.search import Settle
from evalcore.config.study import Study
from evalcore.config.study_file import PRESET_TITLES, dump_study, parse_study, preset
from evalcore.data.catalogue import CATALOGUE
from evalcore.data.kind import kind_named
from evalcore.data.optional_metrics import OPTIONAL_METRICS
from evalcore.data.readers.text import decode_file
from evalcore.errors import EvalcoreError, unused_name
from evalcore.planning.plan import Plan
from evalcore.report.sentences import data_notes, data_warnings, difference_lines, unused_methods
from evalcore.report.words import join_words
from evalcore.scheduler.editing import inherited_code, inherited_inputs, is_available, require_own_perturbations
from evalcore.store import studies
from evalcore.store.resolved_inputs import ResolvedInputs, parse_record
from evalcore.store.workspace import Workspace
from evalcore.ui import actions, choices, dialogs, forms, labels, shell, show
from evalcore.ui.launch import data_folder, evaluation_set_form, import_forms, launching, user_code_form, user_data_form
from evalcore.ui.launch.cluster_form import cluster_form
from evalcore.ui.launch.draft import Draft, RecipeDraft, Settings, last_trained_models
from evalcore.ui.launch.field_widgets import study_field
from evalcore.ui.launch.schema import study_fields
from evalcore.ui.launch.settings_form import recipe_form, settings_form
from evalcore.ui.selection import PROTOCOL_TITLES
from evalcore.ui.views import trust_views

_STORED = "stored:"
_ONLY_IF_SET = ("reduced", "inputs_from")
"""A preset or an imported study brings these. Nobody starts with them."""
_PLACEHOLDERS = {"settle.max_seeds": str(Settle().max_seeds), "tune_budget": "A trial for each point"}
_ABOUT = {
    "Add a probe": "A linear model on a frozen model's states: the usual embedding baseline.",
    "Add a prompt": "Ask a language model, with no training.",
}


def full_form(workspace: Workspace) -> None:
    draft = _starting_point(workspace)
    data_dir = _study_fields(workspace, draft)
    data_alerts = st.container()
    methods = user_code_form.method_infos(workspace, draft)

    st.header("Training", anchor=False)
    st.caption("For every recipe, unless it says otherwise. Several values, as in `1e-5, 3e-5`, are a sweep.")
    _training_fields(draft, methods)

    st.header("Recipes", anchor=False)
    _recipes(workspace, draft, methods)
    # These notes go and come back with each check. Above the recipes, they would move them under the pointer.
    about_plan = st.container()

    st.header("The question", anchor=False)
    _question_fields(draft)

    st.header("Run on", anchor=False)
    ray, slurm = cluster_form()

    with st.bottom:
        if not draft.is_begun:
            shell.end("Pick at least one task, and a model for each recipe.")
        try:
            study = draft.study()
            given = _known_inputs(workspace, draft, study, data_dir, Cluster.of(ray, slurm))
            plan = launching.check(workspace, study, given)
        except EvalcoreError as error:
            launching.show_refusal(labels.error_text(error, draft.recipe_labels, "Study name", methods))
            return
        with launching.launch_bar(workspace, plan, partial(launching.launch_or_ask, workspace, study, given)):
            show.download("Study file", dump_study(study), "study.yaml", "application/yaml")
    if plan:
        with data_alerts:
            warn_about_data(plan)
        with about_plan:
            describe_plan(plan)
            show.notes(*unused_methods(plan))
            if given.data:
                titles = join_words(data.task.title for data in given.data.values())
                show.notes(f"Some files of {titles} are not on this machine, so the stored study's copy is used.")


def warn_about_data(plan: Plan) -> None:
    for warning in data_warnings(plan):
        show.alert(warning, "warning")


def describe_plan(plan: Plan) -> None:
    show.notes(*difference_lines(plan))
    show.notes(*data_notes(plan))


def _starting_point(workspace: Workspace) -> Draft:
    """Draw the choice of a starting point, and return the draft. It survives a reload and a visit to another page."""
    kept = forms.current()
    titles = (
        PRESET_TITLES | {"empty": "An empty study"} | {_STORED + n: f"Stored: {n}" for n in studies.names(workspace)}
    )
    if kept.draft is None:
        _start_from(workspace, next(iter(titles)))
    state = st.session_state
    asked = state.pop("start_asked", None)
    if asked:
        _start_from(workspace, asked)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        state["start"] = None  # It is a command, so that the same one can be chosen again.
        st.selectbox(
            "Start from",
            list(titles),
            None,
            format_func=titles.__getitem__,
            placeholder=titles.get(kept.start, "The form below"),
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
    with st.container():
        origin = user_code_form.origin_of(workspace, kept.draft)
        if origin:
            trust_views.offer_to_trust(workspace, origin)
    return kept.draft


def _start_from(workspace: Workspace, start: str) -> None:
    if start.startswith(_STORED):
        record = studies.load_record(workspace, start.removeprefix(_STORED))
        study, resolved = parse_record(workspace, record)
        load_draft(replace(Draft.of(study), origin=record.id), start)
        if resolved.data_dir and is_available(resolved.data_dir):
            data_folder.remember(workspace, resolved.data_dir)
    else:
        load_draft(Draft() if start == "empty" else Draft.of(preset(start)), start)


def load_draft(draft: Draft, start: str = "") -> None:
    """Put a draft into the Launch form."""
    kept = forms.current()
    kept.draft = draft
    kept.start = start


def _known_inputs(
    workspace: Workspace, draft: Draft, study: Study, data_dir: str | None, place: Cluster
) -> ResolvedInputs:
    """Return the inputs that a launch need not look up."""
    resolved = ResolvedInputs()
    if draft.origin is not None:
        with suppress(studies.MissingStudyError):  # The check will then say which file is missing.
            resolved = inherited_inputs(workspace, draft.origin, study)
    require_own_perturbations(workspace, draft.origin, study, resolved)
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


def _study_fields(workspace: Workspace, draft: Draft) -> str | None:
    """Draw the study's name, protocol, seeds and tasks. Return the data folder."""
    key = draft.settings.key
    name, protocol, seeds = st.columns([3, 3, 2])
    with name:
        study_field(draft, "name", placeholder="")
    with protocol:
        study_field(draft, "protocol", list(PROTOCOLS), PROTOCOL_TITLES.__getitem__)
    with seeds:
        study_field(draft, "seeds", placeholder="")
    tasks, folder = st.columns(2)
    draft.tasks = tasks.multiselect(
        "Tasks",
        list(dict.fromkeys([*draft.data, *draft.score_columns, *CATALOGUE])),
        draft.tasks,
        format_func=labels.task_title,
        select_all=False,
        key=f"{key}.tasks",
    )
    with folder:
        data_dir = data_folder.ask(workspace)
    with st.container(horizontal=True):
        dialogs.button("Add your own data", user_data_form.add_data(workspace, draft), icon=":material/upload:")
        more_data = evaluation_set_form.add_sets(workspace, draft)
        about = "Score the same models on other sets too, such as another domain or language."
        dialogs.button("Score on more data", more_data, icon=":material/add:", help=about, disabled=not draft.tasks)
    with st.container(gap=None):
        user_data_form.listing(workspace, draft)
        evaluation_set_form.listing(draft)
    return data_dir


def _question_fields(draft: Draft) -> None:
    """Draw every other field of the study. Those with no line of their own here get a plain widget."""
    baseline, primary, margin, split = st.columns(4)
    with baseline:
        study_field(draft, "baseline", draft.recipe_names, placeholder="The first")
    with primary:
        study_field(draft, "primary", [AVERAGE, *draft.tasks], labels.task_title, "AVG, or the one task")
    with margin:
        study_field(draft, "margin")
    with split:
        study_field(draft, "split", placeholder="The protocol's")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        measures = [f"{tokens}{name}" for tokens in ("", "pooled_") for name in COLUMN_MEASURES]
        study_field(draft, "columns", [*OPTIONAL_METRICS, *measures], _metric_title, width=340)
        drawn = ("name", "protocol", "seeds", "baseline", "primary", "margin", "split", "columns")
        for path in study_fields():
            is_hidden = path in _ONLY_IF_SET and not draft.typed.get(path)
            if path not in drawn and draft.is_asked(path) and not is_hidden:
                study_field(draft, path, placeholder=_PLACEHOLDERS.get(path, "None"), width=200)


def _metric_title(name: str) -> str:
    if name in OPTIONAL_METRICS:
        return "calibration error (ECE)" if name == "ece" else OPTIONAL_METRICS[name].title
    measure = GeometryColumn.parse(name)
    return measure.title if measure else name


def _training_fields(draft: Draft, methods: Mapping[str, MethodInfo]) -> None:
    always = ("learning_rate", "batch_size", "epochs", "max_length")
    settings_form(
        draft.settings,
        PROTOCOLS[draft.typed["protocol"]].training | {"max_length": "By task and texts"},
        methods,
        always,
    )


def _recipes(workspace: Workspace, draft: Draft, methods: Mapping[str, MethodInfo]) -> None:
    defaults = flatten_settings(PROTOCOLS[draft.typed["protocol"]].training) | {
        path: text for path, text in draft.settings.values.items() if text
    }
    for recipe in draft.recipes:
        with st.container(border=True):
            form, remove = st.columns([22, 1])
            with form:
                recipe_form(recipe, defaults, methods)
            with remove:  # The second of two clicks must not hit the next recipe's button.
                actions.remove_button("Remove this recipe", recipe.settings.key, partial(draft.remove_recipe, recipe))
    models = last_trained_models(recipe.models for recipe in draft.recipes)
    new_recipes = {
        "Add a recipe": RecipeDraft("", models),
        "Add a probe": RecipeDraft("probe", models[:1], Settings({"probe": "{layer: -1}"})),
        "Add a prompt": RecipeDraft("prompted", [], Settings({"prompt": "", "shots": ""})),
    }
    with st.container(horizontal=True):
        for label, recipe in new_recipes.items():
            recipe.name = recipe.name and unused_name(recipe.name, draft.recipe_names)
            actions.button(
                label, (), partial(draft.recipes.append, recipe), icon=":material/add:", help=_ABOUT.get(label)
            )
        import_forms.buttons(workspace, draft)
        dialogs.button("Your own method", user_code_form.add_method(workspace, draft), icon=":material/code:")
        dialogs.button("Your own metric", user_code_form.add_metric(draft), icon=":material/function:")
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
