"""Use data frames and `datasets` objects as data. Each is written to a Parquet file named after its content."""

import hashlib
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from evalcore.errors import one_line
from evalcore.system.disk import atomic_file

SPLIT_NAMES = {"train": ("train",), "validation": ("validation", "valid", "val", "dev", "eval"), "test": ("test",)}


def is_table(value: Any) -> bool:
    return isinstance(value, pd.DataFrame) or hasattr(value, "to_pandas")


def as_parquet(rows: Any) -> bytes:
    """Serialise a table as Parquet. A `datasets` object keeps the names of its classes."""
    buffer = io.BytesIO()
    if hasattr(rows, "features"):
        table = rows.with_format("arrow")[:]
        parquet.write_table(table.replace_schema_metadata(rows.features.arrow_schema.metadata), buffer)
    else:
        frame = rows if isinstance(rows, pd.DataFrame) else rows.to_pandas()
        frame.reset_index(drop=not any(frame.index.names)).rename(columns=str).to_parquet(buffer, index=False)
    return buffer.getvalue()


def write_frames_to_files(fields: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Return a data set's fields with each table replaced by the path of its file."""
    found = {name: value for name, value in fields.items() if not is_table(value)}
    for name in [name for name in fields if name not in found]:
        split = next((split for split, names in SPLIT_NAMES.items() if name in names), None)
        if not split or split in found:
            raise ValueError(f"'{name}' is not a split. Use train, validation and test.")
        try:
            content = as_parquet(fields[name])
        except (pa.ArrowException, ValueError) as error:
            raise ValueError(f"its {split} frame needs one type in each column. {one_line(error)}") from error
        path = folder / hashlib.sha256(content).hexdigest()[:16] / f"{split}.parquet"
        if not path.exists():
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with atomic_file(path) as file:
                file.write(content)
        found[split] = str(path)
    return found
