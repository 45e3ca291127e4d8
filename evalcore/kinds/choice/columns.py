"""The options of a user's table, and which of them is right."""

import string

from evalcore.errors import EvalcoreError
from evalcore.tasks.own import values
from evalcore.tasks.own.tables import RawTable


def read_options(table: RawTable, columns: list[str]) -> list[list[str]]:
    if len(columns) > 1:
        return [list(row) for row in zip(*(values.texts(table, name) for name in columns), strict=True)]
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


def right_options(table: RawTable, column: str, options: list[list[str]]) -> list[int]:
    """A label is a letter, a number counted from 0 or from 1, or the option itself, alike in every row."""
    names, count = [values.class_name(text) for text in values.texts(table, column)], len(options[0])
    spellings = {
        "letters": [list(string.ascii_lowercase[:count])] * len(names),
        "numbers from 0": [list(map(str, range(count)))] * len(names),
        "numbers from 1": [list(map(str, range(1, count + 1)))] * len(names),
        "the options' texts": [list(map(values.class_name, row)) for row in options],
    }
    readings = {
        way: [row.index(name) if name in row else -1 for name, row in zip(names, spelt, strict=True)]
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
