"""Interpret the names of a user's classes: which is positive, which mean "unlabelled", and which join several."""

import difflib
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

from evalcore.data.readers.values import class_among, class_name, parse_number, spellings_that_may_differ
from evalcore.data.user.config import AmbiguousDataError, DatasetConfig
from evalcore.errors import EvalcoreError, Message, suggest_name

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
_MOST_ABSENT = 0.2
"""A set that lacks more than this share of the classes may have them under other names."""
_SEPARATORS = ",;|#"
_WITHIN_NAMES = "_-. '"


def kept_as_written(columns: DatasetConfig) -> set[str]:
    """Return the classes that the user has named apart, though they are the same number."""
    return {label for alike in spellings_that_may_differ(columns.keep_labels) for label in alike}


def require_clear_spellings(written: Iterable[str], columns: DatasetConfig, source: str) -> None:
    for alike in spellings_that_may_differ(written):
        if not kept_as_written(columns).issuperset(alike):
            raise AmbiguousDataError(
                f"{source} has the labels {' and '.join(alike)}, which may be one class or several.",
                Message("Keep them apart with `{keep_labels}: {}`, or write them the same way.", alike),
                "keep_labels",
            )


def doubtful_class(labels: Iterable[str], known: Sequence[str], is_scored: bool, named: Iterable[str]) -> str | None:
    """Return a label that is not among the `known` classes, and may be a slip or another name for one of them.

    Any other unknown label is a new class. So is one that the user has `named`.
    """
    counts = Counter(labels)
    unknown = [label for label in counts if label not in known and label not in map(class_name, named)]
    absent = sum(label not in counts for label in known)
    # A file of more training rows may well have one new class and nothing else.
    may_be_renamed = absent > _MOST_ABSENT * len(known) if is_scored else absent == len(known) and len(unknown) > 1
    for label in unknown:
        resembles = difflib.get_close_matches(label, known, 1, 0.8) or any(
            name.startswith(label) or label.startswith(name) for name in known if not name.isdecimal()
        )
        if may_be_renamed or resembles or counts[label] < 2 or label.isdecimal() != known[0].isdecimal():
            return label
    return None


def positive_class(labels: Sequence[str], columns: DatasetConfig) -> int | None:
    """Return the index of the positive class: the user's choice, the source's class 1, or what the names imply."""
    names = list(map(class_name, columns.label_names))
    if columns.positive is not None:
        label = class_among(columns.positive, labels)
        label = names[int(label)] if label not in labels and label.isdecimal() and int(label) < len(names) else label
        if len(labels) != 2:
            raise EvalcoreError(
                Message("`{positive}` is for two classes, and '{}' has {:,}.", columns.label, len(labels))
            )
        if label not in labels:
            raise EvalcoreError(
                Message("`{positive}`: there is no class '{}'. {}", columns.positive, suggest_name(label, labels))
            )
        return labels.index(label)
    if len(labels) != 2 or len(names) == 2:
        return 1
    return next((index for index in (0, 1) if _is_negation(labels[1 - index], labels[index])), None)


def _is_negation(negative: str, positive: str) -> bool:
    return (negative, positive) in _OPPOSITES or bool(
        re.fullmatch(rf"(not|non|no)[ _-]?{re.escape(positive)}", negative)
    )


def find_placeholders(counts: Mapping[str, int], columns: DatasetConfig) -> dict[str, bool]:
    """Return the labels that may mean "unlabelled", each with whether that is certain."""
    names = set(map(class_name, columns.label_names))
    doubtful = {"-1", "-", "?", "", *_UNLABELLED, *_PERHAPS_UNLABELLED}
    classes = {label: count for label, count in counts.items() if label not in doubtful}
    are_numbers = all(parse_number(label) is not None for label in classes)
    marks = dict.fromkeys(_UNLABELLED, True) | dict.fromkeys(_PERHAPS_UNLABELLED, False)
    if columns.is_hub:  # In a user's own file, an empty label is more likely a mistake.
        marks[""] = True
    if are_numbers:
        codes = [code for code in (-9, -99, -999, 99, 999) if not {str(code - 1), str(code + 1)} & classes.keys()]
        marks |= dict.fromkeys(["none", *map(str, codes)], False)
    if len(classes) > 1 and "+" not in classes:
        marks |= {"-": True, "?": are_numbers}
    if names or not are_numbers:
        marks["-1"] = True
    elif "-1" in counts and not _is_on_a_scale(counts["-1"], classes):
        marks["-1"] = False
    return {label: is_sure for label, is_sure in marks.items() if label in counts and label not in names}


def _is_on_a_scale(count: int, classes: Mapping[str, int]) -> bool:
    """Return whether -1 is a real class: beside 1 alone, beside -2, or beside 0 and 1 if it is about as common."""
    if classes.keys() == {"0", "1"}:
        return min(classes.values()) / 2 <= count <= 2 * max(classes.values())
    return len(classes) < 2 or "-2" in classes


def find_label_separator(labels: Collection[str]) -> tuple[str, str] | None:
    """Find a separator that may join several labels into one value. Return it with an example value."""
    alone = set(map(class_name, labels))
    labels = [label for label in labels if parse_number(label) is None and class_name(label) not in _PERHAPS_UNLABELLED]
    signs = Counter(sign.strip(" ") or sign for label in labels for sign in re.findall(r" and |[\W_]+", label))
    for sign in (f" {sign} " if sign == "and" else sign for sign, _ in signs.most_common(10)):
        split = {label: list(map(class_name, label.split(sign))) for label in sorted(labels)}
        joined = {label: parts for label, parts in split.items() if len(parts) > 1 and all(parts)}
        of_whole_labels = [label for label, parts in joined.items() if alone.issuperset(parts)]
        if len(of_whole_labels) * 2 >= len(joined) > 0:
            return sign, of_whole_labels[0]
        # In a hierarchy such as sport/tennis, a name always has the same level. A common separator is still doubtful.
        uses = Counter(part for parts in split.values() for part in set(parts))
        firsts = {parts[0] for parts in split.values()}
        for label, parts in joined.items():
            is_shared = sign in _SEPARATORS and any(uses[part] > 1 for part in parts)
            if is_shared or (sign not in _WITHIN_NAMES and firsts.intersection(parts[1:]) - {parts[0]}):
                return sign, label
    return None
