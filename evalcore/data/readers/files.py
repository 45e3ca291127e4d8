"""Read any supported file as a table."""

import io
import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from evalcore.data.readers.annotations import lists_to_classes
from evalcore.data.readers.conll import is_conll, read_conll
from evalcore.data.readers.delimited import split_delimited
from evalcore.data.readers.header import table_from_rows
from evalcore.data.readers.json_records import read_json
from evalcore.data.readers.parquet import read_parquet
from evalcore.data.readers.spacy_docs import as_json_lines
from evalcore.data.readers.tables import RawTable, normalise_name
from evalcore.data.readers.text import decode_file, detect_encoding, read_bytes
from evalcore.data.readers.workbook import read_workbook
from evalcore.errors import EvalcoreError
from evalcore.system.processes import in_subprocess

SUFFIXES = ("csv", "tsv", "txt", "json", "jsonl", "parquet", "xlsx", "conll", "spacy")
_FASTTEXT = "__label__"


def read_table(
    path: Path, known: Collection[str], sheet: str | None = None, header: bool = True, encoding: str | None = None
) -> RawTable:
    """Read a file. `known` column names help to tell the header from a title above it."""
    content = read_bytes(path)
    source = str(path)
    if content.startswith(b"PAR1"):
        return read_parquet(path)
    if content.startswith(b"PK\3\4"):
        return table_from_rows(
            source, read_workbook(path, sheet, set(map(normalise_name, known))), "row", known, header
        )
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise EvalcoreError(f"{path} is in Excel's old format, or has a password. Save it as a plain .xlsx file.")
    if path.suffix.lower() == ".spacy":
        return read_json(in_subprocess(as_json_lines)(str(path)), source)
    encoding = encoding or detect_encoding(io.BytesIO(content))
    text = decode_file(content, source, encoding)
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson") or re.match(r'\s*(\[\s*)?\{\s*"', text):
        table = read_json(text, source)
    elif text.startswith(_FASTTEXT):
        table = _read_fasttext(text, source)
    elif path.suffix.lower() in (".conll", ".conllu") or is_conll(text):
        table = read_conll(text, source)
    else:
        table = table_from_rows(source, split_delimited(text, source, known), "line", known, header)
    return replace(table, encoding=encoding)


def _read_fasttext(text: str, source: str) -> RawTable:
    """Read fastText's format, where each line has its labels and then its text."""
    lines = {f"line {number}": line for number, line in enumerate(text.split("\n"), start=1) if line.strip()}
    labels = [re.findall(rf"{_FASTTEXT}(\S+)", line) for line in lines.values()]
    texts = [re.sub(rf"{_FASTTEXT}\S+\s*", "", line) for line in lines.values()]
    return lists_to_classes(RawTable(source, {"text": texts, "label": labels}, list(lines)), "label")
