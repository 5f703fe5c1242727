"""Machine code on disk: one file for each key, written atomically and checked when read.

The cache only saves time. A folder that cannot be written, or a damaged file, costs a compilation.
"""

import contextlib
import functools
import hashlib
import marshal
import sys
import tempfile
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.registry import cpu_target

from fastenv.storage import cache_folder

_CHECKSUM_SIZE = hashlib.sha256().digest_size
# Those of Numba's that change machine code.
_SETTINGS = (
    "BOUNDSCHECK",
    "DEBUGINFO_DEFAULT",
    "DEBUG_JIT",
    "DEBUG_NRT",
    "EXTEND_VARIABLE_LIFETIMES",
    "FULL_TRACEBACKS",
    "LLVM_REFPRUNE_FLAGS",
    "LLVM_REFPRUNE_PASS",
    "LOOP_VECTORIZE",
    "OPT",
    "SLP_VECTORIZE",
    "USING_SVML",
)
_settings_seen: set[str] = set()


def key(description: Any) -> str:
    """Numba reads its settings again for each function, and a kernel inlines helpers compiled under earlier ones."""
    numba.config.reload_config()
    _settings_seen.add(repr([getattr(numba.config, setting) for setting in _SETTINGS]))
    return hashlib.sha256(repr((_toolchain(), sorted(_settings_seen), description)).encode()).hexdigest()[:32]


def load(name: str) -> Any:
    """What was saved under this name, or None."""
    try:
        content = (cache_folder() / name).read_bytes()
    except OSError:
        return None
    checksum, payload = content[:_CHECKSUM_SIZE], content[_CHECKSUM_SIZE:]
    return marshal.loads(payload) if checksum == _checksum(name, payload) else None


def save(name: str, value: Any) -> None:
    payload = marshal.dumps(value)
    with contextlib.suppress(OSError):
        cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache_folder()) as scratch:
            draft = Path(scratch, name)
            draft.write_bytes(_checksum(name, payload) + payload)
            draft.replace(cache_folder() / name)


def _checksum(name: str, payload: bytes) -> bytes:
    return hashlib.sha256(name.encode() + payload).digest()


@functools.cache
def _toolchain() -> tuple[Any, ...]:
    """All that shapes machine code besides the kernel, its arguments and the settings."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return (
        hashlib.sha256(sources).hexdigest(),
        sys.version,
        [package.__version__ for package in (np, numba, llvmlite)],
        cpu_target.target_context.codegen().magic_tuple(),
    )
