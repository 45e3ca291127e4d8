"""The forms' labels, and errors in those words. Elsewhere an error names the keys of a study file."""

import re
from collections.abc import Mapping

from evalcore.errors import EvalcoreError
from evalcore.spec.method_info import MethodInfo, built_in_methods
from evalcore.spec.pretraining import Pretraining
from evalcore.spec.training import Training


def method_titles(methods: Mapping[str, MethodInfo]) -> dict[str, str]:
    """Of each method and of each of its settings, by path."""
    titles: dict[str, str] = {}
    for method, info in methods.items():
        titles |= {method: info.title} | {f"{method}.{name}": item.title for name, item in info.settings.items()}
    return titles


_METHOD_TITLES = method_titles(built_in_methods())
SLURM_LABELS = {
    "partition": "Partition",
    "account": "Account",
    "gpus": "GPUs a job",
    "gpu_type": "GPU type",
    "cpus": "CPUs a job",
    "memory": "GB a job",
    "time": "Minutes a job",
    "max_jobs": "Jobs at once",
    "qos": "QOS",
    "constraint": "Constraint",
    "reservation": "Reservation",
    "setup": "Set-up lines",
    "sbatch": "Other sbatch options",
}
_TITLES = (
    _METHOD_TITLES
    | SLURM_LABELS
    | {
        "zero_shot": "Zero-shot",
        "lstm": "LSTM",
        "adam_beta1": "Adam β1",
        "adam_beta2": "Adam β2",
        "adam_epsilon": "Adam ε",
        "warmup": "Warm-up",
        "clip": "Clipping",
        "layer_decay": "Layer-wise decay",
        "start_from": "Continue from",
        "order": "Text order",
        "split_words": "Split words",
        "text2": "Second text",
        "data": "Task name",
        "primary": "Primary comparison",
        "settle": "Add seeds until it is settled",
        "settle.max_seeds": "Most seeds",
        "max_seeds": "Most seeds",
        "tune_budget": "Tuning budget",
    }
)
_WORDS = {
    "a valid integer, got a number with a fractional part": "a whole number",
    "a valid integer": "a whole number",
    "a valid number": "a number",
    "a valid boolean": "true or false",
    "a valid string": "text",
    "greater than or equal to": "at least",
    "less than or equal to": "at most",
    "String should have at least 1 character, not ''": "must not be empty",
    "String should": "should",
    "with `score_columns`": "under Import scores",
    "set `header: false`": "untick Has a header",
}
_KEYS = [*Training.model_fields, *_METHOD_TITLES, *Pretraining.model_fields, "per_task", "max_seeds", "tune_budget"]
_PLACE = re.compile(r"^((?:[a-z_]+(?:\[\d+\])?)(?:\.[^\n:]+)?): ")
_FIRST_PARTS = {*_KEYS, "recipes", "training", "seeds", "tasks", "data", "protocol", "methods", "metrics"}
_FIRST_PARTS |= {"baseline", "primary", "margin", "settle", "tune", *SLURM_LABELS}
# Only a key that is no ordinary word, and not within quotes or a path, where it is the user's own text.
_UNUSUAL = sorted((key for key in _KEYS if re.search("[._]", key) or key in (*_METHOD_TITLES, "lstm")), key=len)[::-1]
_IN_A_SENTENCE = re.compile(
    r"(?<!\w)'[^'\n]*'|`(text2?|label|kind|sheet|options|encoding|group|label_names|tokenizer)`"
    rf"|(?<![^\s(])({'|'.join(map(re.escape, _UNUSUAL))})(?![\w/-]|\.\w)"
)


def title(path: str) -> str:
    return _TITLES.get(path) or re.sub("[_.]", " ", path).capitalize()


def _place(path: str, recipes: list[str], name: str, own_titles: Mapping[str, str]) -> str:
    """`recipes[1].training.istar.weight` as "Recipe 2, I-STAR λ"."""
    parts = []
    if recipe := re.match(r"recipes\[(\d+)\]\.?", path):
        index, path, name = int(recipe[1]), path[recipe.end() :], "Recipe name"
        parts.append(recipes[index] if index < len(recipes) else "")
    path = re.sub(r"\[\d+\]", "", path).removeprefix("training").lstrip(".")
    if path.startswith("per_task."):
        task, _, path = path.removeprefix("per_task.").partition(".")
        parts += ["Per task", task]
    if path:
        parts.append(
            name if path == "name" else own_titles.get(path) or title("data" if path.startswith("data.") else path)
        )
    return ", ".join(filter(None, parts))


def explained(
    error: EvalcoreError,
    recipes: list[str] | None = None,
    name: str = "Name",
    methods: Mapping[str, MethodInfo] | None = None,
) -> str:
    """`recipes` says what the page calls each of the study's recipes, and `name` is the label of its name."""
    lines = []
    for line in str(error).splitlines():
        places = []
        while (found := _PLACE.match(line)) and re.split(r"[.\[]", found[1])[0] in _FIRST_PARTS:
            places.append(_place(found[1], recipes or [], name, method_titles(methods or {})))
            line = line[found.end() :]
        lines.append(": ".join(filter(None, [", ".join(filter(None, places)), in_page_words(line)])))
    return "\n".join(dict.fromkeys(lines))


def in_page_words(line: str) -> str:
    quoted_or_ours = "|".join([*map(re.escape, _WORDS), r"(?<!\w)'[^'\n]*'"])  # what is quoted is the user's text
    line = re.sub(quoted_or_ours, lambda found: _WORDS.get(found[0], found[0]), line)
    line = re.sub(r"with `skip_labels: .*`", "under Leave out rows labelled", line)
    line = re.sub(r"`kind: (\w+)`", r"Kind to \1", line)
    return _IN_A_SENTENCE.sub(lambda key: title(key[1] or key[2]) if key[1] or key[2] else key[0], line)
