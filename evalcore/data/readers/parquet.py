"""Read Parquet files. A small file can expand to gigabytes, so its size is checked first."""

import json
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import compute, parquet

from evalcore.data.readers.tables import RawTable, check_cells, numbered_places
from evalcore.data.readers.text import check_size
from evalcore.errors import EvalcoreError, one_line


def read_parquet(path: Path) -> RawTable:
    try:
        _check_expanded(path)
        table = parquet.read_table(path)
        columns = table.to_pydict()
        label_names = _class_labels(table.schema) | _ordered_categories(table)
    except (OSError, ValueError, AttributeError, pa.ArrowException) as error:
        raise EvalcoreError(f"Cannot read {path}: {one_line(error)}") from error
    return RawTable(str(path), columns, numbered_places("row", table.num_rows), label_names=label_names)


def _class_labels(schema: pa.Schema) -> dict[str, tuple[str, ...]]:
    """Read the names of each `ClassLabel`, which `datasets` saves with the schema."""
    about = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    found = {}
    for column, feature in about.get("info", {}).get("features", {}).items():
        inner = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        if inner.get("_type") == "ClassLabel" and inner.get("names"):
            found[column] = tuple(map(str, inner["names"]))
    return found


def _ordered_categories(table: pa.Table) -> dict[str, tuple[str, ...]]:
    ordered = [field.name for field in table.schema if pa.types.is_dictionary(field.type) and field.type.ordered]
    names = {name: tuple(map(str, table[name].combine_chunks().dictionary.to_pylist())) for name in ordered}
    return {name: labels for name, labels in names.items() if not any(map(str.isdecimal, labels))}


def _check_expanded(path: Path) -> None:
    about = parquet.read_metadata(path)
    groups = [about.row_group(index) for index in range(about.num_row_groups)]
    leaves = [about.schema.column(index) for index in range(about.num_columns)]
    chunks = [(leaf, group.column(index)) for group in groups for index, leaf in enumerate(leaves)]
    check_cells(str(path), sum(chunk.num_values for _, chunk in chunks))
    check_size(str(path), sum(group.total_byte_size for group in groups))
    check_size(str(path), sum(leaf.length * chunk.num_values for leaf, chunk in chunks if leaf.length > 0))
    size = 0
    with parquet.ParquetFile(path, read_dictionary=[leaf.path for leaf in leaves]) as file:
        for index in range(len(groups)):
            size += sum(_text_bytes(part) for column in file.read_row_group(index).columns for part in column.chunks)
            check_size(str(path), size)


def _text_bytes(array: Any) -> int:
    """Count the bytes that an array's dictionary-encoded texts will expand to."""
    if isinstance(array, pa.StructArray):
        return sum(map(_text_bytes, array.flatten()))
    if isinstance(array, pa.DictionaryArray):
        return compute.sum(compute.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    return _text_bytes(array.values) if pa.types.is_nested(array.type) else 0
