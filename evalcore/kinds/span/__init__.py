"""Extractive question answering. A row has the question in `text`, the context in `text2`, the first answer's
character offset in `label` (−1 for no answer) and every gold answer in `answers`."""

import itertools
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evalcore.kinds.span.files import read_answers, read_squad, span_frame
from evalcore.kinds.span.metrics import answer_scores, exact_match, f1, tuned
from evalcore.tasks.catalogue import Folder
from evalcore.tasks.kind import Kind, Metric, Predictions, Splits
from evalcore.tasks.own import values
from evalcore.tasks.own.columns import CONTEXTS, TEXTS, first_column, prose_column, read_texts, sample_values
from evalcore.tasks.own.source import OwnData
from evalcore.tasks.own.tables import RawTable, is_blank

_ANSWERS = ("answers", "answer")
_CLASSES = {"true", "false", "yes", "no", "maybe", "0", "1"}


class Span(Kind):
    metrics = {"em": Metric("EM", exact_match), "f1": Metric("F1", f1)}
    headline_metrics, enters_average = 2, False
    gold_column, context_column = "answers", "text2"
    roles = {"text": "Question", "text2": "Context", "label": "Answers"}
    required_roles = ("text", "label", "text2")
    also_reads = ("answer_start", "is_impossible")
    settings, max_length, has_windows = ("stride",), 384, True
    auto_class, suits_decoders = "AutoModelForQuestionAnswering", False

    def read_file(self, path: Path, layout: Folder) -> pd.DataFrame:
        return read_squad(path, self.task)

    def read_hub(self, rows: Any, columns: Sequence[str], source: str) -> pd.DataFrame:
        *texts, answers = map(rows.to_dict().__getitem__, columns)
        questions = zip(*texts, (a["text"] for a in answers), (a["answer_start"] for a in answers), strict=True)
        return span_frame(questions, self.task, source)

    @classmethod
    def recognises_columns(cls, table: RawTable, given: OwnData) -> bool:
        answers = table.find("question") and first_column(table, CONTEXTS) and first_column(table, _ANSWERS)
        if not answers or table.find("label") or given.label:
            return False
        return not set(map(values.class_name, sample_values(table, answers))) <= _CLASSES

    @classmethod
    def guess_columns(cls, table: RawTable, given: OwnData) -> OwnData:
        label = given.label or first_column(table, _ANSWERS, (given.text, given.text2))
        text = given.text or first_column(table, ("question", "query"))
        text2 = given.text2 or first_column(table, (*CONTEXTS, *TEXTS)) or prose_column(table, (text, label))
        return given.changed(text=text, text2=text2, label=label)

    @classmethod
    def read_rows(cls, table: RawTable, columns: OwnData) -> pd.DataFrame:
        rows, column = read_texts(table, columns, strip_second=False), table.need(columns.label or "")
        starts, answers = zip(*read_answers(table, column, rows["text2"]), strict=True)
        return rows.assign(label=starts, answers=answers)

    @classmethod
    def define(cls, splits: Splits, tables: dict[str, RawTable], columns: OwnData) -> dict[str, Any]:
        first_answers = [answers[0] for answers in splits["train"]["answers"] if answers]
        by_characters = sum(bool(values.UNSPACED.search(text)) for text in first_answers) > len(first_answers) / 10
        return {
            "metrics": ("f1", "em"),
            "unanswerable": any((rows["label"] < 0).any() for rows in splits.values()),
            "by_characters": by_characters,
            "caveat": "Answers in a script without spaces are compared by characters." if by_characters else "",
        }

    def strata(self, labels: pd.Series) -> pd.Series:
        return labels < 0

    def read_inputs(self, table: RawTable, columns: OwnData) -> pd.DataFrame:
        return read_texts(table, columns, strip_second=False).assign(label=-1, answers=[[] for _ in table.places])

    def read_predictions(self, table: RawTable, column: str) -> list[str]:
        return ["" if is_blank(text) else values.as_text(text) for text in table.columns[column]]

    @property
    def output_names(self) -> Sequence[str]:
        return ("start", "end")

    def head_order(self, head: Sequence[str], renamed: Mapping[str, str] | None) -> list[int]:
        return []

    def metric_inputs(self, runs: Sequence[Predictions]) -> tuple[np.ndarray, np.ndarray]:
        gold = np.asarray(runs[0]["answers"])
        return gold, np.stack([answer_scores(list(run["prediction"]), list(gold), self.task) for run in runs])

    def score(self, predictions: pd.DataFrame) -> dict[str, float]:
        found = super().score(predictions)
        if self.task.unanswerable:
            answerable = predictions["answers"].map(len) > 0
            for name, part in {"answerable": predictions[answerable], "unanswerable": predictions[~answerable]}.items():
                if len(part):
                    found |= {f"{name}_{metric}": value for metric, value in super().score(part).items()}
            if "null_margin" in predictions:
                found |= tuned(predictions, self.task)
        return found

    def commonest_answer(self, predictions: pd.DataFrame) -> str:
        return ""

    def right_answers(self, gold: np.ndarray) -> np.ndarray:
        return np.array([answers[0] if len(answers) else "" for answers in gold], dtype=object)

    def is_right(self, predictions: pd.DataFrame) -> np.ndarray:
        return answer_scores(predictions["prediction"], predictions["answers"], self.task)[:, 0] > 0

    def label_counts(self, rows: pd.DataFrame) -> dict[str, int]:
        return {"answerable": int((rows["label"] >= 0).sum()), "unanswerable": int((rows["label"] < 0).sum())}

    def label_groups(self, labels: pd.Series) -> np.ndarray:
        return np.where(labels < 0, "unanswerable", "answerable")

    def readable(self, rows: pd.DataFrame) -> pd.DataFrame:
        return (
            rows.assign(label=rows["answers"].map(" | ".join)) if "prediction" in rows else rows.drop(columns="label")
        )

    def answer_text(self, answer: Any, example: pd.Series) -> str:
        return str(answer) or "(no answer)"

    def gold_text(self, example: pd.Series) -> str:
        return self.answer_text(" / ".join(dict.fromkeys(example["answers"])), example)

    def card_paragraphs(self, example: pd.Series, said: list[tuple[pd.Series, str]]) -> list[str]:
        spans = [(example["label"], example["label"] + len(answer), "") for answer in example["answers"][:1]]
        for run, colour in said:
            start = int(run.get("span_start", example["text2"].find(run["prediction"])))  # imported ones have none
            if run["prediction"] and start >= 0:
                spans.append((start, start + len(run["prediction"]), colour))
        return [f"<b>{escape(example['text'])}</b>", _marked(example["text2"], spans)]

    def card_notes(self, examples: pd.DataFrame) -> list[str]:
        return ["The gold answer is shaded, and each recipe's answers are underlined. Right is an exact match."]


def _marked(context: str, spans: list[tuple[int, int, str]]) -> str:
    """A span is its first character, its end, and the colour that underlines it; none for the gold answer.

    Spans may overlap, so the context is cut at every edge and each piece is marked by itself.
    """
    edges, pieces = sorted({0, len(context), *(edge for start, end, _ in spans for edge in (start, end))}), []
    for start, end in itertools.pairwise(edges):
        piece = escape(context[start:end])
        colours = dict.fromkeys(colour for first, last, colour in spans if first <= start and end <= last)
        for depth, colour in enumerate(filter(None, colours)):
            piece = f'<u style="text-decoration-color: {colour}; text-underline-offset: {3 + 3 * depth}px">{piece}</u>'
        pieces.append(f"<mark>{piece}</mark>" if "" in colours else piece)
    return "".join(pieces)
