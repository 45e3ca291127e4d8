"""Reading a corpus of any size as a stream."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from evalcore.errors import EvalcoreError
from evalcore.paths import allowed
from evalcore.tasks.text import decoded, detect_encoding

SUFFIXES = (".txt", ".md")
_PIECE = 2**16
_LONGEST_PARAGRAPH = 8000
_LONGEST_BLOCK = 16_000


def text_files(path: Path) -> list[Path]:
    if allowed(path).is_file():
        return [path]
    if not path.is_dir():
        raise EvalcoreError(f"There is no file or folder {path}. For a hub data set, write hub:REPOSITORY.")
    found = [file for file in path.rglob("*") if file.suffix.lower() in SUFFIXES and file.is_file()]
    if visible := [file for file in found if not any(part.startswith(".") for part in file.relative_to(path).parts)]:
        return sorted(map(allowed, visible))
    raise EvalcoreError(f"The folder {path} has no {' or '.join(SUFFIXES)} files.")


def encoding_of(path: Path) -> str:
    """Reads the whole file, so that what is wrong with it shows before training starts."""
    with path.open("rb") as file:
        encoding = detect_encoding(iter(partial(file.readline, _PIECE), b""))
        file.seek(0)
        for _ in decoded(iter(partial(file.read, _PIECE), b""), str(path), encoding):
            pass
    return encoding


def paragraphs(path: Path, longest: int = _LONGEST_PARAGRAPH) -> Iterator[str]:
    """Text between empty lines. One that runs past `longest` characters ends at its next space or line end."""
    with path.open(encoding=encoding_of(path)) as file:
        text = ""
        while line := file.readline(longest):
            text += line.replace("\ufeff", "")
            if line.isspace() and text.endswith("\n"):
                end = len(text)
            elif len(text) >= longest:
                end = max(text.rfind("\n"), text.rfind(" ")) + 1 or len(text)
            else:
                continue
            if paragraph := text[:end].strip():
                yield paragraph
            text = text[end:]
        if text.strip():
            yield text.strip()


def split_paragraphs(paths: Sequence[Path], holdout: float) -> Iterator[tuple[str, int, str]]:
    """Each paragraph with its split, `train` or `heldout`, and its file's index.

    Blocks of whole paragraphs are held out at even intervals. A file's end would be unlike the rest: a book ends in a
    licence that all its neighbours repeat.
    """
    block = max(min(_LONGEST_BLOCK, int(sum(path.stat().st_size for path in paths) * holdout / 8)), 200)
    number = filled = 0
    for index, path in enumerate(paths):
        for paragraph in paragraphs(path, min(block, _LONGEST_PARAGRAPH)):
            is_held = math.floor((number + 1) * holdout + 0.5) > math.floor(number * holdout + 0.5)
            yield "heldout" if is_held else "train", index, paragraph
            if (filled := filled + len(paragraph)) >= block:
                number, filled = number + 1, 0
