"""Data frames and `datasets` objects as a study's data. Each becomes a Parquet file, named after its content."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from evalcore.disk import replacing
from evalcore.errors import one_line

_SPLITS = {"train": ("train",), "validation": ("validation", "valid", "val", "dev"), "test": ("test",)}


def is_table(value: Any) -> bool:
    return isinstance(value, pd.DataFrame) or hasattr(value, "to_pandas")


def labelled_frame(rows: Any) -> pd.DataFrame | None:
    """With its classes by name. None if no row has a label, as in GLUE's test sets."""
    if isinstance(rows, pd.DataFrame):
        return rows.reset_index(drop=not any(rows.index.names)).rename(columns=str)
    frame = rows.to_pandas()
    for name, feature in getattr(rows, "features", {}).items():
        if is_class := hasattr(feature, "int2str"):
            frame[name] = frame[name].map(dict(enumerate(feature.names)))
        elif hasattr(inner := getattr(feature, "feature", None), "int2str"):
            frame[name] = [inner.int2str(list(ids)) for ids in frame[name]]  # type: ignore[union-attr]
        if (name == "label" or is_class) and (frame[name].isna() | (frame[name] == -1)).all():
            return None
    return frame


def labelled_splits(splits: Mapping[str, Any]) -> dict[str, pd.DataFrame]:
    """Of a `DatasetDict`."""
    named = {split: next((name for name in names if name in splits), None) for split, names in _SPLITS.items()}
    frames = {split: labelled_frame(splits[name]) for split, name in named.items() if name}
    return {split: frame for split, frame in frames.items() if frame is not None}


def with_files(fields: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """The fields of own data, with a file in the place of each table. Raises ValueError."""
    tables = {name: value for name, value in fields.items() if is_table(value)}
    if unknown := [name for name in tables if not any(name in names for names in _SPLITS.values())]:
        raise ValueError(f"'{unknown[0]}' is no split. Keep train, validation and test.")
    found = {name: value for name, value in fields.items() if name not in tables}
    frames = labelled_splits(tables)
    if "train" in tables and "train" not in frames:
        raise ValueError("no row of its training split has a label.")
    for split, frame in frames.items():
        try:
            content = frame.to_parquet(index=False)
        except (pa.ArrowException, ValueError) as error:
            raise ValueError(f"its {split} frame needs one type in each column. {one_line(error)}") from error
        path = folder / hashlib.sha256(content).hexdigest()[:16] / f"{split}.parquet"
        if not path.exists():
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with replacing(path) as file:
                file.write(content)
        found[split] = str(path)
    return found
