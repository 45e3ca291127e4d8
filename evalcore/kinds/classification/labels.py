"""What the names of a user's classes say: which is positive, which mark no label, and which may be several."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from evalcore.errors import EvalcoreError, suggest
from evalcore.tasks.own.source import OwnData
from evalcore.tasks.own.values import class_name, number

_OPPOSITES = {
    ("0", "1"),
    ("-1", "1"),
    ("false", "true"),
    ("no", "yes"),
    ("n", "y"),
    ("negative", "positive"),
    ("neg", "pos"),
    ("-", "+"),
    ("ham", "spam"),
}
_UNLABELLED = {"-100", "unlabeled", "unlabelled"}
_PERHAPS_UNLABELLED = {"na", "n/a", "#n/a", "nan", "null"}
_SEPARATORS = ",;|#"
_OTHER_SIGNS = ("/", "+", "&", "\n", " and ")


def positive_class(labels: Sequence[str], columns: OwnData) -> int | None:
    """The index of `positive`, of the source's class 1, or of the class that the names make positive."""
    names = list(map(class_name, columns.label_names))
    if columns.positive is not None:
        label = class_name(columns.positive)
        label = names[int(label)] if label not in labels and label.isdecimal() and int(label) < len(names) else label
        if len(labels) != 2:
            raise EvalcoreError(f"`positive` is for two classes, and '{columns.label}' has {len(labels):,}.")
        if label not in labels:
            raise EvalcoreError(f"`positive`: there is no class '{columns.positive}'. {suggest(label, labels)}")
        return labels.index(label)
    if len(labels) != 2 or len(names) == 2:
        return 1
    return next((index for index in (0, 1) if _is_negation(labels[1 - index], labels[index])), None)


def _is_negation(negative: str, positive: str) -> bool:
    return (negative, positive) in _OPPOSITES or bool(
        re.fullmatch(rf"(not|non|no)[ _-]?{re.escape(positive)}", negative)
    )


def placeholders(counts: Mapping[str, int], columns: OwnData) -> dict[str, bool]:
    """The labels that may mark a row as unlabelled, each with whether that is certain."""
    names = set(map(class_name, columns.label_names))
    doubtful = {"-1", "-", "?", "", *_UNLABELLED, *_PERHAPS_UNLABELLED}
    classes = {label: count for label, count in counts.items() if label not in doubtful}
    are_numbers = all(number(label) is not None for label in classes)
    marks = dict.fromkeys(_UNLABELLED, True) | dict.fromkeys(_PERHAPS_UNLABELLED, False)
    if columns.is_hub:  # in a user's file, an empty label is more likely a slip
        marks[""] = True
    if are_numbers:
        marks["none"] = False
    if len(classes) > 1 and "+" not in classes:
        marks |= {"-": True, "?": are_numbers}
    if names or not are_numbers:
        marks["-1"] = True
    elif "-1" in counts and not _is_on_a_scale(counts["-1"], classes):
        marks["-1"] = False
    return {label: is_sure for label, is_sure in marks.items() if label in counts and label not in names}


def _is_on_a_scale(count: int, classes: Mapping[str, int]) -> bool:
    """-1 is a class beside 1 alone, beside -2, or beside 0 and 1 if it is about as common as they are."""
    if classes.keys() == {"0", "1"}:
        return min(classes.values()) / 2 <= count <= 2 * max(classes.values())
    return len(classes) < 2 or "-2" in classes


def joining_sign(labels: Collection[str]) -> tuple[str, str] | None:
    """A sign that may join several labels into one value, with such a value.

    A usual separator counts if two values share a part. Any other sign counts only if the parts also stand alone.
    """
    alone = set(map(class_name, labels))
    for sign in (*_SEPARATORS, *_OTHER_SIGNS):
        parts = {label: {class_name(part) for part in label.split(sign)} for label in sorted(labels)}
        uses = Counter(part for own in parts.values() for part in own)
        for label, own in parts.items():
            is_joined = any(uses[part] > 1 for part in own) if sign in _SEPARATORS else own <= alone
            if len(own) > 1 and "" not in own and is_joined:
                return sign, label
    return None
