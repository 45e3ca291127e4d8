"""Flatten the layouts in which other trainers keep questions, into a row for each question."""

from dataclasses import replace
from typing import Any

from evalcore.data.readers.tables import Place, RawTable
from evalcore.errors import EvalcoreError, one_line


def from_contexts(table: RawTable) -> RawTable | None:
    """Read a list of contexts that each have their `qas`, as Simple Transformers and MRQA have it."""
    if not {"context", "qas"} <= table.columns.keys():
        return None
    records = []
    places = []
    try:
        for place, context, questions in zip(table.places, table.columns["context"], table.columns["qas"], strict=True):
            for number, question in enumerate(questions or (), start=1):  # MRQA's first line is a header, with none.
                records.append({"context": context} | _question(question, context))
                places.append(Place(place.unit, place.number, f"question {number}"))
    except (KeyError, TypeError, IndexError, AttributeError) as error:
        raise EvalcoreError(
            f"{table.source}: each of its `qas` needs a question and answers. {one_line(error)}"
        ) from error
    names = dict.fromkeys(name for record in records for name in record)
    return replace(table, columns={name: [record.get(name) for record in records] for name in names}, places=places)


def _question(fields: dict[str, Any], context: str) -> dict[str, Any]:
    answers = fields.get("answers", [])
    for detected in fields.get("detected_answers", ())[:1]:  # MRQA gives the first and the last character.
        start, last = detected["char_spans"][0]
        answers = [{"text": context[start : last + 1], "answer_start": start}, *answers]
    kept = {"id": fields.get("id", fields.get("qid")), "is_impossible": fields.get("is_impossible")}
    return {"question": fields["question"], "answers": answers} | {
        name: kept[name] for name in kept if kept[name] is not None
    }


def from_stems(table: RawTable) -> RawTable | None:
    """Read a `question` that holds its `stem` and its `choices`, as ARC, OpenBookQA and CommonsenseQA are published."""
    questions = table.columns.get("question", [None])
    if not all(isinstance(question, dict) and {"stem", "choices"} <= question.keys() for question in questions):
        return None
    parts = {"question": [one["stem"] for one in questions], "choices": [one["choices"] for one in questions]}
    return replace(table, columns=table.columns | parts)
