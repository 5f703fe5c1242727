"""Checking a request, linking the library, and putting the files in place."""

import contextlib
import dataclasses
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastenv import backend, tables, tabular
from fastenv.export import source
from fastenv.export.entries import entries
from fastenv.export.machine_code import object_files
from fastenv.model import Model
from fastenv.runs.writing import replacing, require_writable

DEFAULT_FOLDER = Path("export")
MOST_CELLS = 2**24


@dataclasses.dataclass(frozen=True)
class Export:
    name: str  # with which every C name begins
    header: Path
    library: Path
    table: Path | None


def library(
    model: Model, folder: str | Path = DEFAULT_FOLDER, *, name: str | None = None, q: ArrayLike | None = None
) -> Export:
    """Write NAME.h and libNAME.so, and with a (rows, actions) table `q`, NAME_table.h. It needs a C compiler.

    `name` defaults to the model's, in letters, digits and underscores. An earlier export is replaced.
    """
    backend.rules(model)
    name, folder = source.prefix_of(model, name), Path(folder)
    made = Export(
        name, folder / f"{name}.h", folder / f"lib{name}.so", None if q is None else _table_path(folder, name)
    )
    for path in filter(None, (made.header, made.library, made.table)):
        _require_replaceable(path)
    compiler = _compiler()
    with_rows = tables.finite(model) if q is not None or model.finite else None
    header = source.library_header(model, name, with_rows)
    contents = {made.table: _table_header(model, name, q)} if made.table else {}
    objects = object_files(model, entries(model, with_rows), name, source.layout_of(model, with_rows))
    _write(contents | {made.library: _link(compiler, objects), made.header: header.encode()})
    return made


def table(model: Model, q: ArrayLike, folder: str | Path = DEFAULT_FOLDER, *, name: str | None = None) -> Path:
    """Write a (rows, actions) Q table and its greedy policy as NAME_table.h, which needs no library or compiler."""
    backend.rules(model)
    name = source.prefix_of(model, name)
    path = _table_path(Path(folder), name)
    _require_replaceable(path)
    _write({path: _table_header(model, name, q)})
    return path


def _table_path(folder: Path, name: str) -> Path:
    return folder / f"{name}_table.h"


def _table_header(model: Model, name: str, q: Any) -> bytes:
    if (cells := np.size(q)) > MOST_CELLS:
        raise ValueError(f"q has {cells:,} values, and a header holds at most {MOST_CELLS:,}: use q.tofile()")
    shares = tabular.greedy_policy(model, q)
    policy = np.where(shares.any(axis=1), shares.argmax(axis=1), -1)
    with np.errstate(over="ignore"):
        return source.table_header(tables.finite(model), name, np.asarray(q, np.float32), policy).encode()


def _require_replaceable(path: Path) -> None:
    if path.exists() and not (path.is_file() and source.MARK.encode() in path.read_bytes()):
        raise FileExistsError(f"{path} was not written by fastenv export: choose another folder or name")
    require_writable(path)


def _compiler() -> list[str]:
    command = shlex.split(os.environ.get("CC", "")) or ["cc"]
    if not shutil.which(command[0]):
        raise FileNotFoundError(
            f"linking a library needs a C compiler, and there is no {command[0]!r}: install gcc or clang, or set CC"
        )
    return command


def _link(compiler: list[str], objects: dict[str, bytes]) -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        inputs, output = [Path(scratch, f"{name}.o") for name in objects], Path(scratch, "library.so")
        for path, code in zip(inputs, objects.values(), strict=True):
            path.write_bytes(code)
        options = "-shared", "-s", "-Wl,--no-undefined"
        done = subprocess.run(
            [*compiler, *options, *inputs, "-lm", "-o", output], capture_output=True, text=True, errors="replace"
        )
        if done.returncode:
            raise OSError(f"{shlex.join(compiler)} could not link the library: {done.stderr.strip()[-2000:]}")
        return output.read_bytes()


def _write(contents: dict[Path, bytes]) -> None:
    """All are written before any is put in place, so a full disk leaves an earlier export whole."""
    with contextlib.ExitStack() as drafts:
        for path, content in contents.items():
            file = drafts.enter_context(replacing(path, binary=True))
            file.write(content)
            file.flush()
