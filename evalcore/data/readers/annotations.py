"""Read the exports of doccano, Prodigy and spaCy into tables with a text and its label on each row."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from evalcore.data.readers import values
from evalcore.data.readers.tables import RawTable, is_blank
from evalcore.errors import EvalcoreError

DISPUTED = "disputed"
UNLABELLED = "unlabelled"
_PRODIGY_ANSWERS = {"accept": "", "reject": "rejected", "ignore": "ignored"}
_PRODIGY_FIELDS = ("answer", "options", "accept", "config", "tokens", "spans", "label", "score", "priority", "meta")


def lists_to_classes(table: RawTable, column: str) -> RawTable:
    """Turn lists of labels into single classes, if no row has two. A row with an empty list is unlabelled."""
    rows = table.columns[column]
    if any(len(row or ()) > 1 for row in rows):
        return replace(table, label=column)
    unlabelled = {place: UNLABELLED for place, row in zip(table.places, rows, strict=True) if not row}
    columns = table.columns | {column: [row[0] if row else None for row in rows]}
    return replace(table, columns=columns, label=column, unusable=unlabelled | table.unusable)


def merge_annotations(table: RawTable, keys: list[Any], labelling: list[str]) -> RawTable:
    """Keep one row for each key. Mark it as disputed if its annotations differ in the `labelling` columns."""
    by_key = defaultdict(list)
    for index, key in enumerate(keys):
        by_key[key].append(index)
    kept = []
    disputed = {}
    for indices in by_key.values():
        usable = [index for index in indices if table.places[index] not in table.unusable] or indices[:1]
        kept.append(usable[0])
        if any(len({_in_any_order(table.columns[name][index]) for index in usable}) > 1 for name in labelling):
            disputed[table.places[usable[0]]] = DISPUTED
    label = labelling[0] if len(labelling) == 1 else None
    return replace(table.rows(kept), label=label, unusable=table.unusable | disputed)


def _in_any_order(cell: Any) -> str:
    return str(sorted(map(str, cell)) if isinstance(cell, list) else cell)


def from_doccano(table: RawTable) -> RawTable | None:
    """Read doccano's JSON, which has a list of classes. Its CSV and its entities need no special reader."""
    is_doccano = "Comments" in table.columns or set(table.columns) in ({"id", "text", "label"}, {"id", "data", "label"})
    rows = table.columns.get("label", [None])
    if is_doccano and all(isinstance(row, list) and all(isinstance(item, str) for item in row) for row in rows):
        return lists_to_classes(table, "label")
    return None


def from_spacy(table: RawTable) -> RawTable | None:
    """Read spaCy's `cats`, which has 1 for each label that applies and 0 for the others."""
    rows = list(map(values.parse_nested, table.columns.get("cats", [None])))
    if not all(isinstance(row, dict) for row in rows):
        return None
    names = tuple(dict.fromkeys(name for row in rows for name in row))
    for index, row in enumerate(rows):
        wrong = [name for name in names if row.get(name) not in (0, 1)]
        if wrong:
            raise EvalcoreError(f"{table.where(index)}: `cats` must have 0 or 1 for '{wrong[0]}'.")
    labels: list[Any] = [[name for name in names if row[name]] for row in rows]
    if len(names) == 1:
        labels = [names[0] if row else f"not {names[0]}" for row in labels]
    elif all(len(row) == 1 for row in labels):
        labels = [row[0] for row in labels]
    has_entities = any(any(table.columns.get(name, ())) for name in ("entities", "ents"))
    columns = {name: column for name, column in table.columns.items() if name != "tokens"} | {"cats": labels}
    return replace(table, columns=columns, label=None if has_entities else "cats")


def from_prodigy(table: RawTable) -> RawTable | None:
    """Read Prodigy's export. Each row is a question, and `answer` says whether the annotator accepted it."""
    answers = list(map(str, table.columns.get("answer", [None])))
    given = table.columns
    is_prodigy = given.keys() & {"_input_hash", "_task_hash", "label", "spans", "accept", "cats"}
    if not (is_prodigy and "text" in given and set(answers) <= _PRODIGY_ANSWERS.keys()):
        return None
    spans = (span for row in given.get("spans", ()) for span in row or () if isinstance(span, dict))
    if "ner" in given.get("_view_id", ()) or any(span.get("answer", "accept") != "accept" for span in spans):
        raise EvalcoreError(
            f"{table.source} has Prodigy's answers on single entities, which leave the rest of each text unlabelled. "
            "Export whole texts, as ner.manual and ner.correct give them."
        )
    unusable = {place: _PRODIGY_ANSWERS[a] for place, a in zip(table.places, answers, strict=True) if a != "accept"}
    asked = {str(label) for label in given.get("label", ()) if not is_blank(label)}
    labels: list[Any]
    if "accept" in given:
        labels = [row or [] for row in given["accept"]]
    elif len(asked) == 1:  # a yes-or-no question
        labels = [[f"not {min(asked)}" if answer == "reject" else min(asked)] for answer in answers]
        unusable = {place: reason for place, reason in unusable.items() if reason != "rejected"}
    elif asked:  # A rejected label does not say which is right, and a text may have several accepted labels.
        accepted: dict[str, set[str]] = defaultdict(set)
        for text, label, answer in zip(given["text"], given["label"], answers, strict=True):
            accepted[str(text)] |= {str(label)} if answer == "accept" else set()
        labels = [sorted(accepted[str(text)]) for text in given["text"]]
    elif "spans" in given:
        labels = [[_span(span) for span in row or ()] for row in given["spans"]]
    else:
        return from_spacy(replace(table, unusable=unusable)) or replace(table, unusable=unusable)
    columns = {name: column for name, column in given.items() if name not in _PRODIGY_FIELDS and name[:1] != "_"}
    table = replace(table, columns=columns | {"label": labels}, label="label", unusable=unusable)
    table = merge_annotations(table, list(map(str, given["text"])), ["label"])
    is_multiple = any(
        isinstance(row, dict) and row.get("choice_style") == "multiple" for row in given.get("config", ())
    )
    return table if is_multiple or not (asked or "accept" in given) else lists_to_classes(table, "label")


def _span(span: Any) -> Any:
    return [span.get(key) for key in ("start", "end", "label")] if isinstance(span, dict) else span
