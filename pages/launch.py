"""What shall I run?"""

from functools import partial

import streamlit as st

from evalcore.config.cluster import Cluster
from evalcore.config.study_file import dump_study
from evalcore.errors import EvalcoreError
from evalcore.report.sentences import data_notes, data_warnings, plan_sentence, unused_methods
from evalcore.report.words import join_words
from evalcore.store.workspace import Workspace
from evalcore.ui import actions, labels, shell, show
from evalcore.ui.launch import launching, study_form, user_code_form
from evalcore.ui.launch.cluster_form import cluster_form

shell.title("Launch")
workspace = Workspace.at()
show.lead("Pick models, tasks and seeds. The runs continue in the background, even after you close this tab.")
draft = study_form.starting_point(workspace)
data_dir = study_form.study_form(draft)
about_data = st.container()
methods = user_code_form.method_infos(workspace, draft)

st.header("Training", anchor=False)
st.caption("For every recipe, unless it says otherwise. Several values, as in `1e-5, 3e-5`, are a sweep, or are tuned.")
study_form.training_form(draft, methods)

st.header("Recipes", anchor=False)
study_form.recipes_form(draft, methods)
about_code = st.container()

st.header("The question", anchor=False)
study_form.question_form(draft)

st.header("Run on", anchor=False)
ray, slurm = cluster_form()

with st.bottom:
    if not draft.is_begun:
        shell.end("Pick at least one task, and a model for each recipe.")
    try:
        study = draft.study()
        given = study_form.known_inputs(workspace, draft, study, data_dir, Cluster.of(ray, slurm))
        plan = launching.check(workspace, study, given)
    except EvalcoreError as error:
        launching.show_refusal(labels.error_text(error, draft.recipe_labels, "Study name", methods))
        shell.end()
    with st.container():
        if warning := launching.replacement_warning(workspace, plan):
            show.alert(f"{warning} Give it another name to keep both.", "warning")
        if plan.machine.warning:
            show.alert(plan.machine.warning, "warning")
    with st.container(horizontal=True, vertical_alignment="center"):
        show.lead(plan_sentence(plan))
        show.download("Study file", dump_study(study), "study.yaml", "application/yaml")
        launch = partial(launching.launch_or_ask, workspace, study, given)
        actions.button("Launch", (), launch, type="primary", icon=":material/rocket_launch:")
with about_code:
    show.notes(*unused_methods(plan))
with about_data:
    for warning in data_warnings(plan):
        show.alert(warning, "warning")
    show.notes(*data_notes(plan))
    if given.data:
        titles = join_words(data.task.title for data in given.data.values())
        show.notes(f"Some files of {titles} are not on this machine, so the stored study's copy is used.")
