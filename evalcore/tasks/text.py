"""Turning a user's file into text, however it was saved."""

import codecs
from pathlib import Path

from evalcore.errors import EvalcoreError

# UTF-32's mark begins with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(path: Path) -> str:
    try:
        return decode(path.read_bytes(), str(path))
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
