"""Machine code on disk: one file for each key, written atomically and checked when read.

The cache only saves time. A folder that cannot be written, or a damaged file, costs a compilation.
"""

import contextlib
import functools
import hashlib
import marshal
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs
from numba.core.registry import cpu_target

_CHECKSUM_SIZE = hashlib.sha256().digest_size


def folder() -> Path:
    return Path(os.environ.get("FASTENV_CACHE_DIR") or platformdirs.user_cache_dir("fastenv"))


def key(description: Any) -> str:
    return hashlib.sha256(repr((_toolchain(), description)).encode()).hexdigest()[:32]


def load(name: str) -> Any:
    """What was saved under this name, or None."""
    try:
        content = (folder() / name).read_bytes()
    except OSError:
        return None
    checksum, payload = content[:_CHECKSUM_SIZE], content[_CHECKSUM_SIZE:]
    return marshal.loads(payload) if checksum == _checksum(name, payload) else None


def save(name: str, value: Any) -> None:
    payload = marshal.dumps(value)
    with contextlib.suppress(OSError):
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder()) as scratch:
            draft = Path(scratch, name)
            draft.write_bytes(_checksum(name, payload) + payload)
            draft.replace(folder() / name)


def _checksum(name: str, payload: bytes) -> bytes:
    return hashlib.sha256(name.encode() + payload).digest()


@functools.cache
def _toolchain() -> tuple[Any, ...]:
    """All that shapes machine code besides the kernel and its arguments."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    settings = ("BOUNDSCHECK", "OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "DEBUGINFO_DEFAULT")
    return (
        hashlib.sha256(sources).hexdigest(),
        sys.version,
        [package.__version__ for package in (np, numba, llvmlite)],
        [str(getattr(numba.config, setting)) for setting in settings],
        cpu_target.target_context.codegen().magic_tuple(),
    )
