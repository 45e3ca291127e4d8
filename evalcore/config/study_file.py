"""Read and write studies and pre-trainings as YAML."""

import glob
import os
import re
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import yaml

from evalcore.config.base import PublicSpec
from evalcore.config.model_folders import is_model_folder, is_pattern, matching_folders
from evalcore.config.references import ExtractedSource, module_in
from evalcore.config.run_type import run_type_of
from evalcore.config.study import Recipe, Study
from evalcore.config.training import TRAINING_FILES
from evalcore.data.readers.text import read_text
from evalcore.errors import SpecError, one_line, suggest_name
from evalcore.system.paths import expand_home

PRESETS = Path(__file__).parent / "presets"
PRESET_TITLES = {
    "quick-start": "Quick start",
    "amos": "AMOS",
    "amos-reduced": "AMOS (reduced)",
    "amos-paper": "AMOS, with its authors' settings",
    "istar": "I-STAR",
    "istar-reduced": "I-STAR (reduced)",
    "istar-paper": "I-STAR, with its authors' settings",
    "gpt1": "GPT-1",
    "gpt1-reduced": "GPT-1 (reduced)",
}
MAX_CHARACTERS = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 100_000
_Spec = TypeVar("_Spec", bound=PublicSpec)


class _Loader(yaml.SafeLoader):
    """Leaves scalars as text, for each field to convert.

    YAML would read `no` as false, `010` as 8 and `2e-5` as text.
    """

    yaml_implicit_resolvers: ClassVar[dict] = {}  # type: ignore[misc]

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode) or key.value in seen:
                problem = (
                    f"'{key.value}' is given twice" if isinstance(key, yaml.ScalarNode) else "a key must be a name"
                )
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver("tag:yaml.org,2002:null", re.compile(r"^(?:~|null|Null|NULL|)$"), ["~", "n", "N", ""])
_Loader.add_implicit_resolver("tag:yaml.org,2002:merge", re.compile(r"^<<$"), ["<"])


def _check_shape(text: str) -> None:
    """Check the depth and size before building anything. A few lines of aliases can expand to billions of values."""
    values = 0
    sizes = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, Loader=_Loader):
        anchor = getattr(event, "anchor", None)
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((anchor, values))
            sizes[anchor] = MAX_VALUES  # An alias inside its own anchor would never end.
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = values - before
        values += sizes.get(anchor, 1) if isinstance(event, yaml.AliasEvent) else isinstance(event, yaml.NodeEvent)
        line = event.start_mark.line + 1 if event.start_mark else 1
        if len(opened) > MAX_DEPTH:
            raise SpecError(f"line {line}: it is nested more than {MAX_DEPTH} deep, which is the limit.")
        if values > MAX_VALUES:
            raise SpecError(f"line {line}: it stands for more than {MAX_VALUES:,} values, which is the limit.")


def parse_yaml(text: str) -> Any:
    if len(text) > MAX_CHARACTERS:
        raise SpecError(f"It has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}.")
    try:
        _check_shape(text)
        return yaml.load(text, Loader=_Loader)
    except SpecError:
        raise
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        hint = " Indent with spaces, not tabs." if "'\\t'" in str(error.problem) else ""
        raise SpecError(f"{line}{' '.join(filter(None, (error.context, error.problem)))}.{hint}") from None
    except (yaml.YAMLError, RecursionError, ValueError, TypeError, AttributeError, LookupError) as error:
        raise SpecError(f"It is not readable as YAML: {one_line(error)}") from None


def parse_spec(spec: type[_Spec], text: str, source: str) -> _Spec:
    try:
        fields = parse_yaml(text)
        if not isinstance(fields, dict):
            required = (f"'{name}:'" for name, field in spec.model_fields.items() if field.is_required())
            raise SpecError(f"It should hold {' and '.join(required)} at the top level.")
        return spec(**{str(name): value for name, value in fields.items()})
    except SpecError as error:
        raise SpecError(f"{source} has a mistake.\n{error}") from None


def parse_study(text: str, source: str = "The study file") -> Study:
    return parse_spec(Study, text, source)


def load_study(path: str | Path) -> Study:
    """Read a study file.

    A relative path to a model, data, predictions or code is looked for beside the file first, and then in the working
    folder.

    Args:
        path: The YAML file.

    Returns:
        The validated study.

    Example:
        ```python
        study = evalcore.load_study("study.yaml")
        ```
    """
    path = expand_home(path)
    study = parse_study(read_text(path), str(path))
    home = path.parent.absolute()

    def model_beside(model: str) -> str:
        prefix = run_type_of(model).model_prefix
        if prefix:
            path = home / model.removeprefix(prefix)
            has_files = glob.glob(re.sub(r"\{(task|seed|split)\}|\[\*\]", "*", glob.escape(str(path))))  # noqa: PTH207
            return f"{prefix}{path}" if has_files else model
        is_there = matching_folders(str(home / model)) if is_pattern(model) else is_model_folder(home / model)
        return str(home / model) if is_there else model

    def file_beside(value: Any) -> Any:
        """Resolve the path of an evaluation set, or one in a setting of the user's method."""
        if isinstance(value, list | tuple):
            return list(map(file_beside, value))
        is_path = isinstance(value, str) and value.strip("./ ") and os.path.exists(home / value)  # noqa: PTH110
        is_named = is_path and ((home / value).is_file() or "/" in value or is_model_folder(home / value))
        return str(home / value) if is_named else value

    def beside(settings: dict[str, Any]) -> dict[str, Any]:
        found = dict(settings)
        found |= {name: file_beside(settings[name]) for name in TRAINING_FILES if name in settings}
        name = settings.get("tokenizer")
        if isinstance(name, str) and (home / name).is_dir():
            found["tokenizer"] = str(home / name)
        for method in study.methods.keys() & settings.keys():
            found[method] = settings[method] and {key: file_beside(value) for key, value in settings[method].items()}
        return found

    def layers_beside(owner: Study | Recipe) -> dict[str, Any]:
        per_task = {task: beside(settings) for task, settings in owner.per_task.items()}
        return {"training": beside(owner.training), "tune": beside(owner.tune), "per_task": per_task}

    recipes = [
        recipe.model_dump() | {"model": list(map(model_beside, recipe.models))} | layers_beside(recipe)
        for recipe in study.recipes
    ]
    data = {
        name: source.changed(
            **{split: str(home / file) for split, file in source.files.items() if (home / file).is_file()}
        )
        for name, source in study.data.items()
    }
    methods = {name: _code_beside(home, reference) for name, reference in study.methods.items()}
    metrics = {
        name: metric.model_dump() | {"function": _code_beside(home, metric.function)}
        for name, metric in study.metrics.items()
    }
    sets = {
        task: {name: one.with_paths(file_beside, partial(_code_beside, home)) for name, one in of_task.items()}
        for task, of_task in study.evaluate_on.items()
    }
    inputs = {"data": data, "evaluate_on": sets, "methods": methods, "metrics": metrics}
    return study.changed(recipes=recipes, **inputs, **layers_beside(study))


def _code_beside(home: Path, reference: str | ExtractedSource) -> str | ExtractedSource:
    if isinstance(reference, ExtractedSource):
        return reference
    target, _, name = reference.rpartition(":")
    file = home / target if target.endswith(".py") else module_in(home, target.split("."))
    return f"{file}:{name}" if file and file.is_file() else reference


def dump_study(study: Study) -> str:
    fields = {name: value for name, value in study.model_dump(mode="json").items() if value}
    if study.settle:
        fields["settle"] = study.settle.model_dump(exclude_none=True)
    fields |= study.model_dump(mode="json", include={"data", "evaluate_on", "metrics"}, exclude_defaults=True)
    fields["recipes"] = [
        {name: value for name, value in recipe.items() if value and name != "training"} | recipe["training"]
        for recipe in fields["recipes"]
    ]
    return yaml.safe_dump(fields, sort_keys=False, allow_unicode=True, default_flow_style=None, width=110)


def preset_path(name: str) -> Path:
    if name not in PRESET_TITLES:
        raise SpecError(f"There is no preset '{name}'. {suggest_name(name, PRESET_TITLES)}")
    return PRESETS / f"{name}.yaml"


def preset(name: str) -> Study:
    """Load a study that ships with evalcore.

    Args:
        name: The preset's name, such as `quick-start`.

    Returns:
        The study.

    Example:
        ```python
        study = evalcore.preset("amos").changed(seeds=[1, 2, 3])
        ```
    """
    return parse_study(read_text(preset_path(name)))
