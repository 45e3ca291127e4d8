"""Leave out the rows that have no label, and those that the user asked to skip."""

from collections import Counter
from dataclasses import replace
from typing import Any

from evalcore.data.kind import kind_named
from evalcore.data.kind_reader import reader_named
from evalcore.data.readers.annotations import DISPUTED
from evalcore.data.readers.tables import RawTable, is_blank
from evalcore.data.readers.values import as_text, class_name
from evalcore.data.user.config import AmbiguousDataError, DatasetConfig
from evalcore.errors import EvalcoreError, Message
from evalcore.notes import Note

_NO_LABEL = {"", "-1", "-100", "-", "?"}


def labelled_tables(
    name: str, tables: dict[str, RawTable], columns: DatasetConfig
) -> tuple[dict[str, RawTable], list[Note]]:
    """Return the tables without the skipped rows, and a note for each reason that rows were skipped."""
    kind = kind_named(columns.kind or "")
    labels = {split: _labels(table, columns) for split, table in tables.items()}
    kept_labels = set(map(class_name, columns.keep_labels))
    notes = []
    for split in list(tables)[1:] if kind.has_one_class or kind.is_continuous else ():
        if set(labels[split]) <= _NO_LABEL - kept_labels and (split == "test" or columns.is_hub):
            notes.append(Note.of("unlabelled_split", split=split, task=name))
            del labels[split]
    skipped = set(map(class_name, columns.skip_labels))
    skipped |= {str(index) for index, label in enumerate(columns.label_names) if class_name(label) in skipped}
    usable = {
        split: [index for index, place in enumerate(tables[split].places) if place not in tables[split].unusable]
        for split in labels
    }
    counts = Counter(labels[split][index] for split in labels for index in usable[split])
    marks = reader_named(columns.kind or "").placeholder_labels(
        {label: count for label, count in counts.items() if label not in skipped}, columns
    )
    marks = {label: is_sure for label, is_sure in marks.items() if label not in kept_labels}
    used = {}
    for split, of_split in labels.items():
        table = tables[split]
        kept = []
        left_out = Counter[tuple[str, str]]()
        for index, (place, label) in enumerate(zip(table.places, of_split, strict=True)):
            reason = table.unusable.get(place)
            if reason:
                if reason == DISPUTED and DISPUTED not in skipped:
                    raise AmbiguousDataError(
                        f"{table.where(index)}: its annotators disagree.",
                        Message("Settle it in the tool, or leave out such rows with `{skip_labels}: [{}]`.", DISPUTED),
                        "skip_labels",
                    )
                left_out["skipped_marked", reason] += 1
            elif label in skipped or marks.get(label):
                left_out["skipped_label" if label else "skipped_empty", label] += 1
            elif label in marks:
                raise AmbiguousDataError(
                    f"{table.where(index)}: the label '{label}' may mark rows as unlabelled.",
                    Message(
                        "Leave them out with `{skip_labels}: ['{}']`, or keep them with `{keep_labels}: ['{}']`.",
                        label,
                        label,
                    ),
                    "skip_labels",
                    "keep_labels",
                )
            else:
                kept.append(index)
        for (code, label), count in left_out.items():
            notes.append(Note.of(code, count=count, label=label, split=split, task=name))
        if not kept:
            raise EvalcoreError(f"{table.source} has no row left. {notes[-1]}")
        # The page reads the same table again after each choice, so what this reading adds goes into a copy.
        used[split] = replace(table.rows(kept), notes=list(table.notes))
    return used, notes


def _labels(table: RawTable, columns: DatasetConfig) -> list[str]:
    """Return each row's label. With one column for each label, a row has a value only if all its columns agree."""
    names = [columns.label] if columns.label else columns.options
    cells = zip(*(map(_label, table.columns[table.require_column(name)]) for name in names), strict=True)
    return [row[0] if len(set(row)) == 1 else "(several)" for row in cells]


def _label(cell: Any) -> str:
    if is_blank(cell) or cell == [] or cell == "[]":
        return ""
    if isinstance(cell, list) and len(cell) == 1:
        cell = cell[0]
    return class_name(as_text(cell)[:200])
