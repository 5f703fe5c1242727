"""Writing files so that a reader sees all of one or none of it, and a spreadsheet keeps text as text."""

import contextlib
import csv
import re
import secrets
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

TEXT_MARK = "'"
_HARMLESS = re.compile(r"[^\W\d].*(?<!\s)|0|[1-9][0-9]{0,8}", re.DOTALL)


def as_text(name: str) -> str:
    """The cell for a user's text, marked if a spreadsheet could take it for a formula, a date or another number."""
    return name if _HARMLESS.fullmatch(name) else TEXT_MARK + name


@contextlib.contextmanager
def replacing(path: Path, binary: bool = False) -> Iterator[IO[Any]]:
    """A draft that takes the file's place once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".draft_{secrets.token_hex(8)}")
    try:
        with draft.open("xb") if binary else draft.open("x", encoding="utf-8", newline="") as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_rows(path: Path, rows: Iterable[Iterable[object]]) -> None:
    with replacing(path) as file:
        csv.writer(file).writerows(rows)


def require_writable(path: Path) -> Path:
    """Refuse a file that could not be written, and leave nothing behind. Returns its nearest folder that exists."""
    try:
        folder = next(parent for parent in path.absolute().parents if parent.exists() or parent.is_symlink())
        tempfile.TemporaryFile(dir=folder).close()
        if path.exists():
            path.open("ab").close()
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror}") from None
    return folder
