"""Read any supported file as a table."""

import io
import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path, PurePath

from evalcore.data.readers.archives import files_in_zip, merge_annotators
from evalcore.data.readers.conll import is_conll, read_conll
from evalcore.data.readers.delimited import split_delimited
from evalcore.data.readers.fasttext import is_fasttext, read_fasttext
from evalcore.data.readers.header import table_from_rows
from evalcore.data.readers.json_records import read_json
from evalcore.data.readers.parquet import read_parquet
from evalcore.data.readers.spacy_docs import as_json_lines
from evalcore.data.readers.tables import RawTable, normalise_name
from evalcore.data.readers.text import decode_file, detect_encoding, read_bytes
from evalcore.data.readers.workbook import read_workbook
from evalcore.errors import EvalcoreError
from evalcore.system.processes import in_subprocess

SUFFIXES = ("csv", "tsv", "txt", "json", "jsonl", "parquet", "xlsx", "conll", "conllu", "spacy", "zip")
_PARQUET = b"PAR1"
_ZIP = b"PK\3\4"
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"


def is_binary(content: bytes) -> bool:
    return content.startswith((_PARQUET, _ZIP, _OLD_EXCEL))


def read_table(
    path: Path, known: Collection[str], sheet: str | None = None, header: bool = True, encoding: str | None = None
) -> RawTable:
    """Read a file. `known` column names help to tell the header from a title above it."""
    content = read_bytes(path)
    source = str(path)
    if content.startswith(_PARQUET):
        return read_parquet(path)
    if content.startswith(_OLD_EXCEL):
        raise EvalcoreError(f"{path} is in Excel's old format, or has a password. Save it as a plain .xlsx file.")
    if path.suffix.lower() == ".spacy":
        return read_json(in_subprocess(as_json_lines)(str(path)), source)
    if not content.startswith(_ZIP):
        return _read_text_table(content, source, known, header, encoding)

    files = files_in_zip(content, source)
    if files is None:
        rows = read_workbook(path, sheet, set(map(normalise_name, known)))
        return table_from_rows(source, rows, "row", known, header)
    packed = [name for name, inner in files.items() if is_binary(inner)]
    if packed:
        raise EvalcoreError(f"{source} holds {packed[0]}, which is not a text file. Unpack it first.")
    tables = {
        name: _read_text_table(inner, f"{source}/{name}", known, header, encoding) for name, inner in files.items()
    }
    return merge_annotators(tables, source) if len(tables) > 1 else next(iter(tables.values()))


def _read_text_table(
    content: bytes, source: str, known: Collection[str], header: bool, encoding: str | None
) -> RawTable:
    encoding = encoding or detect_encoding(io.BytesIO(content))
    text = decode_file(content, source, encoding)
    suffix = PurePath(source).suffix.lower()
    if suffix in (".json", ".jsonl", ".ndjson") or re.match(r'\s*(\[\s*)?\{\s*"', text):
        table = read_json(text, source)
    elif is_fasttext(text):
        table = read_fasttext(text, source)
    elif suffix in (".conll", ".conllu") or is_conll(text):
        table = read_conll(text, source)
    else:
        table = table_from_rows(source, split_delimited(text, source, known), "line", known, header)
    return replace(table, encoding=encoding)
