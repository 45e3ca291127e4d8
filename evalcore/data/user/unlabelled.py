"""Read a user's file whose labels are to be predicted."""

from collections.abc import Mapping

import pandas as pd

from evalcore.data.kind import Kind
from evalcore.data.kind_reader import reader_of
from evalcore.data.readers.files import read_table
from evalcore.data.readers.tables import is_blank
from evalcore.data.readers.values import as_text
from evalcore.data.user.columns import KNOWN_NAMES, NO_COLUMN, TEXTS, first_column, prose_column, used_columns
from evalcore.data.user.config import DatasetConfig
from evalcore.errors import EvalcoreError
from evalcore.notes import Note
from evalcore.system.paths import expand_home


def read_unlabelled(
    given: DatasetConfig, kind: Kind, is_pair: bool | None, trained_on: Mapping[str, str | list[str]]
) -> tuple[dict[str, list[str]], pd.DataFrame, list[Note]]:
    """Return the file's columns as text, its rows as the model takes them, and notes.

    Each column is the one that the user named, or else the one that the training file used, or else a guess.
    """
    names = [name for named in (*trained_on.values(), given.text, given.text2) for name in _listed(named)]
    table = read_table(expand_home(given.train), [*KNOWN_NAMES, *names], given.sheet, given.header, given.encoding)
    for role in ("text", "text2", "options"):
        named = trained_on.get(role)
        if named and not getattr(given, role) and all(map(table.find, _listed(named))):
            given = given.changed(**{role: tuple(named) if role == "options" else named})
    if is_pair is False and given.text2 not in (None, NO_COLUMN):
        raise EvalcoreError("This model was trained on one text, and takes no --text2.")
    found = reader_of(kind.task).guess_columns(table, given.changed(text2=NO_COLUMN) if is_pair is False else given)
    taken = (found.text2, found.label, *found.options)
    text = found.text or first_column(table, TEXTS, taken) or prose_column(table, taken)
    lacking = [role for role in kind.required_roles if role not in ("text", "label") and not getattr(found, role)]
    lacking = ([] if text else ["text"]) + lacking + (["text2"] if is_pair and not found.text2 else [])
    if lacking:
        raise EvalcoreError(
            f"{table.source}: cannot tell which column is the {kind.roles[lacking[0]].lower()}. Name it with "
            f"--{lacking[0].removesuffix('s')}. The columns are: {', '.join(table.columns)}."
        )
    found = found.changed(text=text, text2=found.text2 or NO_COLUMN, label=None)
    rows = reader_of(kind.task).read_inputs(table, found)
    used = [f"{role}: {name}" for role, name in used_columns(found).items() if role != "options"]
    columns = {
        name: ["" if is_blank(value) else as_text(value) for value in values] for name, values in table.columns.items()
    }
    return columns, rows, [*table.notes, Note.of("columns_read", file=table.source, roles=used)]


def _listed(named: str | list[str] | None) -> list[str]:
    return [named] if isinstance(named, str) else named or []
