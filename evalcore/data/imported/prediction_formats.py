"""Read a file of predictions into a table, as each tool writes it.

A table with a header is read like any other. These have none:
- one answer on each line: a class, a score, a text, a sentence's tags as in transformers' run_ner.py, or fastText's
- a probability for each class on each line, as in BERT's test_results.tsv, or in a .npy file
- an id, a row number or a text, and then the answer
- a JSON list of answers, or a JSON object from each id to its answer, as SQuAD's scorer and run_qa.py have it
"""

import io
import json
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from evalcore.data.imported.joining import ROW_NUMBERS, ScoredRows
from evalcore.data.kind import kind_of
from evalcore.data.readers import fasttext, values
from evalcore.data.readers.conll import is_conll
from evalcore.data.readers.delimited import split_delimited
from evalcore.data.readers.files import is_binary, read_table
from evalcore.data.readers.header import TITLE_ROWS, table_from_rows
from evalcore.data.readers.tables import Place, RawTable, check_cells, normalise_name, numbered_places
from evalcore.data.readers.text import decode_file, read_bytes
from evalcore.data.task import Task
from evalcore.data.user.columns import KNOWN_NAMES, first_column
from evalcore.data.user.config import DatasetConfig
from evalcore.data.user.examples import as_sentences
from evalcore.errors import EvalcoreError, one_line

PREDICTIONS = (
    *("prediction", "predictions", "pred", "preds", "predicted", "y_pred", "prediction_text"),
    *("predicted_label", "predicted_labels", "predicted_class", "pred_label", "predicted_answer", "predicted_score"),
)


def prediction_names(split: ScoredRows) -> tuple[str, ...]:
    """Return the usual names for a column of predictions. Some tools derive it from that of the labels."""
    label = split.columns.get("label") or "label"
    return (*PREDICTIONS, f"{label}_predictions", f"{label}_pred", f"predicted_{label}")


def read_prediction_file(path: Path, task: Task, split: ScoredRows) -> RawTable:
    content = read_bytes(path)
    source = str(path)
    own_names = [name for name in split.columns.values() if isinstance(name, str)]
    known = (*prediction_names(split), *ROW_NUMBERS, *own_names, *split.others)
    table = None
    if content.startswith(b"\x93NUMPY"):
        table = _from_array(content, source, task)
    elif not is_binary(content):
        text = decode_file(content, source)
        headers = {*known, *KNOWN_NAMES, *kind_of(task).prediction_columns, "probabilities", "probs", "logits"}
        table = _from_json(text, source, task, headers) or _from_lines(text, path, task, split, headers)
    table = table or read_table(path, known)
    columns = DatasetConfig(train=source, kind=task.kind, label=first_column(table, PREDICTIONS))
    return as_sentences(table, columns) or table


def _of_answers(source: str, answers: list[Any], places: list[Place], task: Task, **more: list[Any]) -> RawTable:
    """Name a column of answers for what it holds."""
    kind = kind_of(task)
    are_lists = bool(answers) and all(isinstance(answer, list) for answer in answers)
    if are_lists and (kind.has_one_class or kind.is_continuous):
        if {len(answer) for answer in answers} == {1}:
            answers = [answer[0] for answer in answers]
        elif kind.has_one_class:
            return RawTable(source, more | {_name_of_scores(answers): answers}, places)
    return RawTable(source, more | {"prediction": answers}, places)


def _name_of_scores(rows: list[list[Any]]) -> str:
    with suppress(ValueError, TypeError):
        scores = np.array(rows, float)
        if (scores >= 0).all() and np.allclose(scores.sum(axis=1), 1, atol=0.02):
            return "probabilities"
    return "logits"


def _from_array(content: bytes, source: str, task: Task) -> RawTable:
    try:
        array = np.atleast_1d(np.load(io.BytesIO(content), allow_pickle=False))
    except (ValueError, OSError, EOFError, MemoryError) as error:
        raise EvalcoreError(f"{source} is not a plain NumPy array: {one_line(error)}") from error
    check_cells(source, array.size)
    return _of_answers(source, array.tolist(), numbered_places("row", len(array)), task)


def _from_json(text: str, source: str, task: Task, headers: Collection[str]) -> RawTable | None:
    """Return None for anything but one JSON value that has no column names."""
    try:
        document = json.loads(text, object_pairs_hook=lambda pairs: _once_each(pairs, source))
    except (ValueError, RecursionError):
        return None
    if isinstance(document, list) and document and not any(isinstance(item, dict) for item in document):
        is_spacy = isinstance(document[0], list) and any(isinstance(part, dict) for part in document[0])
        return None if is_spacy else _of_answers(source, document, numbered_places("record", len(document)), task)
    names = set(map(normalise_name, headers))
    if not isinstance(document, dict) or len(document) < 2 or names & set(map(normalise_name, document)):
        return None
    # run_qa.py's n-best file has each question's candidates, the best first.
    answers = [_best_candidate(answer) for answer in document.values()]
    if any(
        isinstance(answer, dict) or (isinstance(answer, list) and answer[:1] and isinstance(answer[0], dict))
        for answer in answers
    ):
        return None
    ids = list(document)
    key = "index" if set(ids) == set(map(str, range(len(ids)))) else "id"
    return _of_answers(source, answers, numbered_places("record", len(ids)), task, **{key: ids, "id": ids})


def _once_each(pairs: list[tuple[str, Any]], source: str) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise EvalcoreError(f"{source} has a key twice in one object. Keep one prediction for each row.")
    return fields


def _best_candidate(answer: Any) -> Any:
    has_candidates = isinstance(answer, list) and answer and isinstance(answer[0], dict) and "start_logit" in answer[0]
    return answer[0].get("text") if has_candidates else answer


def _from_lines(text: str, path: Path, task: Task, split: ScoredRows, headers: Collection[str]) -> RawTable | None:
    """Return None for a file that has a header, or a format of its own."""
    source = str(path)
    kind = kind_of(task)
    count = len(split.rows)
    lines = text.removesuffix("\n").split("\n")
    is_json = path.suffix.lower() in (".json", ".ndjson") or re.match(r'\s*(\[\s*)?\{\s*"', text)
    is_tagged = (
        "words" in split.rows and len(lines) > count + 1 and (is_conll(text) or path.suffix.startswith(".conll"))
    )
    if is_json or is_tagged or not text.strip():
        return None
    # An empty line is an answer if the lines then fit the rows. Otherwise it is padding.
    numbered = dict(enumerate(lines, start=1))
    while len(numbered) > count and not numbered[len(numbered)].strip():
        numbered.popitem()
    if len(numbered) != count and not kind.answers_may_be_empty:
        numbered = {number: line for number, line in numbered.items() if line.strip()}
    answers = list(numbered.values())
    if _has_header(answers, headers, is_as_long_as_split=len(answers) == count):
        return None
    if answers[0] == ",0":  # The header that pandas gives to a series without a name.
        return _from_fields("\n" + text.partition("\n")[2], source)
    if len(answers) == count + 1:
        if re.search("[\t,;|]", answers[0]):  # Its columns may be named after the classes.
            return None
        raise EvalcoreError(
            f"{source} has {count + 1:,} lines, and that split has {count:,} rows. If the first line is a header, name "
            "the column of answers `prediction` there."
        )
    places = [Place("line", number) for number in numbered]

    if answers[0].startswith(fasttext.LABEL):  # The likeliest label comes first, and each may have its probability.
        labels = list(map(fasttext.labels_in, answers))
        return _of_answers(source, [row[:1] or [""] for row in labels] if kind.has_one_class else labels, places, task)
    classes = set(map(values.class_name, task.labels))
    is_whole = sum(values.class_name(answer.strip('"')) in classes for answer in answers) > len(answers) / 2
    has_tabs = all("\t" in answer for answer in answers)
    if kind.has_one_class and not is_whole:
        scores = [re.split(r"[\s,;]+", answer.strip(" \t[]")) for answer in answers]
        if _are_class_scores(scores, len(task.labels)):
            return _of_answers(source, [list(map(float, row)) for row in scores], places, task)
    has_fields = kind.has_one_class and all(re.search("[,;]", answer) for answer in answers)
    if kind.is_continuous:  # A single comma may be a decimal one.
        has_fields = all(values.parse_number(answer) is None for answer in answers)
    if is_whole or not (has_tabs or has_fields):
        return _of_answers(source, list(map(_unquoted, answers)), places, task)
    return _from_fields(text, source)


def _has_header(lines: list[str], headers: Collection[str], is_as_long_as_split: bool) -> bool:
    names = set(map(normalise_name, headers))

    def is_name(field: str) -> bool:
        return normalise_name(field) in names or bool(re.match(r'"?(probability|prob|p)[ _]', field, re.IGNORECASE))

    # A title may stand above it. With one line for each row there is no room for that, and an answer may be any word.
    first = lines[: 1 if is_as_long_as_split else TITLE_ROWS]
    has_name = any(is_name(field.strip()) for line in first for field in re.split("[\t,;|]", line))
    return has_name and not (is_as_long_as_split and lines[0] in lines[1:])


def _are_class_scores(rows: list[list[str]], classes: int) -> bool:
    if not all(len(row) == classes and all(values.parse_number(cell) is not None for cell in row) for row in rows):
        return False
    return not all(row[0].isdecimal() for row in rows)  # Whole numbers are ids.


def _unquoted(line: str) -> str:
    line = line.strip()
    is_quoted = len(line) > 1 and line[0] == line[-1] == '"' and '"' not in line[1:-1].replace('""', "")
    return line[1:-1].replace('""', '"') if is_quoted else line


def _from_fields(text: str, source: str) -> RawTable:
    """Read lines of two fields: what the answer is for, and the answer."""
    table = table_from_rows(source, split_delimited(text, source), "line", (), header=False)
    if len(table.columns) != 2:
        raise EvalcoreError(
            f"{source} has {len(table.columns)} columns and no header. Add one, and name the answers `prediction`."
        )
    keys, answers = table.columns.values()
    are_row_numbers = set(keys) == set(map(str, range(len(keys))))
    is_text = any(" " in key.strip() for key in keys)
    key_names = ("index", "id") if are_row_numbers else ("text",) if is_text else ("id",)
    return RawTable(source, dict.fromkeys(key_names, keys) | {"prediction": answers}, table.places)
