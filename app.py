"""The dashboard. Streamlit imports this file once for its server, and runs it as a script for every view of a page."""

import streamlit as st
from starlette.middleware import Middleware

from evalcore.ui import shell
from evalcore.ui.server import signing_in

if __name__ == "__main__":
    shell.run(
        [
            st.Page("pages/launch.py", title="Launch", icon=":material/rocket_launch:", default=True),
            st.Page("pages/runs.py", title="Runs", icon=":material/monitoring:"),
            st.Page("pages/compare.py", title="Compare", icon=":material/table_chart:"),
            st.Page("pages/seeds.py", title="Seeds", icon=":material/casino:"),
            st.Page("pages/geometry.py", title="Geometry", icon=":material/scatter_plot:"),
            st.Page("pages/examples.py", title="Examples", icon=":material/manage_search:"),
            st.Page("pages/pretrain.py", title="Pre-train", icon=":material/menu_book:"),
            st.Page("pages/export.py", title="Export", icon=":material/download:"),
            st.Page("pages/workspace.py", title="Workspace", icon=":material/folder_managed:"),
        ]
    )
else:
    app = st.App(__file__, middleware=[Middleware(signing_in.require_token)], lifespan=signing_in.announce_link)
