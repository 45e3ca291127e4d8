"""What shall I run?"""

import streamlit as st

from evalcore.errors import EvalcoreError
from evalcore.jobs.plan import launch, make_plan
from evalcore.report.sentences import data_notes, plan_sentence
from evalcore.spec.study_file import dump_study
from evalcore.store import studies
from evalcore.store.pins import Pins
from evalcore.store.workspace import Workspace
from evalcore.ui import choices, launch_form, shell, show

shell.title("Launch")
workspace = Workspace.at()
show.lead("Pick models, tasks and seeds. The runs go on in the background, also after you close this tab.")
draft = launch_form.starting_point(workspace)
data_dir = launch_form.study_form(draft)
about_data = st.container()

st.header("Training", anchor=False)
st.caption("For every recipe, unless it says otherwise. Several values, as in `1e-5, 3e-5`, are a sweep.")
launch_form.training_form(draft)

st.header("Recipes", anchor=False)
launch_form.recipes_form(draft)

st.header("Run on", anchor=False)
ray = launch_form.cluster_form()

with st.bottom:
    if not draft.is_begun:
        shell.end("Pick at least one task, and a model for each recipe.")
    try:
        study = draft.study()
        plan = launch_form.check(workspace, study, data_dir, ray)
    except EvalcoreError as error:
        with st.container(horizontal=True, vertical_alignment="center"):
            show.alert(str(error))
            st.button("Check again", on_click=launch_form.forget_checks)
        shell.end()
    if study.name in studies.names(workspace) and (dropped := studies.left_out(workspace, study.name, plan.members)):
        show.alert(
            f"This replaces the stored study '{study.name}', and takes {dropped:,} of its runs out of its table. "
            "Give it another name to keep both.",
            "warning",
        )
    if plan.machine.warning:
        show.alert(plan.machine.warning, "warning")
    with st.container(horizontal=True, vertical_alignment="center"):
        show.lead(plan_sentence(plan))
        show.download("Study file", dump_study(study), "study.yaml", "application/yaml")
        clicked = st.button("Launch", type="primary", icon=":material/rocket_launch:")
    if clicked:
        with st.spinner("Queueing …"):
            launch(workspace, make_plan(workspace, study, Pins(data_dir=data_dir, ray=ray)))
        choices.choose("study", study.name)
        st.switch_page("pages/runs.py")
with about_data:
    show.notes(*data_notes(plan))
