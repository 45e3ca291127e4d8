"""Turning a user's file into text, however it was saved."""

import stat
from pathlib import Path

import chardet

from evalcore.errors import EvalcoreError
from evalcore.paths import allowed

_ENCODINGS = (
    "ascii",
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "utf-32",
    "cp1250",
    "cp1251",
    "cp1252",
    "cp1253",
)
MAX_FILE_BYTES = 2 * 10**9
"""Of a file that is read whole. A corpus is read as a stream, and has no limit."""


def readable(path: Path) -> Path:
    """A device or a pipe would be read for ever."""
    if "\0" in str(path):
        raise EvalcoreError(f"{str(path)!r} is not a path.")
    status = allowed(path).stat()
    if not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
        raise EvalcoreError(f"{path} is not an ordinary file.")
    check_size(str(path), status.st_size)
    return path


def check_size(source: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise EvalcoreError(f"{source} holds {size / 1e9:,.1f} GB, and the limit is {MAX_FILE_BYTES / 1e9:g} GB.")


def read_bytes(path: Path) -> bytes:
    try:
        return readable(path).read_bytes()
    except OSError as error:
        raise EvalcoreError(f"Cannot read {path}: {error.strerror}.") from error


def read_text(path: Path) -> str:
    return decode(read_bytes(path), str(path))


def detect_encoding(content: bytes) -> str:
    """chardet, because charset-normalizer takes much English in Windows-1252 for Windows-1250."""
    return chardet.detect(content, include_encodings=_ENCODINGS, max_bytes=MAX_FILE_BYTES)["encoding"] or "utf-8"


def is_a_guess(encoding: str) -> bool:
    """Any bytes are valid in a code page, while ASCII and Unicode prove themselves."""
    return not encoding.lower().startswith(("ascii", "utf"))


def decode(content: bytes, source: str, encoding: str | None = None) -> str:
    """With every line ending in a line feed."""
    try:
        text = content.decode(encoding or detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise EvalcoreError(
            f"{source}, line {line}: this is not valid {encoding or error.encoding}. Save the file as UTF-8."
        ) from error
    if "\0" in text:
        raise EvalcoreError(f"{source} is not a text file.")
    text = text.lstrip("\ufeff").removesuffix("\x1a").replace("\r\r\n", "\n").replace("\r\n", "\n")
    return text if "\n" in text else text.replace("\r", "\n")
