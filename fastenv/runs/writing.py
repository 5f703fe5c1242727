"""Writing files so that a reader sees all of one or none of it, and finding out early if that cannot be done."""

import contextlib
import csv
import errno
import os
import secrets
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from rich.filesize import decimal as in_bytes

DRAFT = ".fastenv_draft_"
_ABANDONED_SECONDS = 3600


@contextlib.contextmanager
def replacing(path: Path, binary: bool = False) -> Iterator[IO[Any]]:
    """A draft that takes the place and the permissions of the file, or of a link's target, once it is whole."""
    target = _regular_file(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(DRAFT + secrets.token_hex(8))
    try:
        with draft.open("xb") if binary else draft.open("x", encoding="utf-8", newline="") as file:
            with contextlib.suppress(OSError):  # there is no such file yet, or the disk keeps no permissions
                shutil.copymode(target, draft)
            yield file
        draft.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def write_rows(path: Path, rows: Iterable[Iterable[object]]) -> None:
    with replacing(path) as file:
        csv.writer(file).writerows(rows)


def require_writable(path: Path) -> Path:
    """Refuse a file that could not be written, and clear away the drafts that killed commands left beside it.

    Returns its nearest folder that exists.
    """
    target = _regular_file(path)
    try:
        folder = next(parent for parent in target.parents if parent.exists() or parent.is_symlink())
        tempfile.TemporaryFile(dir=folder).close()
        if target.exists():
            target.open("ab").close()
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror}") from None
    for draft in target.parent.glob(f"{DRAFT}*"):
        with contextlib.suppress(OSError):  # another command has been quicker, or it is another user's
            if draft.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                draft.unlink()
    return folder


def require_space(path: Path, size: int, what: str, advice: str) -> None:
    """Refuse a job that would write `size` bytes on the disk of this file, if they do not fit."""
    folder = require_writable(path)
    if size > (free := shutil.disk_usage(folder).free):
        raise OSError(f"{what} would take {in_bytes(size)}, but {folder} has {in_bytes(free)} free: {advice}")


@contextlib.contextmanager
def reserved(path: Path, size: int) -> Iterator[None]:
    """Keep others from taking the space for a file that is written after the block. It heeds quotas and limits."""
    with tempfile.TemporaryFile(dir=require_writable(path)) as placeholder:
        try:
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(placeholder.fileno(), 0, max(size, 1))
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise OSError(f"cannot write {in_bytes(size)} to {path}: {error.strerror}") from None
        yield


def _regular_file(path: Path) -> Path:
    """A draft must not take the place of a device or a pipe."""
    if path.exists() and not path.is_file():
        raise OSError(f"cannot write {path}: it is not a regular file")
    return Path(os.path.realpath(path)) if path.is_symlink() else path.absolute()
