"""Read a ZIP file that holds a table, as doccano's download does."""

import io
import zipfile
import zlib
from dataclasses import replace
from pathlib import PurePosixPath

from evalcore.data.readers.annotations import UNLABELLED, merge_annotations
from evalcore.data.readers.tables import Place, RawTable, is_blank
from evalcore.data.readers.text import check_size
from evalcore.errors import EvalcoreError, one_line

_OF_OFFICE_FILES = {"[Content_Types].xml", "mimetype"}
_MOST_FILES = 200


def files_in_zip(content: bytes, source: str) -> dict[str, bytes] | None:
    """Return the files by name, or None for a workbook, which is a ZIP file too."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if _OF_OFFICE_FILES & set(archive.namelist()):
                return None
            entries = [entry for entry in archive.infolist() if not entry.is_dir() and not _is_hidden(entry.filename)]
            if not 0 < len(entries) <= _MOST_FILES:
                raise EvalcoreError(f"{source} holds {len(entries):,} files, and 1 to {_MOST_FILES} are allowed.")
            check_size(source, sum(entry.file_size for entry in entries))
            return {entry.filename: archive.read(entry) for entry in entries}
    except (zipfile.BadZipFile, zlib.error, RuntimeError, NotImplementedError, EOFError, OSError, ValueError) as error:
        raise EvalcoreError(f"Cannot read {source}: {one_line(error)}") from error


def _is_hidden(name: str) -> bool:
    return any(part.startswith((".", "__MACOSX")) for part in PurePosixPath(name).parts)


def merge_annotators(tables: dict[str, RawTable], source: str) -> RawTable:
    """Merge doccano's file for each annotator. Each lists every example, and has no label where they gave none."""
    first = next(iter(tables.values()))
    key = "id" if "id" in first.columns else "text"
    are_alike = all(table.columns.keys() == first.columns.keys() for table in tables.values())
    is_doccano = are_alike and {"text", "label"} <= first.columns.keys() and not any(map(_names_a_split, tables))
    if not is_doccano or (key == "id" and "Comments" not in first.columns and len(first.columns) > 3):
        raise EvalcoreError(f"{source} holds several files ({', '.join(list(tables)[:10])}). Unpack it, and name one.")
    columns = {name: [cell for table in tables.values() for cell in table.columns[name]] for name in first.columns}
    places = [Place(place.unit, place.number, name) for name, table in tables.items() for place in table.places]
    is_empty = [is_blank(label) or label == [] for label in columns["label"]]
    unlabelled = {place: UNLABELLED for place, empty in zip(places, is_empty, strict=True) if empty}
    merged = replace(first, source=source, columns=columns, places=places, unusable=unlabelled)
    merged = merge_annotations(merged, list(map(str, columns[key])), ["label"])
    # Among entities, an empty list that every annotator left is a text without any.
    has_entities = any(isinstance(label, list) and label and isinstance(label[0], list) for label in columns["label"])
    if has_entities:
        return replace(merged, unusable={place: why for place, why in merged.unusable.items() if why != UNLABELLED})
    return merged


def _names_a_split(file: str) -> bool:
    return PurePosixPath(file).stem.casefold() in ("train", "dev", "valid", "val", "validation", "test")
