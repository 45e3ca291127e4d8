"""Choices that follow the user between pages, and live in the URL.

Streamlit's `bind="query-params"` and `persist_state` do part of this, but not safely for us. A bound widget drops a
value that is not among its options, so a link to a deleted study would show another study's table. It also takes a
default out of the URL, so the same link would show another study once the default changes. And `persist_state` does
not survive a reload.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import streamlit as st

from evalcore.report.words import join_words

NAME = "name."
"""The prefix of a choice that renames a row or a column."""
_OF_ONE_STUDY = {"recipe", "baseline", "protocol", "best", "task", "layer", "column", "a", "b", "row", "col", "with"}
_OF_ONE_STUDY |= {"detail", "curves", "run", "submit", "model", "seed", "by", "search", "file", "all_rows", "page"}
_SCRIPT = Path(__file__).with_name("browser.js").read_text(encoding="utf-8")


def _choices() -> dict[str, list[str]]:
    return st.session_state.setdefault("choices", {})


def _in_url() -> dict[str, list[str]]:
    return {name: st.query_params.get_all(name) for name in st.query_params}


def begin(page: str) -> bool:
    """Start a page, and return whether it differs from the previous one.

    A link or Back arrives with its own choices in the URL. Choices that the URL lacks keep their values.
    """
    _take_changes()
    is_new_page = st.session_state.get("page") != page
    if is_new_page:
        st.session_state.update(page=page, drawn=False)
        arrived = _in_url()
        if "study" in arrived:
            choose("study", *arrived["study"])
        _choices().update(arrived)
    st.session_state["unused"] = []
    return is_new_page


def ignored_choices() -> list[str]:
    """Return a sentence for each choice that this page could not follow."""
    return st.session_state["unused"]


def choose(name: str, *values: str) -> None:
    choices = _choices()
    if name == "study" and list(values) != choices.get(name):
        for other in [key for key in choices if key in _OF_ONE_STUDY or key.startswith(NAME)]:
            del choices[other]
    choices[name] = list(values)


def chosen(name: str) -> str | None:
    return next(iter(_choices().get(name, [])), None)


def keep(name: str, value: str) -> None:
    """Put a default into the URL, if a later visit might otherwise get a different one."""
    _choices()[name] = [value]


def write_url() -> None:
    wanted = {name: values for name, values in _choices().items() if values}
    script = _SCRIPT
    # Until the script has loaded, Streamlit would add an entry to the history.
    if not st.session_state.get("has_script"):
        query = f"?{urlencode(wanted, doseq=True)}" if wanted else ""
        script += f"history.replaceState({{}}, '', location.pathname + {json.dumps(query)});"
    elif wanted != _in_url():
        st.query_params.from_dict(wanted)
    st.html(f"<script>{script}</script>", unsafe_allow_javascript=True)
    st.session_state.update(has_script=True, drawn=True)


def set_widget(key: str, value: Any) -> None:
    """Set a widget's value, but only if it differs or the widget is new. Setting it wipes what is being typed."""
    state = st.session_state
    if not state["drawn"] or key not in state or state[key] != value:
        state[key] = value


def watch(key: str, shown: Any, take: Callable[[Any], object]) -> dict[str, Any]:
    """Return the arguments for a widget that now holds `shown`. When the user changes it, `take` gets the new value."""
    st.session_state.setdefault("watched", {})[key] = (shown, take)
    return {"key": key, "on_change": _take_changes}


def _take_changes() -> None:
    """Apply the widgets' changes. Each rerun calls this too, since a second input can stop one before its callbacks."""
    state = st.session_state
    watched = state.get("watched", {})
    for key, (shown, take) in list(watched.items()):
        value = state.get(key, shown)
        if value != shown:
            take(value)
            watched[key] = (value, take)


def _bound(name: str, value: Any, as_texts: Callable[[Any], list[str]]) -> dict[str, Any]:
    key = f"choice.{name}"
    st.session_state[key] = value
    return watch(key, value, lambda new: choose(name, *as_texts(new)))


def _among(name: str, label: str, options: Sequence[str], spellings: Mapping[str, str] | None) -> list[str]:
    """Return the chosen values that are among the options. Given their `spellings`, it reports unknown values."""
    asked = [value if value in options else (spellings or {}).get(value, value) for value in _choices().get(name, [])]
    if spellings is not None:
        unknown = [f"'{value}'" for value in asked if value not in options]
        if unknown:
            ignored_choices().append(f"{label}: {join_words(unknown, 3)} cannot be chosen here, and is left out.")
    return [value for value in dict.fromkeys(asked) if value in options]


def select_one(
    name: str,
    label: str,
    options: Sequence[str] | Mapping[str, str],
    default: str | None = None,
    buttons: bool = False,
    spellings: Mapping[str, str] | None = None,
    **more: Any,
) -> str:
    """Choose one option. `options` may map values to titles. `buttons` read Markdown, so are not for users' text."""
    value = next(iter(_among(name, label, list(options), spellings)), default or next(iter(options)))
    more |= _bound(name, value, lambda chosen: [chosen])
    more["format_func"] = options.get if isinstance(options, Mapping) else str
    if buttons:
        st.segmented_control(label, list(options), required=True, **more)
    else:
        st.selectbox(label, list(options), **more)
    return value


def select_exact(
    name: str, label: str, options: Sequence[str], spellings: Mapping[str, str], **more: Any
) -> str | None:
    """Choose one option that must never be mistaken for another. Return None if the chosen one is gone."""
    asked = chosen(name) or next(iter(options), None)
    value = asked if asked in options else spellings.get(asked or "")
    if value:
        keep(name, value)
    if options:
        st.selectbox(
            label, options, 0 if value else None, **more, **_bound(name, value, lambda value: [value] if value else [])
        )
    return value


def select_many(
    name: str, label: str, options: Sequence[str], spellings: Mapping[str, str] | None = None, **more: Any
) -> list[str]:
    values = _among(name, label, options, spellings)
    if options:
        st.multiselect(label, options, **more, **_bound(name, values, list))
    return values


def toggle(name: str, label: str, **more: Any) -> bool:
    value = _choices().get(name) == ["1"]
    st.toggle(label, **more, **_bound(name, value, lambda on: ["1"] if on else []))
    return value


def page_number(pages: int, of_list: object, **more: Any) -> int:
    """Choose a page of a list. When `of_list` changes, it is another list, which starts at its first page."""
    if st.session_state.setdefault("listed", of_list) != of_list:
        choose("page")
    st.session_state["listed"] = of_list
    asked = chosen("page") or ""
    value = min(max(int(asked), 1), pages) if asked.isdecimal() and len(asked) < 10 else 1
    more |= _bound("page", value, lambda page: [str(page)] if page > 1 else [])
    st.number_input(f"Page, of {pages:,}", 1, pages, **more)
    return value


def text_input(name: str, label: str, **more: Any) -> str:
    value = chosen(name) or ""
    key = f"choice.{name}"
    set_widget(key, value)
    st.text_input(label, **more, **watch(key, value, lambda new: choose(name, *filter(None, [new]))))
    return value


def rename_aliases(prefix: str, options: Sequence[str], spellings: Mapping[str, str]) -> None:
    """Move the choices that are stored under an option's alias to its current name."""
    for other, option in spellings.items():
        if other not in options and prefix + other in _choices():
            _choices()[prefix + option] = _choices().pop(prefix + other)
