"""The Launch page's form, and its check of what the form holds."""

import copy
import os
from typing import Any

import streamlit as st

from evalcore.errors import EvalcoreError
from evalcore.jobs.plan import Plan, data_folder, make_plan
from evalcore.spec.overrides import flatten
from evalcore.spec.protocol import PROTOCOLS
from evalcore.spec.study import Study
from evalcore.spec.study_file import PRESET_TITLES, parse_study, preset
from evalcore.store import studies
from evalcore.store.pins import Pins, stored
from evalcore.store.workspace import Workspace
from evalcore.tasks.catalogue import CATALOGUE
from evalcore.tasks.text import decode
from evalcore.ui import access, own_data_form, show
from evalcore.ui.draft import Draft, RecipeDraft, Settings
from evalcore.ui.selection import PROTOCOL_HELP, PROTOCOL_TITLES
from evalcore.ui.server import RAY_VARIABLE
from evalcore.ui.settings_form import recipe_form, settings_form

_STORED = "stored:"


def starting_point(workspace: Workspace) -> Draft:
    """The draft, which outlives a visit to another page."""
    titles = (
        PRESET_TITLES | {"empty": "An empty study"} | {_STORED + n: f"Stored: {n}" for n in studies.names(workspace)}
    )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        start = st.selectbox(
            "Start from", list(titles), format_func=titles.__getitem__, key="start", persist_state="session", width=380
        )
        with st.popover("Open a study file", icon=":material/upload_file:"):
            upload = st.file_uploader("A study file", ["yaml", "yml"], max_upload_size=1, label_visibility="collapsed")
    state = st.session_state
    if state.get("started_from") != start:
        state["started_from"] = start
        if start.startswith(_STORED):
            study, pins = stored(workspace, start.removeprefix(_STORED))
            state["draft"], state["data_dir"] = Draft.of(study), pins.data_dir or state.get("data_dir", "")
        else:
            state["draft"] = Draft() if start == "empty" else Draft.of(preset(start))
    if upload and state.get("opened") != upload.file_id:
        try:
            state["draft"] = Draft.of(parse_study(decode(upload.getvalue(), upload.name), upload.name))
            state["opened"] = upload.file_id
        except EvalcoreError as error:
            show.alert(str(error))
    return state["draft"]


def open_draft(draft: Draft) -> None:
    """Go to the Launch page with this in its form."""
    st.session_state.update(draft=draft, start="empty", started_from="empty")
    st.switch_page("pages/launch.py")


def study_form(draft: Draft) -> str | None:
    """Returns the data folder."""
    key, state = draft.settings.key, st.session_state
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
        [*draft.data, *CATALOGUE],
        draft.tasks,
        format_func=lambda task: task if task in draft.data else CATALOGUE[task].task.title,
        select_all=False,
        key=f"{key}.tasks",
    )
    state["data_dir"] = folder.text_input(
        "Data folder",
        state.get("data_dir") or os.environ.get("EVALCORE_DATA_DIR", ""),
        placeholder="None: download from the hub",
        help="A folder laid out like GLUE's download, as in `RTE/train.tsv`. A task that it lacks comes from the hub.",
        key=f"{key}.data_dir",
    )
    if st.button("Add your own data", icon=":material/upload:"):
        own_data_form.add_data(Workspace.at(), draft)
    if draft.reduced:
        draft.reduced = st.checkbox("Mark every table as reduced", True, key=f"{key}.reduced")
    return data_folder(state["data_dir"].strip())


def cluster_form() -> str:
    """Returns the address of the Ray cluster, or '' for this machine."""
    given = os.environ.get(RAY_VARIABLE, "")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        places = ["This machine", "A Ray cluster"]
        keep: dict[str, Any] = {"persist_state": "session", "label_visibility": "collapsed"}
        place = st.segmented_control("Run on", places, default=places[bool(given)], required=True, key="run_on", **keep)
        if place == places[0]:
            return ""
        # Or any visitor could have the server connect to any address, and send its files there.
        if access.is_shared():
            show.notes(given or "This server has no cluster. Whoever starts it can name one with --ray.")
            return given
        return st.text_input("Ray address", given, placeholder="ray://HOST:10001", key="ray", width=320, **keep).strip()


def training_form(draft: Draft) -> None:
    always = ("learning_rate", "batch_size", "epochs", "max_length")
    settings_form(draft.settings, PROTOCOLS[draft.protocol].training | {"max_length": "By task: 128 to 512"}, always)


def recipes_form(draft: Draft) -> None:
    inherited = flatten(PROTOCOLS[draft.protocol].training) | {
        path: text for path, text in draft.settings.values.items() if text
    }
    for recipe in draft.recipes:
        with st.container(border=True):
            form, remove = st.columns([22, 1])
            with form:
                recipe_form(recipe, inherited)
            remove.button(
                "",
                icon=":material/close:",
                type="tertiary",
                help="Remove this recipe",
                on_click=draft.recipes.remove,
                args=[recipe],
                key=f"{recipe.settings.key}.remove",
            )
    added = RecipeDraft("", copy.copy(draft.recipes[-1].models) if draft.recipes else [], Settings())
    with st.container(horizontal=True):
        st.button("Add a recipe", icon=":material/add:", on_click=draft.recipes.append, args=[added])
        if st.button("Import predictions", icon=":material/upload:"):
            own_data_form.import_predictions(Workspace.at(), draft)


def check(workspace: Workspace, study: Study, data_dir: str | None, ray: str) -> Plan:
    """For the estimate, models and data that were found once are not looked up again. A launch looks afresh."""
    known: Pins = st.session_state.get("found", Pins())
    asked = (study.model_dump_json(exclude={"name"}), data_dir, ray)
    if (refusal := st.session_state.get("refusal")) and refusal[0] == asked:
        raise refusal[1]
    sources = (data_dir, study.data)
    if st.session_state.get("found_in") != sources:
        known = Pins(models=known.models, data_dir=data_dir)
    try:
        with st.spinner("Checking the models and the data …"):
            plan = make_plan(workspace, study, known.model_copy(update={"ray": ray}))
    except EvalcoreError as error:
        st.session_state["refusal"] = (asked, error)
        raise
    st.session_state.update(found=plan.pins, found_in=sources)
    return plan


def forget_checks() -> None:
    for name in ("found", "found_in", "refusal"):
        st.session_state.pop(name, None)
