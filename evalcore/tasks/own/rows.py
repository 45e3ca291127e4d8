"""From a table whose columns are known to a task's rows."""

import string
from typing import Any

import pandas as pd

from evalcore.errors import EvalcoreError
from evalcore.tasks.own import values
from evalcore.tasks.own.source import OwnData
from evalcore.tasks.own.tables import RawTable, is_blank


def to_rows(table: RawTable, columns: OwnData) -> pd.DataFrame:
    """Every row of the table. A classification's `label` is still the class's name."""
    assert columns.text and columns.text2 and columns.label
    label, rows = table.need(columns.label), {"text": values.texts(table, table.need(columns.text))}
    if second := table.find(columns.text2):
        rows["text2"] = values.texts(table, second, strip=columns.kind != "span")
    elif columns.text2 != "none":
        table.need(columns.text2)
    if columns.kind == "span":
        starts, answers = zip(*(_answers(table, label, i, own) for i, own in enumerate(rows["text2"])), strict=True)
        return pd.DataFrame(rows).assign(label=starts, answers=answers)
    if columns.kind == "choice":
        options = _options(table, [table.need(name) for name in columns.options])
        return pd.DataFrame({"text2": ""} | rows).assign(options=options, label=_right_options(table, label, options))
    read = values.scores if columns.kind == "regression" else values.class_names
    return pd.DataFrame(rows).assign(label=read(table, label))


def _answers(table: RawTable, column: str, index: int, context: str) -> tuple[int, list[str]]:
    """As SQuAD's files have them, as the hub has them, or as plain text. None means unanswerable."""
    given: Any = values.nested(table.columns[column][index])
    texts: list[Any]
    start: Any = table.columns[own][index] if (own := table.find("answer_start")) else None
    try:
        if isinstance(given, dict):
            texts, starts = (
                own if isinstance(own, list) else [own] for own in (given["text"], given.get("answer_start"))
            )
            start = starts[0] if starts else None
        elif isinstance(given, list):
            texts = [own["text"] if isinstance(own, dict) else own for own in given]
            start = given[0].get("answer_start") if given and isinstance(given[0], dict) else start
        else:
            texts = [] if is_blank(given) else [given]
        texts = [values.as_text(text) for text in texts]
        start = -1 if not texts else context.find(texts[0]) if is_blank(start) else int(float(start))
    except (KeyError, ValueError, TypeError, OverflowError) as error:
        raise EvalcoreError(f"{table.where(index)}: an answer needs a `text`, and `answer_start` a number.") from error
    if texts and (start < 0 or not texts[0].strip() or not context.startswith(texts[0], start)):
        place = "in" if start < 0 else f"at character {start} of"
        raise EvalcoreError(f"{table.where(index)}: the answer '{texts[0][:60]}' is not {place} its context.")
    return start, texts


def _options(table: RawTable, columns: list[str]) -> list[list[str]]:
    if len(columns) > 1:
        return [list(own) for own in zip(*(values.texts(table, name) for name in columns), strict=True)]
    options: list[list[str]] = []
    for index, given in enumerate(map(values.nested, values.filled(table, columns[0]))):
        given = given.get("text") if isinstance(given, dict) else given
        if not isinstance(given, list) or not 2 <= len(given) <= 26:
            raise EvalcoreError(f'{table.where(index)}: the options must be a list of 2 to 26, as in ["a", "b"].')
        if options and len(given) != len(options[0]):
            raise EvalcoreError(
                f"{table.where(index)}: {len(given)} options, where the first row has {len(options[0])}."
            )
        options.append([values.as_text(option).strip() for option in given])
    return options


def _right_options(table: RawTable, column: str, options: list[list[str]]) -> list[int]:
    """A label is a letter, a number counted from 0 or from 1, or the option itself, alike in every row."""
    names, count = [values.class_name(text) for text in values.texts(table, column)], len(options[0])
    spellings = {
        "letters": [list(string.ascii_lowercase[:count])] * len(names),
        "numbers from 0": [list(map(str, range(count)))] * len(names),
        "numbers from 1": [list(map(str, range(1, count + 1)))] * len(names),
        "the options' texts": [list(map(values.class_name, own)) for own in options],
    }
    readings = {
        way: [own.index(name) if name in own else -1 for name, own in zip(names, spelt, strict=True)]
        for way, spelt in spellings.items()
    }
    whole = {way: reading for way, reading in readings.items() if -1 not in reading}
    if len(set(map(tuple, whole.values()))) > 1:
        raise EvalcoreError(
            f"{table.source}: '{column}' could hold {' or '.join(whole)}. Write the letters A, B, … in it."
        )
    way, reading = min(readings.items(), key=lambda pair: pair[1].count(-1))
    if -1 in reading:
        index = reading.index(-1)
        raise EvalcoreError(f"{table.where(index)}: '{names[index][:40]}' names no option, where other rows use {way}.")
    return reading
