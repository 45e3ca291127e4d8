"""A study as the Launch form holds it: every field as the text that was typed. `schema.py` lists the fields."""

import copy
import json
import math
import re
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import yaml

from evalcore.config.evaluation_sets import EvaluationSet
from evalcore.config.method_info import MethodInfo
from evalcore.config.overrides import flatten_settings, nest_settings
from evalcore.config.references import ExtractedSource
from evalcore.config.run_type import run_type_of
from evalcore.config.study import Recipe, Study, UserMetric, short_model_name
from evalcore.config.study_file import parse_yaml
from evalcore.config.sweep import format_setting
from evalcore.config.training import TRAINING_FILES
from evalcore.data.catalogue import SET_AVERAGES
from evalcore.data.user.config import DatasetConfig
from evalcore.errors import SpecError, unused_name
from evalcore.ui.labels import title
from evalcore.ui.launch.schema import FILLED_BY_DIALOGS, study_fields, training_fields


def _key() -> str:
    return uuid.uuid4().hex[:8]


@dataclass
class Settings:
    values: dict[str, str] = field(default_factory=dict)
    """By path, such as `istar.weight`. Values with commas between them are a sweep."""
    per_task: str = ""
    key: str = field(default_factory=_key)
    """The prefix of its widgets' keys, so that a newly loaded draft gets new widgets."""
    tuned: list[str] = field(default_factory=list)
    """The paths of the settings that `tune` picks."""

    @classmethod
    def of(cls, owner: Study | Recipe) -> "Settings":
        values = {
            path: _quoted(value) if _needs_quotes(path, value) else _text(value)
            for path, value in (flatten_settings(owner.training) | flatten_settings(owner.tune)).items()
        }
        per_task = yaml.safe_dump(owner.per_task, default_flow_style=None, sort_keys=False) if owner.per_task else ""
        return cls(values, per_task, tuned=list(flatten_settings(owner.tune)))

    def fields(self) -> dict[str, Any]:
        training = {path: _value(path, text) for path, text in self.values.items() if text.strip()}
        for path in training:
            if "." in path and training.get(method := path.partition(".")[0], {}) is None:
                raise SpecError(f"{title(method)} is off, and {title(path)} is set. Remove one of them.")
        tune = {path: training.pop(path) for path in self.tuned if path in training}
        try:
            return {
                "training": nest_settings(training),
                "tune": nest_settings(tune),
                "per_task": parse_yaml(self.per_task),
            }
        except SpecError as error:
            raise SpecError(f"Per-task settings, {error}") from None


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return yaml.safe_dump(value, default_flow_style=True, width=math.inf).strip()
    # a sweep over a setting that is itself a list
    if isinstance(value, list) and any(isinstance(point, list) for point in value):
        return ", ".join(map(format_setting, value))
    return ", ".join(map(_text, value)) if isinstance(value, list) else format_setting(value)


def _needs_quotes(path: str, value: Any) -> bool:
    """Quotes show a prefix's spaces, and keep a sweep over files apart from a comma in a file's name."""
    return path == "prefix" or (path in TRAINING_FILES and isinstance(value, list))


def _quoted(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def parse_pairs(text: str) -> Any:
    """Parse `a: b, c: d`, with or without braces around it."""
    return parse_yaml(text if text.lstrip().startswith("{") else f"{{{text}}}")


def has_several_values(path: str, text: str) -> bool:
    try:
        return isinstance(_value(path, text), list) and bool(text.strip())
    except SpecError:  # The check says what is wrong with it.
        return False


def last_trained_models(models: Iterable[Sequence[str]]) -> list[str]:
    """Return the models for a new recipe: those of the last one that can be fine-tuned."""
    trained = [[model for model in of_recipe if run_type_of(model).uses_transformer] for of_recipe in models]
    return next(filter(None, reversed(trained)), [])


def _value(path: str, text: str) -> Any:
    if path == "prefix":  # It may hold commas, and its spaces count. A sweep is a list of quoted texts.
        return parse_yaml(text) if re.fullmatch(r'\s*(".*"|\[".*"\]|null)\s*', text) else text
    if path in TRAINING_FILES:
        return parse_yaml(text) if re.fullmatch(r"\s*(\[.*\]|null)\s*", text) else text.strip()
    if path in ("tokenizer", "start_from") and "," not in text:  # These may contain spaces.
        return None if text.strip() == "null" else text.strip()
    if "{" in text or re.search(r"\]\s*,|,\s*\[", text):  # a mapping, or a sweep over mappings or lists
        points = parse_yaml(f"[{text}]")
        return points[0] if len(points) == 1 else points
    if path == "head_labels" or (path == "class_weights" and ":" in text):
        return parse_pairs(text)
    known = training_fields({})
    is_real = path not in known or known[path].type == "float"
    if path not in known and not re.search(r"[,;\[]", text) and re.search(r"[^\d\s.e+−-]", text):
        # A string setting of a user's method may contain spaces.
        return None if text.strip() == "null" else text.strip()
    points = [None if point == "null" else point for point in _items(title(path), text, is_real)]
    return points[0] if len(points) == 1 else points


def _items(label: str, text: str, is_real: bool = False) -> list[str]:
    """Split a list of values. Refuse a comma that could be a thousands separator or a decimal point."""
    grouped = re.search(r"(?<![\w.-])[1-9]\d{0,2}([,\s])\d{3}(\1\d{3})*(?![\w.])", text)
    decimal = re.search(r"(?<![\w.,])(?<!e-)-?\d+,\d+(e-?\d+)?(?![\w.]|,\S)", text) if is_real else None
    found = grouped or decimal
    if found:
        parts = re.split(r"[,\s]", found[0])
        raise SpecError(
            f"{label}: '{found[0]}' can be read two ways. Write {('' if grouped else '.').join(parts)} for one number, "
            f"or {', '.join(parts)} for several."
        )
    return re.findall(r"[^\s,;\[\]]+", text.replace("−", "-"))


@dataclass
class RecipeDraft:
    name: str = ""
    models: list[str] = field(default_factory=list)
    settings: Settings = field(default_factory=Settings)
    deterministic: bool = False

    @property
    def is_fine_tuned(self) -> bool:
        is_asked = any(self.settings.values.get(path) for path in ("probe", "prompt", "zero_shot"))
        return bool(last_trained_models([self.models])) and not is_asked

    def recipes(self) -> list[dict[str, Any]]:
        """Return the recipes. Without a name, each model is a recipe named after it."""
        if not self.models:
            raise SpecError("Each recipe needs a model.")
        fields = self.settings.fields() | {"deterministic": self.deterministic}
        if self.name.strip():
            return [{"name": self.name, "model": self.models, **fields}]
        short = len(set(map(short_model_name, self.models))) == len(self.models)
        return [{"name": "" if short else model, "model": model, **fields} for model in self.models]


_NEW_STUDY = {"name": "my-study", "protocol": "plain", "seeds": "1, 2, 3, 4, 5"}


@dataclass
class Draft:
    typed: dict[str, str] = field(default_factory=dict)
    """The study's own fields, by their path in `study_fields`. An empty text means the default."""
    settings: Settings = field(default_factory=Settings)
    recipes: list[RecipeDraft] = field(default_factory=lambda: [RecipeDraft()])
    origin: int | None = None
    """The id of the stored study that it was started from."""

    # These are `FILLED_BY_DIALOGS`.
    tasks: list[str] = field(default_factory=list)
    data: dict[str, DatasetConfig] = field(default_factory=dict)
    methods: dict[str, str | ExtractedSource] = field(default_factory=dict)
    metrics: dict[str, UserMetric] = field(default_factory=dict)
    score_columns: dict[str, tuple[str, ...]] = field(default_factory=dict)
    evaluate_on: dict[str, dict[str, EvaluationSet]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.typed = _NEW_STUDY | self.typed

    @classmethod
    def of(cls, study: Study) -> "Draft":
        recipes = [
            RecipeDraft(recipe.name, list(recipe.models), Settings.of(recipe), recipe.deterministic)
            for recipe in study.recipes
        ]
        # The form has one field for each of these, although `settle` may also hold them.
        study = study.model_copy(update={"baseline": study.named_baseline, "margin": study.equivalence_margin})
        typed = {path: _typed_text(study, path) for path in study_fields()}
        parts = {name: copy.deepcopy(getattr(study, name)) for name in FILLED_BY_DIALOGS}
        parts["tasks"] = list(study.tasks)
        return cls(typed, Settings.of(study), recipes, **parts)

    def add_recipes(self, recipes: list[RecipeDraft]) -> None:
        self.recipes[:] = [*(recipe for recipe in self.recipes if recipe.models), *recipes]

    def remove_recipe(self, recipe: RecipeDraft) -> None:
        self.recipes[:] = [other for other in self.recipes if other is not recipe]

    def add_task(self, name: str, source: DatasetConfig | None = None) -> None:
        if source and self.data.setdefault(name, source) != source:
            raise SpecError(f"Task name: this study has other data called '{name}' already. Choose another name.")
        self.tasks = list(dict.fromkeys([*self.tasks, name]))
        self.settings.key = _key()  # This resets the form's widgets from the draft.

    def replace_task(self, old: str, name: str, source: DatasetConfig) -> None:
        if name != old and name in self.data:
            raise SpecError(f"Task name: this study has other data called '{name}' already. Choose another name.")
        self.data = {name if task == old else task: source if task == old else kept for task, kept in self.data.items()}
        self.tasks = [name if task == old else task for task in self.tasks]
        self.evaluate_on = {name if task == old else task: sets for task, sets in self.evaluate_on.items()}
        if self.typed.get("primary") == old:
            self.typed["primary"] = name
        self.add_task(name)

    def remove_task(self, name: str) -> None:
        self.data.pop(name, None)
        self.evaluate_on.pop(name, None)
        self.tasks = [task for task in self.tasks if task != name]
        if self.typed.get("primary") == name:
            del self.typed["primary"]
        self.settings.key = _key()

    def remove_set(self, task: str, name: str) -> None:
        """Remove an evaluation set, with the averages that have it, or with its languages if it is built in."""
        sets = self.evaluate_on[task]
        gone = {name, *SET_AVERAGES.get(name, ())}
        self.evaluate_on[task] = {other: one for other, one in sets.items() if not gone & {other, *one.average}}

    def add_method(self, name: str, reference: str | ExtractedSource, info: MethodInfo) -> None:
        """Add a method, and a copy of the last recipe that uses it."""
        if self.methods.setdefault(name, reference) != reference:
            raise SpecError(f"Name: this study has another method called '{name}' already.")
        last = next((one for one in reversed(self.recipes) if one.is_fine_tuned), RecipeDraft())
        values = {path: text for path, text in last.settings.values.items() if path.partition(".")[0] != name}
        values |= {name: "{}"} | {f"{name}.{setting}": "" for setting in info.settings}
        title = unused_name(info.title, [recipe.name for recipe in self.recipes])
        self.recipes.append(
            RecipeDraft(
                title,
                last_trained_models([last.models]),
                Settings(values, last.settings.per_task, tuned=list(last.settings.tuned)),
            )
        )

    def remove_method(self, name: str) -> None:
        """Remove a method, and the recipes that switch it on. Without it they would be plain under its name."""

        def uses(settings: Settings) -> bool:
            return any(
                path.partition(".")[0] == name and text not in ("", "null") for path, text in settings.values.items()
            )

        self.methods.pop(name, None)
        models = last_trained_models(recipe.models for recipe in self.recipes)
        self.recipes[:] = [one for one in self.recipes if not uses(one.settings)] or [RecipeDraft(models=models)]
        if self.typed.get("baseline") not in self.recipe_names:
            self.typed.pop("baseline", None)
        for settings in (self.settings, *(recipe.settings for recipe in self.recipes)):
            settings.values = {path: text for path, text in settings.values.items() if path.partition(".")[0] != name}
            settings.key = _key()

    def add_metric(self, name: str, metric: UserMetric) -> None:
        if self.metrics.setdefault(name, metric) != metric:
            raise SpecError(f"Name: this study has another metric called '{name}' already.")

    def remove_metric(self, name: str) -> None:
        self.metrics.pop(name, None)

    @property
    def is_begun(self) -> bool:
        return bool(self.tasks and self.recipes and all(recipe.models for recipe in self.recipes))

    @property
    def recipe_labels(self) -> list[str]:
        """Return the form's label for each recipe of the study."""
        counts = [1 if recipe.name.strip() else len(recipe.models) for recipe in self.recipes]
        return [f"Recipe {number}" for number, count in enumerate(counts, start=1) for _ in range(count)]

    @property
    def recipe_names(self) -> list[str]:
        named = (
            [recipe.name.strip()] if recipe.name.strip() else map(short_model_name, recipe.models)
            for recipe in self.recipes
        )
        return [name for names in named for name in names]

    @property
    def is_tuned(self) -> bool:
        every = (self.settings, *(recipe.settings for recipe in self.recipes))
        return any(settings.values.get(path, "").strip() for settings in every for path in settings.tuned)

    def is_asked(self, path: str) -> bool:
        """Return whether one of `study_fields` applies to the study as it stands. The form shows only those."""
        group, _, inner = path.partition(".")
        if inner:
            return bool(self.typed.get(group))
        return path != "tune_budget" or self.is_tuned or bool(self.typed.get(path))

    def study(self) -> Study:
        fields: dict[str, Any] = {name: getattr(self, name) for name in FILLED_BY_DIALOGS}
        for path in filter(self.is_asked, study_fields()):
            text = self.typed.get(path, "").strip()
            group, _, inner = path.partition(".")
            if inner:
                fields[group] = ({} if fields[group] == "true" else fields[group]) | ({inner: text} if text else {})
            elif study_fields()[path].is_list:
                fields[path] = _items(title(path), text)
            elif text:
                fields[path] = text
        fields["recipes"] = [one for recipe in self.recipes for one in recipe.recipes()]

        # A task that is taken off the list keeps what belongs to it in the draft, in case it comes back.
        fields["score_columns"] = {name: columns for name, columns in self.score_columns.items() if name in self.tasks}
        fields["evaluate_on"] = {task: sets for task, sets in self.evaluate_on.items() if sets and task in self.tasks}
        study = Study(**fields, **self.settings.fields())
        return study.changed(data={name: source for name, source in self.data.items() if name in study.trained_tasks})


def _typed_text(study: Study, path: str) -> str:
    value: Any = study
    for name in path.split("."):
        value = value and getattr(value, name)
    if not value:
        return ""
    if study_fields()[path].type == "bool":
        return "true"
    return _text(list(value) if isinstance(value, tuple) else value)
