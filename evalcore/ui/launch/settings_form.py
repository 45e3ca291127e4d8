"""The widgets for training settings and recipes, generated from the fields of `Training`."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import streamlit as st
import yaml

from evalcore.config.method_info import MethodInfo, Setting
from evalcore.config.model_names import PRETRAINED, TFIDF
from evalcore.config.overrides import flatten_settings
from evalcore.config.run_type import run_type_of
from evalcore.config.study_file import parse_yaml
from evalcore.config.sweep import format_setting
from evalcore.config.training import TRAINING_FILES
from evalcore.errors import SpecError
from evalcore.store import pretrainings
from evalcore.store.workspace import Workspace
from evalcore.ui.launch.draft import RecipeDraft, Settings, has_several_values, parse_pairs
from evalcore.ui.launch.schema import training_fields
from evalcore.ui.show import notes, plain_label, without_server_paths

MODELS = (
    "google/bert_uncased_L-2_H-128_A-2",
    "sentence-transformers/all-MiniLM-L6-v2",
    "distilbert/distilbert-base-uncased",
    "albert/albert-base-v2",
    "google-bert/bert-base-uncased",
    "google-bert/bert-base-cased",
    "FacebookAI/roberta-base",
    "answerdotai/ModernBERT-base",
    "distilbert/distilgpt2",
    "openai-community/gpt2",
)
_NEVER_TUNED = ("shots", "probe", "prompt", *TRAINING_FILES)
_BETWEEN_WORDINGS = "\n---\n"


def known_models(workspace: Workspace) -> list[str]:
    pretrained = [PRETRAINED + name for name, stored in pretrainings.load_all(workspace).items() if stored.result]
    return [*pretrained, *MODELS]


def settings_form(
    settings: Settings, inherited: Mapping[str, Any], own_methods: Mapping[str, MethodInfo], always: Sequence[str] = ()
) -> None:
    """Draw the settings. An empty field inherits its value, which is shown in grey."""
    offered = training_fields(own_methods)
    fields = st.container()
    with st.container(horizontal=True):
        added = st.popover("More settings", type="tertiary", key=f"{settings.key}.more").multiselect(
            "Settings to show",
            [path for path in offered if path not in always],
            [path for path in settings.values if path not in always and path in offered],
            format_func=lambda path: offered[path].title,
            placeholder="Methods, warm-up, row limits, keeping weights …",
            width=460,
            select_all=False,
            key=f"{settings.key}.added",
        )
        with st.popover("Per task", type="tertiary", key=f"{settings.key}.popover"):
            settings.per_task = st.text_area(
                "Settings for single tasks, as YAML",
                settings.per_task,
                placeholder="rte: {epochs: 5}\nstsb: {learning_rate: [1e-5, 3e-5]}",
                width=420,
                key=f"{settings.key}.per_task",
            )
    if settings.per_task.strip():
        notes("Per task: " + "; ".join(line.strip() for line in settings.per_task.strip().splitlines()))
    values = {path: text for path, text in settings.values.items() if path not in offered}
    paths = [*always, *added]
    for start in range(0, len(paths), 4):
        for column, path in zip(fields.columns(4), paths[start : start + 4], strict=False):
            with column:
                default = flatten_settings(inherited).get(path, offered[path].default)
                values[path] = _field(settings, path, offered[path], default)
    # A method whose settings are shown is on, also if they are all left at their grey defaults.
    methods = {path.partition(".")[0] for path in added if "." in path}
    already_on = {
        path.partition(".")[0]
        for path, text in (flatten_settings(inherited) | values).items()
        if text not in ("", None, "null")
    }
    settings.values = values = dict.fromkeys(sorted(methods - already_on), "{}") | values
    several = [
        path
        for path, text in values.items()
        if path in offered and (has_several_values(path, text) or path in settings.tuned) and path not in _NEVER_TUNED
    ]
    if several:
        settings.tuned = fields.multiselect(
            "Tune, in place of a sweep",
            several,
            [path for path in settings.tuned if path in several],
            format_func=lambda path: offered[path].title,
            placeholder="None: each value is a row",
            help="The best values are picked on a holdout for each task, and the recipe is one row.",
            width=460,
            select_all=False,
            key=f"{settings.key}.tuned",
        )


def _field(settings: Settings, path: str, field: Setting, inherited: Any) -> str:
    label = plain_label(field.title)
    text = settings.values.get(path, "")
    common: dict[str, Any] = {"help": plain_label(field.help), "key": f"{settings.key}.{path}"}
    if field.type == "method":
        switch = {"{}": "On", "null": "Off"}
        return st.selectbox(label, list(switch), int(text == "null"), switch.__getitem__, **common)
    if path == "prompt" and not has_several_values(path, text):
        return _prompt_field(text, common["key"])
    common["placeholder"] = "" if inherited is None else format_setting(inherited)
    if field.type == "bool" or field.choices:
        options = list(field.choices) or ["true", "false"]
        chosen = [option for option in options if option in text.split(", ")]
        return ", ".join(st.multiselect(label, options, chosen, select_all=False, **common))
    return st.text_input(label, text, **common)


def _prompt_field(text: str, key: str) -> str:
    """Draw a prompt's template and answers. Return them as the YAML that the draft holds."""
    prompt = (parse_yaml(text) if text.strip() else None) or {}
    given = prompt.get("template", "")
    template = st.text_area(
        "Prompt",
        given if isinstance(given, str) else _BETWEEN_WORDINGS.join(given),
        placeholder="Review: {text}\nIt was",
        help="The question for a decoder, with {text} for the example, and {text2} for the second of a pair. "
        "Part several wordings by a line with ---, and the seeds take them in turn.",
        key=key,
    )
    known = prompt.get("labels") or {}
    typed = st.text_input(
        "A word for each class",
        known if isinstance(known, str) else ", ".join(f"{label}: {word}" for label, word in known.items()),
        placeholder="The names, or negative: bad, positive: good",
        key=f"{key}.labels",
    )
    try:
        answers = parse_pairs(typed)
    except SpecError:  # The check refuses it, and the field keeps it.
        answers = typed
    wordings = template.split(_BETWEEN_WORDINGS)
    fields = prompt | {"template": wordings if wordings[1:] else template, "labels": answers}
    return yaml.safe_dump(fields, default_flow_style=True, width=math.inf).strip()


def model_field(label: str, known: list[str], **options: Any) -> list[str]:
    return st.multiselect(
        label,
        list(dict.fromkeys([*known_models(Workspace.at()), TFIDF, *known])),
        known,
        format_func=without_server_paths,
        accept_new_options=True,
        select_all=False,
        placeholder="Pick, or type any hub id or folder",
        help="Each model is one row of the table. `name@revision` pins a hub revision, and `out/checkpoint-*` "
        "takes all that match.",
        **options,
    )


def recipe_form(recipe: RecipeDraft, inherited: Mapping[str, Any], own_methods: Mapping[str, MethodInfo]) -> None:
    key = recipe.settings.key
    model, name = st.columns([2, 1])
    with model:
        recipe.models = model_field("Model", recipe.models, key=f"{key}.models")
    recipe.name = name.text_input("Recipe name", recipe.name, placeholder="The model's", key=f"{key}.name")
    if recipe.models and all(run_type_of(model).is_imported for model in recipe.models):
        label = "No seed changes this system, so one run gets a verdict"
        recipe.deterministic = st.checkbox(label, recipe.deterministic, key=f"{key}.deterministic")
    else:
        recipe.deterministic = False
    settings_form(recipe.settings, inherited, own_methods)
