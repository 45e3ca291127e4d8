"""The forms' labels, and errors in those words. Elsewhere an error names the keys of a study file."""

import re
from collections.abc import Mapping, Sequence

from evalcore.config.method_info import MethodInfo, built_in_methods
from evalcore.data.catalogue import EVALUATION_SETS, SET_AVERAGES
from evalcore.errors import FieldPath, message_of


def method_titles(methods: Mapping[str, MethodInfo]) -> dict[str, str]:
    """Return the title of each method and of each of its settings, by path."""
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
        "leave_out": "Leave out the scored texts of",
        "order": "Text order",
        "split_words": "Split words",
        "text2": "Second text",
        "data": "Task name",
        "header": "Has a header",
        "skip_labels": "Leave out rows labelled",
        "keep_labels": "Keep as a label",
        "separator": "Between labels",
        "positive": "Positive class",
        "copies": "Copies of scored rows",
        "sentence": "Sentence column",
        "score_columns": "Import scores",
        "split": "Split to report",
        "reduced": "Mark every table as reduced",
        "primary": "Primary comparison",
        "settle": "Add seeds until it is settled",
        "settle.max_seeds": "Most seeds",
        "settle.failure_rate": "Bound on failures",
        "max_seeds": "Most seeds",
        "failure_rate": "Bound on failures",
        "share_start": "Share the start",
        "tune_budget": "Tuning budget",
        "train": "Training file",
        "extra_train": "More training rows",
        "time_column": "Split by time",
        "scored_from": "Score the rows from",
        "time_format": "Format of the dates",
        "max_train_rows": "Limit on training rows",
        "max_eval_rows": "Limit on scored rows",
        "evaluate_on": "Score on more data",
        "labels": "Classes to rename or merge",
        "columns": "More metrics",
        "methods": "Your own method",
        "metrics": "Your own metric",
    }
)


def title(path: str) -> str:
    """Return the form's label for a setting."""
    return _TITLES.get(path) or re.sub("[_.]", " ", path).capitalize()


def task_title(name: str) -> str:
    return (
        EVALUATION_SETS[name].task.title if name in EVALUATION_SETS else name.upper() if name in SET_AVERAGES else name
    )


def error_text(
    error: BaseException,
    recipes: Sequence[str] = (),
    name: str = "Name",
    methods: Mapping[str, MethodInfo] | None = None,
) -> str:
    """Word an error for a page, with each setting called by its label.

    Args:
        error: Any error.
        recipes: What the page calls each of the study's recipes.
        name: The label of the field `name`.
        methods: The user's own methods, whose settings have labels too.
    """
    user_titles = method_titles(methods or {})

    def label_of(path: FieldPath) -> str:
        """For example, `recipes[1].training.istar.weight` becomes "Recipe 2, I-STAR λ"."""
        labels = []
        name_label = name
        if path[0] == "recipes" and len(path) > 1:
            index = path[1]
            if isinstance(index, int):
                labels = list(recipes[index : index + 1])
                name_label = "Recipe name"
                path = FieldPath(path[2:])
        keys = [part for part in path if isinstance(part, str)]
        if keys[:1] == ["per_task"]:
            labels = [*labels, "Per task", *keys[1:2]]
            keys = keys[2:]
        is_named_by_user = keys[:1] in (["data"], ["evaluate_on"], ["methods"], ["metrics"])
        key = keys[0] if is_named_by_user else ".".join(keys).removeprefix("training").lstrip(".")
        if key:
            labels.append(name_label if key == "name" else user_titles.get(key) or title(key))
        return ", ".join(labels) or "Settings"

    lines = message_of(error).with_labels(label_of).splitlines()
    return "\n".join(dict.fromkeys(lines))
