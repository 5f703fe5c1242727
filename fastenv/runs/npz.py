"""Reading the arrays of an .npz file that may be damaged. Nothing is unpickled."""

import contextlib
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastenv import checks

_OF_THE_ZIP = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError)
_OF_THE_CONTENT = (KeyError, TypeError, ValueError, SyntaxError, tokenize.TokenError)


class Damaged(ValueError):
    pass


def read_array(path: Path, name: str, kinds: str, shape: tuple[int | None, ...]) -> NDArray[Any]:
    """`kinds` are those of NumPy's dtypes, and None in `shape` is any length."""
    with path.open("rb") as file, reporting_damage(path), zipfile.ZipFile(file) as members:
        member = members.getinfo(f"{name}.npy")
        checks.require_memory(member.file_size, f"the {name} of {path}", "read it on a larger machine")
        with members.open(member) as content:
            array = np.lib.format.read_array(content, allow_pickle=False)
            if content.read(1):  # the checksum is compared only at the end
                raise ValueError(f"{name} is longer than it says")
        fits = array.ndim == len(shape) and all(want in (None, n) for want, n in zip(shape, array.shape, strict=True))
        if not fits or array.dtype.kind not in kinds:
            raise ValueError(f"{name} is {array.dtype} of shape {array.shape}")
        return array


@contextlib.contextmanager
def reporting_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except _OF_THE_ZIP + _OF_THE_CONTENT as error:
        raise Damaged(f"{path} is damaged, or is not a fastenv run: {error}") from None
