"""Turning a user's file into text, however it was saved."""

import codecs
import stat
from pathlib import Path

from evalcore.errors import EvalcoreError
from evalcore.paths import allowed

# UTF-32's mark begins with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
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


def read_text(path: Path) -> str:
    try:
        return decode(readable(path).read_bytes(), str(path))
    except OSError as error:
        raise EvalcoreError(f"Cannot read {path}: {error.strerror}.") from error


def decode(content: bytes, source: str) -> str:
    """UTF-8, UTF-16 or Windows-1252 as text, with every line ending in a line feed."""
    encoding = guess_encoding(content)
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise EvalcoreError(f"{source}, line {line}: this is not valid {encoding}. Save the file as UTF-8.") from error
    if "\0" in text:
        raise EvalcoreError(f"{source} is not a text file.")
    text = text.lstrip("\ufeff").removesuffix("\x1a").replace("\r\r\n", "\n").replace("\r\n", "\n")
    return text if "\n" in text else text.replace("\r", "\n")


def guess_encoding(content: bytes) -> str:
    for mark, encoding in _MARKS:
        if content.startswith(mark):
            return encoding
    start = content[:200]
    if start.count(0) * 3 > len(start):
        return "utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be"
    # Windows-1252 text almost never forms valid multi-byte UTF-8. A file with both is damaged UTF-8, and is refused.
    if content.isascii() or not content.decode("utf-8", errors="ignore").isascii():
        return "utf-8"
    return "windows-1252"
