"""Read SuperGLUE's tasks as one or two texts. The official files nest some fields that the hub has flat."""

import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from evalcore.data.kind_reader import reader_of
from evalcore.data.readers.text import read_text
from evalcore.data.task import Task
from evalcore.errors import EvalcoreError

Record = dict[str, Any]
_COPA_QUESTIONS = {"cause": "What was the cause of this?", "effect": "What happened as a result?"}


def _boolq(record: Record) -> Iterator[Record]:
    yield {"text": record["question"], "text2": record["passage"], "label": record["label"]}


def _cb(record: Record) -> Iterator[Record]:
    yield {"text": record["premise"], "text2": record["hypothesis"], "label": record["label"]}


def _copa(record: Record) -> Iterator[Record]:
    question = _COPA_QUESTIONS[record["question"]]
    options = [record["choice1"], record["choice2"]]
    yield {"text": record["premise"], "text2": question, "options": options, "label": record["label"]}


def _multirc(record: Record) -> Iterator[Record]:
    """Yield a row for each candidate answer. Its `group` is its passage, and `question` numbers its question."""
    if "paragraph" in record:
        passage = record["paragraph"]
        place = record["idx"]["paragraph"]
        answers = [(record["idx"]["question"], record["question"], record["answer"], record["label"])]
    else:
        passage = record["passage"]["text"]
        place = record["idx"]
        answers = [
            (question["idx"], question["question"], answer["text"], answer["label"])
            for question in record["passage"]["questions"]
            for answer in question["answers"]
        ]
    for number, question, answer, label in answers:
        yield {
            "text": passage,
            "text2": f"{question} {answer}",
            "label": label,
            "group": str(place),
            "question": number,
        }


def _wic(record: Record) -> Iterator[Record]:
    """Mark the word in both sentences with asterisks."""

    def marked(number: int) -> str:
        text, start, end = (record[f"{name}{number}"] for name in ("sentence", "start", "end"))
        return f"{text[:start]}*{text[start:end]}*{text[end:]}"

    yield {"text": marked(1), "text2": marked(2), "label": record["label"]}


def _wsc(record: Record) -> Iterator[Record]:
    """Mark the pronoun with asterisks. The second text is the noun that it may stand for."""
    target = record.get("target", record)
    words = record["text"].split(" ")
    place = target["span2_index"]
    pronoun = target["span2_text"]
    words[place] = words[place].replace(pronoun, f"*{pronoun}*", 1) if pronoun in words[place] else f"*{words[place]}*"
    yield {"text": " ".join(words), "text2": target["span1_text"], "label": record["label"]}


_READERS: dict[str, Callable[[Record], Iterator[Record]]] = {
    "boolq": _boolq,
    "cb": _cb,
    "copa": _copa,
    "multirc": _multirc,
    "wic": _wic,
    "wsc": _wsc,
}


def superglue_frame(records: Iterable[tuple[int, Record | str]], task: Task, source: str) -> pd.DataFrame:
    """Read records, or lines of JSON, each with its line number."""
    rows = []
    reader = reader_of(task)
    for number, record in records:
        try:
            found = list(_READERS[task.name](json.loads(record) if isinstance(record, str) else record))
        except (KeyError, IndexError, TypeError, AttributeError, ValueError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
            raise EvalcoreError(f"{source}, line {number} is not a labelled record of {task.title}: {cause}.") from None
        for row in found:
            try:
                rows.append(row | {"label": reader.parse_label(str(row["label"]))})
            except ValueError as error:
                raise EvalcoreError(f"{source}, line {number}: the label '{row['label']}' is not {error}.") from None
    if not rows:
        raise EvalcoreError(f"{source} has no rows.")
    return pd.DataFrame(rows)


def read_superglue_file(path: Path, task: Task) -> pd.DataFrame:
    lines = enumerate(read_text(path).split("\n"), start=1)
    return superglue_frame(((number, line) for number, line in lines if line.strip()), task, str(path))
