"""Writing so that a crash leaves a file or folder whole, or absent."""

import contextlib
import errno
import os
import re
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import BinaryIO, TypeVar

import psutil
from tenacity import Retrying, retry_if_exception, wait_exponential

from evalcore.errors import EvalcoreError, causes

NO_ROOM = "waiting for disk space"
_FULL_DISK_ERRNOS = (errno.ENOSPC, errno.EDQUOT)
_NETWORK = re.compile("nfs|smb|cifs|afp|afs|lustre|gpfs|beegfs|ceph|gluster|weka|sshfs|gcsfuse|s3fs|dav|9p|virtiofs")
_Value = TypeVar("_Value")


class DiskFullError(EvalcoreError):
    """The disk is full, and a library reported that without an errno."""


def scratch_name(path: Path) -> Path:
    """An unused name beside `path`, from which a rename is atomic."""
    return path.with_name(f".{path.name[:60]}.{uuid.uuid4().hex[:8]}")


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


@contextlib.contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Open a new file beside `path`, which takes its place only once it is whole."""
    scratch = scratch_name(path)
    try:
        with open(scratch, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
        flush(scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(text.encode())


def write_private_text(path: Path, text: str) -> None:
    """Only its owner can read it."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with replacing(path, 0o600) as file:
        file.write(text.encode())


@contextlib.contextmanager
def output_file(path: Path) -> Iterator[BinaryIO]:
    """Open a file that a user named, as `replacing` does. An earlier file's links and permissions stay."""
    try:
        if path.exists() and not path.is_file():  # a pipe, or /dev/stdout
            with path.open("wb") as stream:
                yield stream
            return
        if path.exists() and not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        with replacing(path.resolve()) as file:
            if path.exists():
                shutil.copymode(path, file.name)
            yield file
    except OSError as error:
        raise EvalcoreError(f"Cannot write {path}: {error.strerror}.") from error


@contextlib.contextmanager
def output_folder(path: Path) -> Iterator[Path]:
    """An unused name to write a folder under. It is renamed to `path`, which must be missing or empty, once whole."""
    scratch = scratch_name(path := path.resolve())
    try:
        yield scratch
        if path.exists():
            path.rmdir()
        scratch.rename(path)
    finally:
        discard(scratch)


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
    """Return whether an error comes from a full disk or an exceeded quota."""
    for cause in causes(error):
        if isinstance(cause, DiskFullError) or (isinstance(cause, OSError) and cause.errno in _FULL_DISK_ERRNOS):
            return True
        # safetensors and tokenizers are written in Rust, and give the errno only at the end of their text.
        if any(f"(os error {number})" in str(cause) for number in _FULL_DISK_ERRNOS):
            return True
    return False


def retry_on_disk_full(write: Callable[[], _Value], on_wait: Callable[[], None]) -> _Value:
    """Retry `write` until the disk has room. What is in memory may have taken a night to train.

    `on_wait` is called once a second, so that the caller can report that it is still alive.
    """

    def sleep(seconds: float) -> None:
        for _ in range(int(seconds)):
            on_wait()
            time.sleep(1)

    return Retrying(retry=retry_if_exception(is_disk_full), wait=wait_exponential(max=30), sleep=sleep)(write)
