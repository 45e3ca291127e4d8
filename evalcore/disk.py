"""Writing so that a crash leaves a file or folder whole, or absent."""

import contextlib
import os
import re
import shutil
import time
import uuid
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TypeVar

import psutil

from evalcore.errors import causes

NO_ROOM = "waiting for disk space"
_FULL = re.compile("No space left|not enough space|quota exceeded|disk is full", re.IGNORECASE)
_NETWORK = re.compile("nfs|smb|cifs|afp|afs|lustre|gpfs|beegfs|ceph|gluster|weka|sshfs|gcsfuse|s3fs|dav|9p|virtiofs")
_Value = TypeVar("_Value")


def scratch_name(path: Path) -> Path:
    """An unused name beside `path`, from which a rename is atomic."""
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}")


def flush(path: Path) -> None:
    """Force a file's content, or a folder's list of names, to the disk."""
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def publish_folder(scratch: Path, final: Path) -> None:
    """Give a finished folder its final name, once everything in it is on the disk.

    A name stands for its content, so if another process has got there first, that folder stays.
    """
    for path in [*scratch.rglob("*"), scratch]:
        flush(path)
    try:
        scratch.rename(final)
    except OSError:
        if not final.is_dir():
            raise
        discard(scratch)
    flush(final.parent)


def replace_folder(scratch: Path, final: Path) -> None:
    """As `publish_folder`, for one that is to take the place of an older."""
    for path in scratch.rglob("*"):
        flush(path)
    older = final.rename(scratch_name(final)) if final.exists() else None
    publish_folder(scratch, final)
    if older:
        discard(older)


def write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = scratch_name(path)
    try:
        scratch.write_text(text, encoding="utf-8")
        flush(scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def discard(folder: Path) -> None:
    """Remove a folder so that it is never seen, or published, in part."""
    with contextlib.suppress(OSError):
        folder = folder.rename(scratch_name(folder))
    shutil.rmtree(folder, ignore_errors=True)


def size_of(path: Path) -> int:
    """Bytes in a file or under a folder."""
    total = 0
    for file in [path, *(Path(folder, name) for folder, _, names in os.walk(path) for name in names)]:
        with contextlib.suppress(OSError):
            total += file.stat().st_size * file.is_file()
    return total


@cache
def network_file_system(path: Path) -> str:
    """The kind of network file system that holds this resolved path, or ''."""
    mounts = [mount for mount in psutil.disk_partitions(all=True) if path.is_relative_to(mount.mountpoint)]
    if not mounts:
        return "smb" if path.drive.startswith("\\\\") else ""
    mount = max(reversed(mounts), key=lambda partition: len(partition.mountpoint))
    return mount.fstype * bool(_NETWORK.search(mount.fstype) or "remote" in mount.opts.split(","))


def is_full(path: Path) -> bool:
    try:
        return shutil.disk_usage(path).free < 2**20
    except OSError:
        return False


def is_disk_full(error: BaseException) -> bool:
    """By its words, because Arrow, safetensors, tokenizers and SQLite each have an error of their own."""
    return any(_FULL.search(str(cause)) for cause in causes(error))


def when_there_is_room(write: Callable[[], _Value], waiting: Callable[[], None]) -> _Value:
    """Try again for as long as the disk is full, ever less often: what is in memory may have taken a night."""
    pause = 1
    while True:
        try:
            return write()
        except Exception as error:
            if not is_disk_full(error):
                raise
        for _ in range(pause):
            waiting()
            time.sleep(1)
        pause = min(2 * pause, 30)
