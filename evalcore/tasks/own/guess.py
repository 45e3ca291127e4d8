"""Guessing a table's kind and columns. The user sees each guess and can overrule it."""

import re
from collections.abc import Sequence

from evalcore.errors import EvalcoreError
from evalcore.tasks.own.source import OwnData
from evalcore.tasks.own.tables import RawTable, is_blank, plain
from evalcore.tasks.own.values import as_text, class_name, number

NO_COLUMN = "none"
_LABELS = (
    "label",
    "gold_label",
    "labels",
    "target",
    "class",
    "answers",
    "answer",
    "sentiment",
    "category",
    "score",
    "rating",
    "stars",
    "similarity",
    "is_duplicate",
    "quality",
    "intent",
    "topic",
    "y",
)
_TEXTS = ("text", "sentence", "review", "content", "body", "tweet", "comment", "document", "message", "utterance")
_PAIRS = (
    *((f"{stem}{one}", f"{stem}{two}") for stem in ("sentence", "text", "question") for one, two in ("12", "ab")),
    ("text", "text2"),
    ("premise", "hypothesis"),
    ("question", "sentence"),
    ("question", "passage"),
    ("query", "passage"),
    ("#1 String", "#2 String"),
)
_CONTEXTS = ("context", "article", "passage", "story")
_OPTION_LISTS = ("options", "choices", "endings")
_OPTION = re.compile(r"(option|choice|ending)([a-h]|\d)")
KNOWN_NAMES = (*_LABELS, *_TEXTS, *(name for pair in _PAIRS for name in pair), *_CONTEXTS, *_OPTION_LISTS, "id")
_IDS = ("id", "idx", "index", "column1")
_MOST_NUMBERED_CLASSES = 20


def _first(table: RawTable, names: Sequence[str], taken: Sequence[str | None] = ()) -> str | None:
    return next((found for name in names if (found := table.find(name)) and found not in taken), None)


def _values(table: RawTable, column: str) -> list[str]:
    return [as_text(value) for value in table.columns[column][:5000] if not is_blank(value)]


def _prose(table: RawTable, taken: Sequence[str | None]) -> str | None:
    """The column with the most words. Numbers and ids are no text."""
    texts = {name: [text for text in _values(table, name) if number(text) is None] for name in table.columns}
    words = {name: sum(len(text.split()) + len(text) / 100 for text in own) for name, own in texts.items()}
    fitting = (name for name in words if words[name] and name not in taken and plain(name) not in _IDS)
    return max(fitting, key=words.__getitem__, default=None)


def guess(table: RawTable, given: OwnData) -> OwnData:
    """`given` with its kind and its columns filled in, under the table's own spelling of them."""
    alone = given.text2 == NO_COLUMN and not table.find(NO_COLUMN)
    text, text2, label = (own and table.need(own) for own in (given.text, None if alone else given.text2, given.label))
    options = tuple(map(table.need, given.options))
    if not options and given.kind in (None, "choice"):
        listed = _first(table, _OPTION_LISTS)
        options = (
            (listed,) if listed else tuple(sorted((n for n in table.columns if _OPTION.fullmatch(plain(n))), key=plain))
        )
    has_span = table.find("question") and _first(table, _CONTEXTS) and _first(table, ("answers", "answer"))
    kind = given.kind or (
        "choice" if options else "span" if has_span and not table.find("label") and not label else None
    )

    label = label or _first(table, ("answers", "answer") if kind == "span" else _LABELS, (text, text2))
    if kind == "span":
        text = text or _first(table, ("question", "query"))
        text2 = text2 or _first(table, (*_CONTEXTS, *_TEXTS)) or _prose(table, (text, label))
    elif kind == "choice":
        text = text or _first(table, (*_CONTEXTS, *_TEXTS, "question"))
        text2 = text2 or (None if alone else _first(table, ("question",), (text,)))
    elif not text2 and not alone:
        for one, two in ((table.find(a), table.find(b)) for a, b in _PAIRS):
            if one and two and text in (None, one) and label not in (one, two):
                text, text2 = one, two
                break
    if not (text or text2 or alone or kind in ("span", "choice")):
        _refuse_two_texts(table, label)
    taken = (text2, label, *options)
    text = text or _first(table, _TEXTS, taken) or _prose(table, taken)
    label = label or _only_label(table, (text, text2, *options))
    if not text or not label or (kind == "span" and not text2) or (kind == "choice" and not options):
        lacking = "text" if not text else "label" if not label else "text2" if kind == "span" else "options"
        raise EvalcoreError(
            f"{table.source}: cannot tell which column is the {lacking}. Name it with `{lacking}`. "
            f"The columns are: {', '.join(table.columns)}."
        )
    if len(used := [name for name in (text, text2, label, *options) if name]) > len(set(used)):
        raise EvalcoreError(
            f"{table.source}: one column cannot serve twice, as a text and as another text or the label."
        )
    kind = kind or ("regression" if _is_score(table, label) else "classification")
    return given.changed(
        kind=kind, text=text, text2=text2 or NO_COLUMN, label=label, options=options * (kind == "choice")
    )


def _refuse_two_texts(table: RawTable, label: str | None) -> None:
    """A pair under unknown names would otherwise be trained on one of its texts, with nothing to show for it."""
    sentences = [
        name
        for name in table.columns
        if name != label and (own := _values(table, name)) and sum(len(text.split()) for text in own) >= 3 * len(own)
    ]
    if len(sentences) > 1 and not _first(table, _TEXTS):
        raise EvalcoreError(
            f"{table.source}: the columns {', '.join(sentences)} all hold text. Name the one to use with `text`, "
            "and for a pair the other with `text2`."
        )


def _only_label(table: RawTable, taken: Sequence[str | None]) -> str | None:
    """The one column that is left, or the one that repeats a few values. Between two, only the user can choose."""
    left = [name for name in table.columns if name not in taken and plain(name) not in _IDS]
    few = [name for name in left if 1 < len(set(map(class_name, _values(table, name)))) <= len(table.places) / 2]
    return left[0] if len(left) == 1 else few[0] if len(few) == 1 else None


def _is_score(table: RawTable, label: str) -> bool:
    """Mostly numbers is enough: a stray word among scores is then an error, where as a class it would pass."""
    values = _values(table, label)
    numbers = [value for value in map(number, values) if value is not None]
    if len(numbers) * 2 <= len(values):
        return False
    # Many classes are numbered from 0 or 1 with no gap. Whole scores rarely are.
    distinct = set(numbers)
    is_numbering = min(distinct) in (0, 1) and len(distinct) == max(distinct) - min(distinct) + 1
    many = len(distinct) > _MOST_NUMBERED_CLASSES and not (is_numbering and plain(label) not in ("score", "rating"))
    return many or any(value != value.to_integral_value() for value in distinct)
