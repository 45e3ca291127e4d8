"""Read questions in SQuAD's JSON format, and answers in a user's table."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evalcore.data.readers import values
from evalcore.data.readers.tables import RawTable, is_blank
from evalcore.data.readers.text import read_text
from evalcore.data.task import Task
from evalcore.errors import EvalcoreError, Message
from evalcore.notes import Note

_MOST_NAMED = 20
Question = tuple[str, str, list[str], list[int]]
"""The question, its context, the gold answers and their character offsets."""


def read_squad(path: Path, task: Task) -> pd.DataFrame:
    try:
        questions = [
            _question(item, paragraph["context"])
            for article in json.loads(read_text(path))["data"]
            for paragraph in article["paragraphs"]
            for item in paragraph["qas"]
        ]
    except json.JSONDecodeError as error:
        raise EvalcoreError(f"{path}, line {error.lineno}, column {error.colno}: not JSON ({error.msg}).") from error
    except KeyError as error:
        raise EvalcoreError(f"{path} is not in SQuAD's format: the key {error} is missing.") from error
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise EvalcoreError(f"{path} is not in SQuAD's format: {error}.") from error
    return span_frame(questions, task, str(path))


def _question(item: dict, context: str) -> Question:
    answers = [] if item.get("is_impossible") else item["answers"]
    return item["question"], context, [a["text"] for a in answers], [int(a["answer_start"]) for a in answers]


def span_frame(questions: Iterable[Question], task: Task, source: str) -> pd.DataFrame:
    """Build a span task's rows, and check that each first answer is at its stated offset."""
    rows = []
    for number, (question, context, answers, starts) in enumerate(questions, start=1):
        where = f"{source}, question {number} ('{str(question)[:60]}')"
        if not all(isinstance(text, str) for text in (question, context, *answers)):
            raise EvalcoreError(f"{where}: the question, context and answers must be text.")
        if not answers and not task.unanswerable:
            raise EvalcoreError(f"{where} has no answer, which {task.title} does not allow.")
        if answers and (starts[0] < 0 or not answers[0].strip() or not context.startswith(answers[0], starts[0])):
            raise EvalcoreError(f"{where}: the answer '{answers[0]}' is not at character {starts[0]} of its context.")
        rows.append((question, context, starts[0] if answers else -1, answers))
    if not rows:
        raise EvalcoreError(f"{source} has no questions.")
    return pd.DataFrame(rows, columns=["text", "text2", "label", "answers"])


def read_answers(table: RawTable, column: str, contexts: Iterable[str]) -> list[tuple[int, list[str]]]:
    """Return each row's first answer offset and all its answers. A row without answers is unanswerable."""
    name = table.find("is_impossible")
    flags = table.columns[name] if name else [False] * len(table.places)
    found: list[tuple[int, list[str]]] = []
    absent = []
    moved = []
    contradicting = []
    for index, context in enumerate(contexts):
        texts, start = _given_answers(table, column, index)
        if texts and values.class_name(values.as_text(flags[index])) in ("true", "1", "yes"):
            contradicting.append(index)
            texts = []
        if not texts:
            found.append((-1, []))
        elif start >= 0 and context.startswith(texts[0], start):
            found.append((start, texts))
        elif places := [match.start() for match in re.finditer(re.escape(texts[0]), context)]:
            if start >= 0:
                moved.append(index)
            found.append((places[np.abs(np.array(places) - start).argmin()], texts))
        else:
            absent.append((index, texts[0]))
    if absent:
        index, text = absent[0]
        others = [other for other, _ in absent[1:]]
        more = f" Nor are {len(others):,} more: {_named(table, others)}." if others else ""
        hint = Message(" If the answers are classes, set `{kind}: classification`.") if len(absent) > len(found) else ""
        raise EvalcoreError(
            Message("{}: the answer '{}' is not in its context.{}{}", table.where(index), text[:60], more, hint)
        )
    for code, rows in {"moved_answers": moved, "contradicting_answers": contradicting}.items():
        if rows:
            table.notes.append(Note.of(code, file=table.source, count=len(rows), questions=_named(table, rows)))
    return found


def _named(table: RawTable, rows: list[int]) -> str:
    ids = table.find("id")
    names = [f"id {table.columns[ids][row]}" if ids else str(table.places[row]) for row in rows[:_MOST_NAMED]]
    return ", ".join(names) + (" and others" if len(rows) > _MOST_NAMED else "")


def _given_answers(table: RawTable, column: str, index: int) -> tuple[list[str], int]:
    """Parse answers in SQuAD's format, the hub's format, or plain text. The start is −1 if it is not given."""
    given: Any = values.parse_nested(table.columns[column][index])
    start_column = table.find("answer_start")
    start: Any = table.columns[start_column][index] if start_column else None
    try:
        if isinstance(given, dict):
            texts, starts = (
                value if isinstance(value, list) else [value] for value in (given["text"], given.get("answer_start"))
            )
            start = starts[0] if starts else None
        elif isinstance(given, list):
            texts = [answer["text"] if isinstance(answer, dict) else answer for answer in given]
            start = given[0].get("answer_start") if given and isinstance(given[0], dict) else start
        else:
            texts = [given]
        start = start[0] if isinstance(start, list) and start else start
        start = -1 if is_blank(start) else int(float(start))
    except (KeyError, ValueError, TypeError, OverflowError) as error:
        raise EvalcoreError(f"{table.where(index)}: an answer needs a `text`, and `answer_start` a number.") from error
    return [values.as_text(text) for text in texts if not is_blank(text)], start
