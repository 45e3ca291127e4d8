"""What takes up disk space, and is everything intact?"""

import streamlit as st

from evalcore.store.workspace import Workspace
from evalcore.ui import shell
from evalcore.ui.views import workspace_views

shell.title("Workspace")
workspace = Workspace.at()
usage = workspace_views.space(workspace)

st.header("Studies", anchor=False)
with st.container():
    workspace_views.study_actions(workspace, usage)
workspace_views.import_form(workspace)
with st.container():
    workspace_views.deleted(workspace)

st.header("Health", anchor=False)
workspace_views.health(workspace)
