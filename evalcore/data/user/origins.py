"""What is kept beside a user's rows: where each came from, and the columns that no model sees."""

from pathlib import PurePath

import pandas as pd

from evalcore.data.dataset import ORIGIN_COLUMNS
from evalcore.data.readers.tables import RawTable, is_blank, normalise_name
from evalcore.data.readers.values import as_text, short_text
from evalcore.data.user.columns import is_id
from evalcore.data.user.config import HUB, DatasetConfig

_MAX_OTHER_COLUMNS = 50
_FILE, _LINE, _ID = ORIGIN_COLUMNS


def others_of(table: RawTable, columns: DatasetConfig, also_read: tuple[str, ...]) -> pd.DataFrame:
    """Return the other columns as text, and the `ORIGIN_COLUMNS`. They serve slices, imports and exports."""
    used = {table.find(name) for name in (columns.text, columns.text2, columns.label, *columns.options) if name}
    names = [name for name in table.columns if name not in (*used, *also_read, *ORIGIN_COLUMNS)]
    kept = sorted(names, key=lambda name: not is_id(name))[:_MAX_OTHER_COLUMNS]
    others = {}
    for name in (name for name in names if name in kept):
        label_names = {str(index): label for index, label in enumerate(table.label_names.get(name, ()))}
        texts = map(whole_id if is_id(name) else short_text, table.columns[name])
        others[name] = [label_names.get(text, text) for text in texts]

    # The user's id is a column that is named like one, and that no two rows share.
    ids = [name for name in others if is_id(name) and len(set(others[name])) == len(table.places)]
    origins = {
        _FILE: table.source if table.source.startswith(HUB) else PurePath(table.source).name,
        _LINE: [place.number for place in table.places],
    }
    if ids:
        origins[_ID] = others[min(ids, key=lambda name: normalise_name(name) != "id")]
    return pd.DataFrame(others | origins, range(len(table.places)))


def whole_id(value: object) -> str:
    return "" if is_blank(value) else as_text(value).strip().encode(errors="replace").decode()


def other_column_names(others: pd.DataFrame) -> list[str]:
    return [name for name in others if name not in ORIGIN_COLUMNS]


def origin_words(others: pd.DataFrame, position: int) -> str:
    return f"{others[_FILE].iloc[position]}, line {others[_LINE].iloc[position]}"
