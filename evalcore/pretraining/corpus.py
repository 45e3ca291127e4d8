"""Read a corpus of any size as a stream."""

import hashlib
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from evalcore.data.hub_splits import load_splits
from evalcore.data.readers.text import decode_stream, detect_encoding
from evalcore.errors import EvalcoreError, suggest_name
from evalcore.system.disk import flush_to_disk, temporary_name
from evalcore.system.paths import require_allowed

SUFFIXES = (".txt", ".md")
_PIECE = 2**16
_LONGEST_PARAGRAPH = 8000
_LONGEST_BLOCK = 16_000


def text_files(path: Path) -> list[Path]:
    if require_allowed(path).is_file():
        return [path]
    if not path.is_dir():
        raise EvalcoreError(f"There is no file or folder {path}. For a hub data set, write hub:REPOSITORY.")
    found = [file for file in path.rglob("*") if file.suffix.lower() in SUFFIXES and file.is_file()]
    visible = [file for file in found if not any(part.startswith(".") for part in file.relative_to(path).parts)]
    if visible:
        return sorted(map(require_allowed, visible))
    raise EvalcoreError(f"The folder {path} has no {' or '.join(SUFFIXES)} files.")


def encoding_of(path: Path) -> str:
    """Detect a file's encoding and decode all of it, so that any fault shows before training starts."""
    with path.open("rb") as file:
        encoding = detect_encoding(iter(partial(file.readline, _PIECE), b""))
        file.seek(0)
        for _ in decode_stream(iter(partial(file.read, _PIECE), b""), str(path), encoding):
            pass
    return encoding


def paragraphs(path: Path, longest: int = _LONGEST_PARAGRAPH) -> Iterator[str]:
    """Yield the text between empty lines. A paragraph over `longest` characters is split at a space or line end."""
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
            paragraph = text[:end].strip()
            if paragraph:
                yield paragraph
            text = text[end:]
        if text.strip():
            yield text.strip()


def split_paragraphs(paths: Sequence[Path], holdout: float) -> Iterator[tuple[str, int, str]]:
    """Yield each paragraph with its split, `train` or `heldout`, and its file's index.

    Blocks of whole paragraphs are held out at even intervals. The end of a file would not be typical: a book often ends
    in a licence that the other books repeat.
    """
    block = max(min(_LONGEST_BLOCK, int(sum(path.stat().st_size for path in paths) * holdout / 8)), 200)
    number = 0
    filled = 0
    for index, path in enumerate(paths):
        for paragraph in paragraphs(path, min(block, _LONGEST_PARAGRAPH)):
            is_held = math.floor((number + 1) * holdout + 0.5) > math.floor(number * holdout + 0.5)
            yield "heldout" if is_held else "train", index, paragraph
            filled = filled + len(paragraph)
            if filled >= block:
                number = number + 1
                filled = 0


def download_corpus(name: str, root: Path) -> Path:
    """Write the text of `REPOSITORY[:CONFIG[:COLUMN]]` into one file under `root`, and return that file."""
    repository, config, column = [*name.split(":", 2), "", ""][:3]
    splits = load_splits(repository, config or None)
    if "train" not in splits:
        raise EvalcoreError(f"It has no split named train, among {', '.join(splits)}.")
    rows = splits["train"]
    column = column or "text"
    if column not in rows.column_names:
        raise EvalcoreError(f"It has no column '{column}'. {suggest_name(column, rows.column_names)}")

    def texts() -> Iterator[str]:
        for batch in rows.select_columns(column).iter(1000):
            if not all(text is None or isinstance(text, str) for text in batch[column]):
                raise EvalcoreError(f"Its column '{column}' is not text.")
            yield from batch[column]

    return store_corpus(texts(), root)


def store_corpus(texts: Iterable[str], root: Path) -> Path:
    """Write texts as the paragraphs of one file under `root`, which is named after its content."""
    digest = hashlib.sha256()
    root.mkdir(parents=True, exist_ok=True)
    scratch = temporary_name(root / "corpus")
    try:
        with scratch.open("wb") as file:
            for text in filter(None, texts):
                content = f"{text}\n\n".replace("\0", " ").encode(errors="replace")
                digest.update(content)
                file.write(content)
        flush_to_disk(scratch)
        return scratch.replace(root / f"{digest.hexdigest()[:20]}.txt")
    finally:
        scratch.unlink(missing_ok=True)
