"""Read JSON and JSON Lines, in each of the shapes in which rows are commonly saved."""

import json
import re
from collections import Counter
from typing import Any

from evalcore.data.readers.tables import MAX_CELLS, Place, RawTable, check_cells
from evalcore.errors import EvalcoreError, one_line


def read_json(text: str, source: str) -> RawTable:
    def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        fields = dict(pairs)
        if len(fields) < len(pairs):
            raise ValueError(f"the key '{Counter(key for key, _ in pairs).most_common(1)[0][0]}' is there twice")
        return fields

    if text.count(",") > MAX_CELLS or text.count("\n") > MAX_CELLS:
        raise EvalcoreError(f"{source} has more than {MAX_CELLS:,} values or lines, which is the limit.")
    decoder = json.JSONDecoder(object_pairs_hook=once_each)
    position = 0
    line = 1
    values: dict[Place, Any] = {}
    while found := re.compile(r"\S").search(text, position):
        line += text.count("\n", position, found.start())
        try:
            value, position = decoder.raw_decode(text, found.start())
        except json.JSONDecodeError as error:
            raise EvalcoreError(f"{source}, line {error.lineno}: not JSON ({error.msg}).") from error
        except (ValueError, RecursionError) as error:
            raise EvalcoreError(f"{source}, from line {line}: {error}.") from error
        values[Place("line", line, f"value {len(values) + 1}" if Place("line", line) in values else "")] = value
        line += text.count("\n", found.start(), position)
    if len(values) == 1:
        values = {Place("record", number): record for number, record in enumerate(_records(value, source), start=1)}
    if all(isinstance(record, dict) and "paragraphs" in record for record in values.values()):
        values = _spacy_sentences(values) or values
    for place, record in values.items():
        if _is_annotated_text(record):
            values[place] = {"text": record[0]} | record[1]
        elif not isinstance(record, dict):
            raise EvalcoreError(f"{source}, {place}: expected an object with a key for each column.")
    names = dict.fromkeys(name for record in values.values() for name in record)
    check_cells(source, len(names) * len(values))
    return RawTable(source, {n: [record.get(n) for record in values.values()] for n in names}, list(values))


def _spacy_sentences(documents: dict[Place, Any]) -> dict[Place, Any]:
    """Flatten a training file of spaCy 2, which nests documents, paragraphs, sentences and tokens."""
    try:
        return {
            place._replace(part=f"sentence {number}"): {
                "tokens": [token["orth"] for token in sentence["tokens"]],
                "tags": [token["ner"] for token in sentence["tokens"]],
            }
            for place, document in documents.items()
            for number, sentence in enumerate((s for p in document["paragraphs"] for s in p["sentences"]), start=1)
        }
    except (KeyError, TypeError):
        return {}


def _is_annotated_text(record: Any) -> bool:
    """Recognise spaCy's training pairs, such as ["In Oslo", {"entities": [[3, 7, "LOC"]]}]."""
    return isinstance(record, list) and list(map(type, record)) == [str, dict]


def _records(document: Any, source: str) -> list[Any]:
    """Find the rows in a document: a list of objects, SQuAD's articles, or pandas' mapping of columns."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) and not _is_annotated_text(document) else [document]
    if {"context", "qas"} <= document.keys():
        return [document]
    lists = {
        key: value
        for key, value in document.items()
        if isinstance(value, list) and value and (isinstance(value[0], dict) or _is_annotated_text(value[0]))
    }
    if len(lists) > 1:
        raise EvalcoreError(f"{source} has several lists of rows ({', '.join(lists)}). Save each as its own file.")
    for records in lists.values():
        if "paragraphs" not in records[0]:
            return records
        try:
            parts = [part for article in records for part in article["paragraphs"]]
            return [
                {"question": q["question"], "context": p["context"], "answers": q["answers"]}
                | {name: q[name] for name in ("id", "is_impossible") if name in q}
                for p in parts
                for q in p["qas"]
            ]
        except (KeyError, TypeError) as error:
            raise EvalcoreError(f"{source} is not in SQuAD's format: {one_line(error)}.") from error
    columns = list(document.values())
    if columns and all(isinstance(column, dict) for column in columns):
        keys = dict.fromkeys(key for column in columns for key in column)
        check_cells(source, len(keys) * len(columns))
        return [{name: column.get(key) for name, column in document.items()} for key in keys]
    if columns and all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns):
        return [dict(zip(document, values, strict=True)) for values in zip(*columns, strict=True)]
    return [document]
