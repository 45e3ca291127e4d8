"""Multiple-choice questions: RACE's folders, JSON Lines in the hub's columns, and Story Cloze's CSV files."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from evalcore.data.readers.text import read_text
from evalcore.data.readers.values import class_name
from evalcore.data.task import Task
from evalcore.errors import EvalcoreError

LocatedQuestion = tuple[str, Any]
"""A question's position for error messages, and its `article`, `question`, `options`, `answer` and `example_id`."""

_SENTENCES = [f"inputsentence{number}" for number in range(1, 5)]
_ENDINGS = ["randomfifthsentencequiz1", "randomfifthsentencequiz2"]


def read_choices(path: Path, task: Task) -> pd.DataFrame:
    reader = _race_folder if path.is_dir() else _story_cloze if path.suffix.lower() == ".csv" else _json_lines
    return choice_frame(reader(path), task, str(path))


def choice_frame(questions: Iterable[LocatedQuestion], task: Task, source: str) -> pd.DataFrame:
    rows = []
    for where, fields in questions:
        if not isinstance(fields, Mapping) or not {"article", "question", "options", "answer"} <= fields.keys():
            raise EvalcoreError(f"{where}: a question needs the keys article, question, options and answer.")
        options = fields["options"]
        answer = str(fields["answer"]).strip().upper()
        if not isinstance(options, list) or len(options) != len(task.labels):
            raise EvalcoreError(f"{where}: a question of {task.title} needs a list of {len(task.labels)} options.")
        if not all(isinstance(text, str) for text in (fields["article"], fields["question"], *options)):
            raise EvalcoreError(f"{where}: the article, the question and the options must be text.")
        if answer not in task.labels:
            raise EvalcoreError(f"{where}: the answer '{answer[:20]}' is not one of {', '.join(task.labels)}.")
        row = {"text": fields["article"], "text2": fields["question"], "options": options}
        if task.parts:
            row["part"] = next((part for part in task.parts if str(fields.get("example_id")).startswith(part)), None)
            if row["part"] is None:
                raise EvalcoreError(f"{where}: its id does not start with {' or '.join(task.parts)}.")
        rows.append(row | {"label": task.labels.index(answer)})
    if not rows:
        raise EvalcoreError(f"{source} has no questions.")
    return pd.DataFrame(rows)


def _parse(text: str, where: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise EvalcoreError(f"{where}: not JSON ({error.msg}).") from error


def _json_lines(path: Path) -> Iterator[LocatedQuestion]:
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        if line.strip():
            yield f"{path}, line {number}", _parse(line, f"{path}, line {number}")


def _race_folder(folder: Path) -> Iterator[LocatedQuestion]:
    """Read RACE as its authors ship it: one JSON file for each article, under `middle` and `high`."""
    for path in sorted(path for path in folder.rglob("*.txt") if not path.name.startswith(".")):
        article = _parse(read_text(path), str(path))
        try:
            questions = list(zip(article["questions"], article["options"], article["answers"], strict=True))
            shared = {"article": article["article"], "example_id": path.parent.name}
        except (KeyError, TypeError, ValueError) as error:
            raise EvalcoreError(f"{path} needs an article, and as many options and answers as questions.") from error
        for number, (question, options, answer) in enumerate(questions, start=1):
            yield f"{path}, question {number}", shared | {"question": question, "options": options, "answer": answer}


def _story_cloze(path: Path) -> Iterator[LocatedQuestion]:
    text = read_text(path)
    start = text.rfind("\n", 0, max(text.lower().find(_SENTENCES[0]), 0)) + 1  # skip any title
    delimiter = max(",;\t", key=text[start:].partition("\n")[0].count)
    lines = csv.reader(io.StringIO(text[start:]), delimiter=delimiter, strict=True)
    above = text.count("\n", 0, start)
    try:
        header = [name.strip().lower() for name in next(lines, [])]
        for name in (*_SENTENCES, *_ENDINGS, "answerrightending"):
            if header.count(name) != 1:
                raise EvalcoreError(f"{path} is not a labelled Story Cloze file: it needs one column {name}.")
        for values in (values for values in lines if any(map(str.strip, values))):
            where = f"{path}, line {above + lines.line_num}"
            if len(values) != len(header):
                raise EvalcoreError(f"{where}: {len(values)} fields where {len(header)} are expected.")
            row = dict(zip(header, map(str.strip, values), strict=True))
            answer = {"1": "A", "2": "B"}.get(class_name(row["answerrightending"]))
            if answer is None:
                raise EvalcoreError(f"{where}: AnswerRightEnding is '{row['answerrightending'][:20]}', not 1 or 2.")
            if not all(row[name] for name in (*_SENTENCES, *_ENDINGS)):
                raise EvalcoreError(f"{where}: a sentence is empty.")
            story = " ".join(row[name] for name in _SENTENCES)
            endings = [row[name] for name in _ENDINGS]
            yield where, {"article": story, "question": "", "options": endings, "answer": answer}
    except csv.Error as error:
        raise EvalcoreError(f"{path}, line {above + lines.line_num}: {error}.") from error
