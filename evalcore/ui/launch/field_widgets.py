"""The widgets for a study's own fields. Each gets its type, label and help from the schema."""

from collections.abc import Callable, Sequence

import streamlit as st

from evalcore.ui.launch.draft import Draft
from evalcore.ui.launch.schema import study_fields


def study_field(
    draft: Draft,
    path: str,
    options: Sequence[str] | None = None,
    option_title: Callable[[str], str] = str,
    placeholder: str = "None",
    width: int | None = None,
) -> None:
    """Draw one field, and put what was typed into the draft. `options` are for choices that depend on the study."""
    field = study_fields()[path]
    text = draft.typed.get(path, "")
    key = f"{draft.settings.key}.study.{path}"
    label = "Study name" if path == "name" else field.title
    if field.type == "bool":
        is_on = st.toggle(label, text == "true", help=field.help, key=key)
        draft.typed[path] = "true" if is_on else ""
    elif options and field.is_list:
        typed = list(filter(None, text.split(", ")))
        chosen = st.multiselect(
            label,
            list(dict.fromkeys([*options, *typed])),
            typed,
            accept_new_options=True,
            format_func=option_title,
            placeholder=placeholder,
            select_all=False,
            help=field.help,
            width=width or "stretch",
            key=key,
        )
        draft.typed[path] = ", ".join(chosen)
    elif field.choices or options is not None:
        # Keep a value that is no longer an option, so that it is refused instead of dropped.
        offered = list(dict.fromkeys([*(options or field.choices), *filter(None, [text])]))
        picked = st.selectbox(
            label,
            offered,
            offered.index(text) if text else None,
            format_func=option_title,
            placeholder=placeholder,
            accept_new_options=path == "baseline",  # It may be a point of a sweep.
            help=field.help,
            width=width or "stretch",
            key=key,
        )
        draft.typed[path] = picked or ""
    else:
        draft.typed[path] = st.text_input(
            label, text, placeholder=placeholder, help=field.help, width=width or "stretch", key=key
        )
