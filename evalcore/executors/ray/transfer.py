"""Copying a folder between machines, in pieces that fit into a message."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from evalcore.system.disk import discard, flush, scratch_name
from evalcore.system.paths import inside

PIECE_BYTES = 2**24
Piece = tuple[str, bytes]


def pieces(folder: Path, files: Iterable[Path] | None = None) -> Iterator[Piece]:
    """A file that is replaced meanwhile still arrives as it was when it was opened."""
    for path in sorted(file for file in folder.rglob("*") if file.is_file()) if files is None else files:
        with path.open("rb") as file:
            yield path.relative_to(folder).as_posix(), file.read(PIECE_BYTES)
            while content := file.read(PIECE_BYTES):
                yield path.relative_to(folder).as_posix(), content


class Arriving:
    """A folder that is filled piece by piece, out of sight."""

    def __init__(self, beside: Path) -> None:
        self.folder = scratch_name(beside)
        self.folder.mkdir(parents=True)

    def add(self, name: str, content: bytes) -> None:
        path = inside(self.folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.write(content)

    def move_into(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for path in self.folder.iterdir():
            flush(path)
            path.replace(folder / path.name)

    def close(self) -> None:
        discard(self.folder)
