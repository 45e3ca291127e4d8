"""Atomic writes: after a crash, a file or folder is either complete or absent."""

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

from evalcore.errors import EvalcoreError, cause_chain

WAITING_FOR_DISK_SPACE = "waiting for disk space"
_FULL_DISK_ERRNOS = (errno.ENOSPC, errno.EDQUOT)
_NETWORK = re.compile("nfs|smb|cifs|afp|afs|lustre|gpfs|beegfs|ceph|gluster|weka|sshfs|gcsfuse|s3fs|dav|9p|virtiofs")
_Value = TypeVar("_Value")


class DiskFullError(EvalcoreError):
    """The disk is full, and a library reported that without an errno."""


def temporary_name(path: Path) -> Path:
    """Return an unused name in the same folder as `path`, so that renaming it to `path` is atomic."""
    return path.with_name(f".{path.name[:60]}.{uuid.uuid4().hex[:8]}")


def flush_to_disk(path: Path) -> None:
    """Force a file's content, or a folder's list of names, to the disk."""
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def publish_folder(scratch: Path, final: Path) -> None:
    """Flush a finished folder to the disk, then give it its final name.

    A folder is named after its content. So if another process has published it first, that copy is kept.
    """
    for path in [*scratch.rglob("*"), scratch]:
        flush_to_disk(path)
    try:
        scratch.rename(final)
    except OSError:
        if not final.is_dir():
            raise
        remove_folder(scratch)
    flush_to_disk(final.parent)


@contextlib.contextmanager
def atomic_folder(final: Path) -> Iterator[Path]:
    """Yield an empty folder, and publish it as `final` once it is filled."""
    scratch = temporary_name(final)
    scratch.mkdir(parents=True)
    try:
        yield scratch
        publish_folder(scratch, final)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def replace_folder(scratch: Path, final: Path) -> None:
    """Like `publish_folder`, but replace the folder that is there."""
    for path in scratch.rglob("*"):
        flush_to_disk(path)
    older = final.rename(temporary_name(final)) if final.exists() else None
    publish_folder(scratch, final)
    if older:
        remove_folder(older)


@contextlib.contextmanager
def atomic_file(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` once it is complete."""
    scratch = temporary_name(path)
    try:
        with open(scratch, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
        flush_to_disk(scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_file(path) as file:
        file.write(text.encode())


def write_private_text(path: Path, text: str) -> None:
    """Write a file that only its owner can read."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with atomic_file(path, 0o600) as file:
        file.write(text.encode())


@contextlib.contextmanager
def output_file(path: Path) -> Iterator[BinaryIO]:
    """Write a file that the user named, atomically. An existing file keeps its symbolic links and permissions."""
    try:
        if path.exists() and not path.is_file():  # a pipe, or /dev/stdout
            with path.open("wb") as stream:
                yield stream
            return
        if path.exists() and not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        with atomic_file(path.resolve()) as file:
            if path.exists():
                shutil.copymode(path, file.name)
            yield file
    except OSError as error:
        raise EvalcoreError(f"Cannot write {path}: {error.strerror}.") from error


@contextlib.contextmanager
def output_folder(path: Path) -> Iterator[Path]:
    """Yield a temporary folder name, and rename it to `path` once it is complete. `path` must be missing or empty."""
    path = path.resolve()
    scratch = temporary_name(path)
    try:
        yield scratch
        if path.exists():
            path.rmdir()
        scratch.rename(path)
    finally:
        remove_folder(scratch)


def copy_folder(source: Path, target: Path, copy_file: Callable[[Path, Path], object] = shutil.copyfile) -> None:
    """Unlike `shutil.copytree`, this stops at the first error, and raises that error itself."""
    target.mkdir(parents=True, exist_ok=True)
    for path in sorted(source.rglob("*")):
        if path.is_dir():
            (target / path.relative_to(source)).mkdir(exist_ok=True)
        else:
            copy_file(path, target / path.relative_to(source))


def link_folder(source: Path, target: Path) -> None:
    """Copy a folder whose files never change. Where the file system has hard links, that takes no space."""
    copy_folder(source, target, link_file)


def link_file(source: Path, target: Path) -> None:
    with contextlib.suppress(OSError):
        target.hardlink_to(source)
    if not target.exists():
        shutil.copyfile(source, target)


def remove_folder(folder: Path) -> None:
    """Remove a folder. It is renamed first, so that nobody sees it half removed."""
    with contextlib.suppress(OSError):
        folder = folder.rename(temporary_name(folder))
    shutil.rmtree(folder, ignore_errors=True)


def size_in_bytes(path: Path) -> int:
    """Return the bytes in a file or under a folder."""
    total = 0
    for file in [path, *(Path(folder, name) for folder, _, names in os.walk(path) for name in names)]:
        with contextlib.suppress(OSError):
            total += file.stat().st_size * file.is_file()
    return total


@cache
def network_file_system(path: Path) -> str:
    """Return the type of the network file system that holds a resolved path, or '' if it is local."""
    mounts = [mount for mount in psutil.disk_partitions(all=True) if path.is_relative_to(mount.mountpoint)]
    if not mounts:
        return "smb" if path.drive.startswith("\\\\") else ""
    mount = max(reversed(mounts), key=lambda partition: len(partition.mountpoint))
    return mount.fstype * bool(_NETWORK.search(mount.fstype) or "remote" in mount.opts.split(","))


def has_no_free_space(path: Path) -> bool:
    try:
        return shutil.disk_usage(path).free < 2**20
    except OSError:
        return False


def is_disk_full(error: BaseException) -> bool:
    """Return whether an error comes from a full disk or an exceeded quota."""
    for cause in cause_chain(error):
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
