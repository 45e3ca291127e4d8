"""Questions in SQuAD's JSON format, and answers in a user's table."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from evalcore.errors import EvalcoreError
from evalcore.tasks.own import values
from evalcore.tasks.own.tables import RawTable, is_blank
from evalcore.tasks.task import Task
from evalcore.tasks.text import read_text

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
    answers = item["answers"]
    return item["question"], context, [a["text"] for a in answers], [int(a["answer_start"]) for a in answers]


def span_frame(questions: Iterable[Question], task: Task, source: str) -> pd.DataFrame:
    """A span task's rows, after checking that each first answer stands where it is said to."""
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


def read_answers(table: RawTable, column: str, index: int, context: str) -> tuple[int, list[str]]:
    """As SQuAD's files have them, as the hub has them, or as plain text. None means unanswerable."""
    given: Any = values.nested(table.columns[column][index])
    texts: list[Any]
    start: Any = table.columns[start_column][index] if (start_column := table.find("answer_start")) else None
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
            texts = [] if is_blank(given) else [given]
        texts = [values.as_text(text) for text in texts]
        start = -1 if not texts else context.find(texts[0]) if is_blank(start) else int(float(start))
    except (KeyError, ValueError, TypeError, OverflowError) as error:
        raise EvalcoreError(f"{table.where(index)}: an answer needs a `text`, and `answer_start` a number.") from error
    if texts and (start < 0 or not texts[0].strip() or not context.startswith(texts[0], start)):
        place = "in" if start < 0 else f"at character {start} of"
        raise EvalcoreError(f"{table.where(index)}: the answer '{texts[0][:60]}' is not {place} its context.")
    return start, texts
