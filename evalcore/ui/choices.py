"""Choices that follow the user between pages, and live in the URL."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import streamlit as st

_OF_ONE_STUDY = ("recipe", "baseline", "protocol", "best", "task", "layer", "column", "a", "b", "row", "col", "with")


def _choices() -> dict[str, list[str]]:
    if "choices" not in st.session_state:
        st.session_state["choices"] = {name: st.query_params.get_all(name) for name in st.query_params}
    return st.session_state["choices"]


def choose(name: str, *values: str) -> None:
    choices = _choices()
    if name == "study" and list(values) != choices.get(name):
        for other in _OF_ONE_STUDY:
            choices.pop(other, None)
    choices[name] = list(values)


def chosen(name: str) -> str | None:
    return next(iter(_choices().get(name, [])), None)


def keep(name: str, value: str) -> None:
    """Put a default in the URL too, for one that a later visit would not arrive at by itself."""
    _choices()[name] = [value]


def write_url() -> None:
    wanted = {name: values for name, values in _choices().items() if values}
    if wanted != {name: st.query_params.get_all(name) for name in st.query_params}:
        st.query_params.from_dict(wanted)


def _bound(name: str, value: Any, as_texts: Callable[[Any], list[str]]) -> dict[str, Any]:
    key = f"choice.{name}"
    st.session_state[key] = value
    return {"key": key, "on_change": lambda: choose(name, *as_texts(st.session_state[key]))}


def one(
    name: str,
    label: str,
    options: Sequence[str] | Mapping[str, str],
    default: str | None = None,
    buttons: bool = False,
    **more: Any,
) -> str:
    """`options` may map values to their titles. `buttons` read titles as Markdown, so are not for users' text."""
    value = next((own for own in _choices().get(name, []) if own in options), default or next(iter(options)))
    more |= _bound(name, value, lambda chosen: [chosen])
    more["format_func"] = options.get if isinstance(options, Mapping) else str
    if buttons:
        st.segmented_control(label, list(options), required=True, **more)
    else:
        st.selectbox(label, list(options), **more)
    return value


def several(name: str, label: str, options: Sequence[str], **more: Any) -> list[str]:
    values = [own for own in dict.fromkeys(_choices().get(name, [])) if own in options]
    st.multiselect(label, options, **more, **_bound(name, values, list))
    return values


def switch(name: str, label: str, **more: Any) -> bool:
    value = _choices().get(name) == ["1"]
    st.toggle(label, **more, **_bound(name, value, lambda on: ["1"] * on))
    return value
