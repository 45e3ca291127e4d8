"""Show span examples."""

import itertools
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from evalcore.data.kind_display import KindDisplay


class Display(KindDisplay):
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
            # Imported predictions have no offset.
            start = int(run.get("span_start", example["text2"].find(run["prediction"])))
            if run["prediction"] and start >= 0:
                spans.append((start, start + len(run["prediction"]), colour))
        return [f"<b>{escape(example['text'])}</b>", _marked(example["text2"], spans)]

    def card_notes(self, examples: pd.DataFrame) -> list[str]:
        return [
            "The gold answer is shaded, and each recipe's answers are underlined. Only an exact match counts as right."
        ]


def _marked(context: str, spans: list[tuple[int, int, str]]) -> str:
    """Mark spans in a context. Each span is a start, an end, and an underline colour ('' for the gold answer).

    Spans may overlap, so the context is cut at every edge and each piece is marked separately.
    """
    edges = sorted({0, len(context), *(edge for start, end, _ in spans for edge in (start, end))})
    pieces = []
    for start, end in itertools.pairwise(edges):
        piece = escape(context[start:end])
        colours = dict.fromkeys(colour for first, last, colour in spans if first <= start and end <= last)
        for depth, colour in enumerate(filter(None, colours)):
            piece = f'<u style="text-decoration-color: {colour}; text-underline-offset: {3 + 3 * depth}px">{piece}</u>'
        pieces.append(f"<mark>{piece}</mark>" if "" in colours else piece)
    return "".join(pieces)
