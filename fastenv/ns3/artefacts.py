"""Compiled files in the cache. Each ends with its own digest, which loaders ignore, so a damaged one is made again."""

import contextlib
import fcntl
import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from fastenv.storage import cache_folder

_DIGEST_SIZE = hashlib.sha256().digest_size


def fingerprint(files: Sequence[Path]) -> list[str]:
    return [hashlib.sha256(file.read_bytes()).hexdigest() for file in files]


def is_whole(path: Path, access: int = os.R_OK) -> bool:
    try:
        content = path.read_bytes()
    except OSError:
        return False
    return os.access(path, access) and hashlib.sha256(content[:-_DIGEST_SIZE]).digest() == content[-_DIGEST_SIZE:]


def make(path: Path, write: Callable[[Path], object], access: int = os.R_OK) -> Path:
    """Have `write` make a draft and publish it, unless the file is whole already."""
    if not is_whole(path, access):
        with drafting(path) as folder:
            if not is_whole(path, access):
                write(folder / "draft")
                publish(folder / "draft", path)
    return path


@contextlib.contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """A folder for drafts, once nobody else works on `path`. So many processes that start together compile once."""
    try:
        cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        with _turn(path.with_name(f".{path.name}.lock")), tempfile.TemporaryDirectory(dir=path.parent) as folder:
            yield Path(folder)
    except OSError as error:
        if error.errno is None:
            raise
        advice = "set FASTENV_CACHE_DIR to a writable folder with room"
        raise OSError(f"cannot compile into {cache_folder()} ({error.strerror}): {advice}") from error


def publish(draft: Path, path: Path) -> Path:
    with draft.open("r+b") as file:
        file.write(hashlib.sha256(file.read()).digest())
    path.parent.mkdir(parents=True, exist_ok=True)
    return draft.replace(path)


@contextlib.contextmanager
def _turn(path: Path) -> Iterator[None]:
    with path.open("ab") as file, contextlib.ExitStack() as stack:
        # Some clusters' file systems have no locks. Work is then only done twice.
        with contextlib.suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_EX)
            # Closing would not release it while a fork holds the descriptor.
            stack.callback(fcntl.flock, file, fcntl.LOCK_UN)
        yield
