"""File operations that survive a crash, and that cope with files which Windows programs hold open."""

import errno
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

_RETRY_DELAYS = (0.02, 0.05, 0.1, 0.25, 0.5, 1.0)


def sync_file(path: Path) -> None:
    """Wait until the file's contents are on the disk."""
    with path.open("ab") as file:  # Windows syncs only what is open for writing
        os.fsync(file.fileno())


def sync_folder(path: Path) -> None:
    """Wait until the folder's list of names is on the disk, so that a rename in it survives a power cut."""
    if sys.platform == "win32":  # which cannot open a folder
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some network shares cannot sync a folder
            raise
    finally:
        os.close(descriptor)


def replace(source: Path, target: Path) -> None:
    """Rename atomically. Retry if a virus scanner or an indexer has the file open."""
    for delay in _RETRY_DELAYS:
        try:
            source.replace(target)
            return
        except PermissionError:
            time.sleep(delay)
    source.replace(target)


def write_atomically(path: Path, data: bytes) -> None:
    """After a crash, the file holds either all of `data` or what it held before."""
    partial = path.with_name(f".{path.name}.partial")
    partial.write_bytes(data)
    sync_file(partial)
    try:
        replace(partial, path)
    except OSError:
        partial.unlink()
        raise
    sync_folder(path.parent)


def rewrite(path: Path, data: bytes) -> None:
    """As `write_atomically`, for a file that people open in other programs.

    Windows cannot replace an open file. Most programs allow writing to it, so the fallback is to write in place.
    """
    with suppress(OSError):
        if path.read_bytes() == data:
            return
    try:
        write_atomically(path, data)
    except PermissionError:
        if not path.is_file():
            raise
        with path.open("r+b") as file:
            file.write(data)
            file.truncate()
        sync_file(path)


def unused_path(folder: Path, name: str) -> Path:
    """`folder / name`, numbered if that is taken. The folder is made if need be."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / name
    number = 1
    while path.exists():
        number += 1
        path = folder / f"{Path(name).stem}.{number}{Path(name).suffix}"
    return path
