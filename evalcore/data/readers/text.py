"""Turn a user's file into text, whatever its encoding."""

import codecs
import io
import re
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

import chardet

from evalcore.errors import EvalcoreError
from evalcore.system.paths import require_allowed

_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp874"),
    *("gb18030", "cp932", "cp949", "big5hkscs"),
    *("koi8-r", "euc-jp"),
)
"""Unicode, the code pages in which Excel saves a CSV file, and those of older Unix systems."""
_SAMPLE_BYTES = 200_000
MAX_FILE_BYTES = 2 * 10**9
"""The limit for a file that is read whole. A corpus is streamed, and has no limit."""


def require_readable(path: Path) -> Path:
    """Return the path if it is an allowed, ordinary file or a folder. Reading a device or a pipe would never end."""
    if "\0" in str(path):
        raise EvalcoreError(f"{str(path)!r} is not a path.")
    status = require_allowed(path).stat()
    if not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
        raise EvalcoreError(f"{path} is not an ordinary file.")
    check_size(str(path), status.st_size)
    return path


def check_size(source: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise EvalcoreError(f"{source} holds {size / 1e9:,.1f} GB, and the limit is {MAX_FILE_BYTES / 1e9:g} GB.")


def read_bytes(path: Path) -> bytes:
    try:
        return require_readable(path).read_bytes()
    except OSError as error:
        raise EvalcoreError(f"Cannot read {path}: {error.strerror}.") from error


def read_text(path: Path) -> str:
    return decode_file(read_bytes(path), str(path))


def detect_encoding(lines: Iterable[bytes]) -> str:
    """Detect the encoding from the lines that are not ASCII. Only those differ between encodings."""
    sample = bytearray()
    for line in lines:
        if not line.isascii() or b"\0" in line:
            sample += line
        if len(sample) > _SAMPLE_BYTES:
            break
    # chardet rules UTF-8 out for one damaged byte. Text in a code page is almost never mostly valid UTF-8.
    as_utf8 = sample.decode(errors="replace")
    if as_utf8.count("\ufffd") * 2 <= len(re.sub(r"[\0-\x7f]+", "", as_utf8)) and b"\0" not in sample:
        return "utf-8" if sample else "ascii"
    return chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"] or "utf-8"


def decode_stream(pieces: Iterable[bytes], source: str, encoding: str) -> Iterator[str]:
    """Decode a stream of bytes. Bytes that are not valid in the encoding are refused, with their line."""
    line = 1
    try:
        for text in codecs.iterdecode(pieces, encoding):
            if "\0" in text:
                raise EvalcoreError(f"{source} is not a text file.")
            line += text.count("\n")
            yield text
    except UnicodeDecodeError as error:
        line += error.object.count(b"\n", 0, error.start)
        raise EvalcoreError(f"{source}, line {line}: this is not valid {encoding}. Save the file as UTF-8.") from error


def decode_file(content: bytes, source: str, encoding: str | None = None) -> str:
    """Decode a whole file, and make every line end in a line feed."""
    text = "".join(decode_stream([content], source, encoding or detect_encoding(io.BytesIO(content))))
    text = text.lstrip("\ufeff").removesuffix("\x1a").replace("\r\r\n", "\n").replace("\r\n", "\n")
    return text if "\n" in text else text.replace("\r", "\n")


def is_code_page(encoding: str) -> bool:
    return not encoding.lower().startswith(("ascii", "utf"))
