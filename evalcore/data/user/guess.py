"""Guess a table's kind and columns. The user sees each guess and can override it."""

from collections import Counter

from evalcore import registry
from evalcore.data.kind import Kind, kind_named
from evalcore.data.kind_reader import KindReader, reader_named
from evalcore.data.readers.tables import RawTable
from evalcore.data.readers.values import class_among
from evalcore.data.user.columns import NO_COLUMN, TEXTS, first_column, only_label, prose_column
from evalcore.data.user.config import DatasetConfig
from evalcore.errors import EvalcoreError, Message, field_path


def guess_config(table: RawTable, given: DatasetConfig) -> DatasetConfig:
    """Return `given` with its kind and columns filled in, spelt as the table spells them."""
    alone = given.text2 == NO_COLUMN and not table.find(NO_COLUMN)
    found = given.changed(
        text=given.text and table.require_column(given.text),
        text2=NO_COLUMN if alone else given.text2 and table.require_column(given.text2),
        label=given.label and table.require_column(given.label),
        options=tuple(map(table.require_column, given.options)),
    )
    readers = {name: reader_named(name) for name in reversed(registry.KINDS)}
    name = given.kind or next(
        (name for name, reader in readers.items() if reader.recognises_columns(table, found)), None
    )
    kind, reader = (kind_named(name), readers[name]) if name else (Kind, KindReader)
    found = reader.guess_columns(table, found)
    text2 = None if alone else found.text2
    time_column = given.time_column and table.find(given.time_column)
    taken = (text2, found.label, time_column, *found.options)
    text = found.text or first_column(table, TEXTS, taken) or prose_column(table, taken)
    label = found.label
    if not label and not (kind.options_are_labels and found.options):
        label = only_label(table, (text, text2, time_column, *found.options))
    roles = {"text": text, "label": label, "text2": text2, "options": found.options}
    if kind.options_are_labels:
        roles["label"] = label or found.options
    lacking = next((role for role in kind.required_roles if not roles[role]), None)
    if lacking:
        raise EvalcoreError(
            Message(
                "{}: cannot tell which column is the {}. Name it with `{}`. The columns are: {}.",
                table.source,
                lacking,
                field_path(lacking),
                ", ".join(table.columns),
            )
        )
    used = [column for column in (text, text2, label, *found.options) if column]
    if len(used) > len(set(used)):
        raise EvalcoreError(
            f"{table.source}: the same column cannot be used twice, as a text and as another text or the label."
        )
    if not name and given.separator:
        name = "multilabel"
    name = name or next(name for name, reader in readers.items() if reader.recognises_labels(table, label or ""))
    if given.options and "options" not in kind.roles:
        raise EvalcoreError(Message("{}: a {} task has no `{options}`.", table.source, name))
    group = given.group or first_column(table, ("group", "group id"), used)
    has_names = "label_names" in kind_named(name).label_fields
    return given.changed(
        kind=name,
        text=text,
        text2=text2 or NO_COLUMN,
        label=label,
        options=found.options,
        group=group if group in (None, NO_COLUMN) else table.require_column(group or ""),
        label_names=_label_names(table, label, given) if has_names else given.label_names,
    )


def _label_names(table: RawTable, label: str | None, given: DatasetConfig) -> tuple[str, ...]:
    """Return the user's label names, or else the file's."""
    own = table.label_names.get(label or "", ())
    names = given.label_names or own
    classes = [class_among(name, given.keep_labels) for name in names]
    own_classes = [class_among(name, given.keep_labels) for name in own]
    twice = [name for name, count in Counter(classes).items() if count > 1]
    if twice:
        raise EvalcoreError(
            Message("{}: `{label_names}` has '{}' twice, apart from case and spacing.", table.source, twice[0])
        )
    if classes != own_classes and set(classes) == set(own_classes):
        raise EvalcoreError(
            Message(
                "{} has its classes in the order {}, and `{label_names}` has another order. Leave it out.",
                table.source,
                ", ".join(own[:30]),
            )
        )
    return names
