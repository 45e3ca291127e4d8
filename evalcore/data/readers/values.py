"""Parse a column's values as texts, scores, class names or options. An ambiguous value is an error."""

import ast
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any

from evalcore.data.readers.tables import RawTable, is_blank
from evalcore.errors import EvalcoreError, Message

_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d{1,3})?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
UNSPACED = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff]")
"""A character of a script that puts no spaces between words: Thai, Lao, Burmese, Khmer, kana and Han."""


def split_words(text: str) -> list[str]:
    return UNSPACED.sub(r" \g<0> ", text).split()


def as_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def short_text(value: Any) -> str:
    return "" if is_blank(value) else as_text(value).strip()[:100].encode(errors="replace").decode()


def filled_values(table: RawTable, column: str) -> list[Any]:
    for index, value in enumerate(table.columns[column]):
        if is_blank(value):
            raise EvalcoreError(f"{table.where(index)}: '{column}' is empty. Fill it in, or remove the row.")
    return table.columns[column]


def _single(table: RawTable, column: str) -> list[str]:
    values = filled_values(table, column)
    for index, value in enumerate(values):
        if isinstance(value, list | dict):
            raise EvalcoreError(f"{table.where(index)}: '{column}' holds several values, where one is expected.")
    # JSON can encode half of a surrogate pair, which no tokenizer accepts.
    return [as_text(value).encode(errors="replace").decode() for value in values]


def read_strings(table: RawTable, column: str, strip: bool = True) -> list[str]:
    return [text.strip() if strip else text for text in _single(table, column)]


def parse_number(text: str) -> Decimal | None:
    text = text.strip().replace("−", "-").removeprefix("'")
    return Decimal(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def read_numbers(table: RawTable, column: str) -> list[float]:
    values = [text.strip() for text in _single(table, column)]
    # 1,250 means one and a quarter only if the comma of some other value cannot be a thousands separator.
    comma_is_decimal = any("," in text and not _THOUSANDS.fullmatch(text) for text in values)
    found = []
    for index, text in enumerate(values):
        value = parse_number(text)
        if value is None or not math.isfinite(value):
            raise EvalcoreError(f"{table.where(index)}: the score '{text[:40]}' is not a number.")
        if _THOUSANDS.fullmatch(text) and not comma_is_decimal:
            raise EvalcoreError(
                f"{table.where(index)}: the comma in '{text}' could mark decimals or thousands. "
                "Write decimals with a point, and nothing between thousands."
            )
        if comma_is_decimal and _THOUSANDS.fullmatch(text.replace(".", ",")) and "." in text:
            raise EvalcoreError(f"{table.where(index)}: '{text}' has a point, where other scores have a decimal comma.")
        found.append(float(value))
    return found


@lru_cache(maxsize=4096)
def class_name(text: str) -> str:
    """Normalise a class. `Positive`, `positive ` and `positive.` are one class, and so are `1`, `1.0` and `1,0`."""
    text = " ".join(unicodedata.normalize("NFKC", text).replace("\u200b", "").lower().split())
    value = parse_number(text)
    if value is not None:
        return f"{value.normalize() + 0:f}"
    return text.removesuffix(".") or text


def class_among(text: str, as_written: Container[str]) -> str:
    """Like `class_name`, but the classes that are kept `as_written` stay apart."""
    return text.strip() if text.strip() in as_written else class_name(text)


def spellings_that_may_differ(written: Iterable[str]) -> list[list[str]]:
    """Return the spellings of one number that may be different classes: 1.1 and 1.10, or 010 and 10. Not 1 and 1.0."""
    by_number = defaultdict(set)
    for text in {text.strip() for text in written}:
        if parse_number(text) is not None:
            by_number[class_name(text)].add(text)

    def plain(text: str) -> str:
        return re.sub(r"\.0*$", "", text.replace(",", ".").replace("−", "-").lstrip("'+"))

    return sorted(sorted(texts) for texts in by_number.values() if len(set(map(plain, texts))) > 1)


def class_names(table: RawTable, column: str, as_written: Container[str] = ()) -> list[str]:
    written = _single(table, column)
    names = {text: class_among(text, as_written) for text in set(written)}
    return [names[text] for text in written]


def apply_label_names(labels: list[str], names: Sequence[str], table: RawTable, index: int) -> list[str]:
    """Replace the ids among one row's labels by their `label_names`."""
    found = []
    for label in labels:
        place = class_name(label)
        if place.isdecimal() and int(place) < len(names):
            found.append(names[int(place)])
        elif not names or place in map(class_name, names):
            found.append(label)
        else:
            raise EvalcoreError(
                Message("{}: the label '{}' is not among `{label_names}`.", table.where(index), label[:40])
            )
    return found


def most_common_spellings(written: Iterable[str], as_written: Container[str] = ()) -> dict[str, str]:
    """Return each class's most common spelling. Ties go to the normalised name, and then to the first."""
    counts = Counter(text.strip() for text in written)
    by_use = sorted(counts, key=lambda text: (-counts[text], text != class_name(text)))
    return {class_among(text, as_written): text for text in reversed(by_use)}


def sort_labels(names: set[str]) -> tuple[str, ...]:
    return tuple(sorted(names, key=lambda name: (parse_number(name) is None, parse_number(name) or 0, name)))


def parse_nested(value: Any) -> Any:
    """Parse a list or mapping that a CSV file holds as text, in JSON or Python syntax."""
    if not isinstance(value, str) or value.lstrip()[:1] not in ("[", "{"):
        return value
    # NumPy prints an array without commas, and Python would join its items into one.
    if re.search(r"""['"]\s+['"]""", value):
        return value
    try:
        return ast.literal_eval(value.strip())
    except (ValueError, SyntaxError, RecursionError, MemoryError, TypeError):
        return value
