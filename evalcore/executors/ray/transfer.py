"""Copy a folder between machines, in pieces that fit into a message."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from evalcore.system.disk import flush_to_disk, remove_folder, temporary_name
from evalcore.system.paths import safe_join

PIECE_BYTES = 2**24
Piece = tuple[str, bytes]


def folder_pieces(folder: Path, files: Iterable[Path] | None = None) -> Iterator[Piece]:
    """Yield a folder's files in pieces. A file that is replaced meanwhile arrives as it was when it was opened."""
    for path in sorted(file for file in folder.rglob("*") if file.is_file()) if files is None else files:
        with path.open("rb") as file:
            yield path.relative_to(folder).as_posix(), file.read(PIECE_BYTES)
            while content := file.read(PIECE_BYTES):
                yield path.relative_to(folder).as_posix(), content


class IncomingFolder:
    """A hidden folder that is filled piece by piece."""

    def __init__(self, beside: Path) -> None:
        self.folder = temporary_name(beside)
        self.folder.mkdir(parents=True)

    def add(self, name: str, content: bytes) -> None:
        path = safe_join(self.folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.write(content)

    def move_into(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for path in self.folder.iterdir():
            flush_to_disk(path)
            path.replace(folder / path.name)

    def close(self) -> None:
        remove_folder(self.folder)
