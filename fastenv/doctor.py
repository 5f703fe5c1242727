"""What this installation can do, and how to get what it lacks."""

import dataclasses
import functools
import importlib.metadata
import os
import platform
import sys
from collections.abc import Callable
from pathlib import Path

from fastenv import extras
from fastenv.storage import cache_folder

_LIBRARIES = ("numpy", "numba", "llvmlite", "gymnasium")
# Only their metadata is read, since importing them would take seconds.
EXTRAS = {
    "atari": ["ale-py"],
    "cuda": ["cuda-core", "numba-cuda"],
    "muzero": ["filelock", "safetensors", "torch"],
    "ray": ["ray"],
    "sb3": ["sb3-contrib", "stable-baselines3"],
}


@dataclasses.dataclass(frozen=True)
class Finding:
    subject: str
    ok: bool
    detail: str  # what was found, or else what is wrong and what to do


def examine() -> list[Finding]:
    """Nothing is compiled, and whatever is missing or broken is a finding, never an exception."""
    probes: dict[str, Callable[[], str]] = {
        "fastenv": lambda: f"{importlib.metadata.version('fastenv-rl')} in {Path(__file__).parent}",
        "Python": lambda: f"{platform.python_version()} on {platform.system()} {platform.machine()}, {sys.executable}",
        "libraries": lambda: _versions(*_LIBRARIES),
        "vectors": _vectors,
        "threads": _threads,
        "cache": _cache,
        "C++ compiler": _compiler,
        "ns-3": _ns3,
        "GPU": _gpu,
    }
    probes |= {f"extra {name}": functools.partial(_extra, name, needs) for name, needs in EXTRAS.items()}
    return [_finding(subject, probe) for subject, probe in probes.items()]


def _finding(subject: str, probe: Callable[[], str]) -> Finding:
    try:
        return Finding(subject, True, probe())
    except Exception as error:
        return Finding(subject, False, str(error) or type(error).__name__)


def _versions(*distributions: str) -> str:
    return ", ".join(f"{name} {importlib.metadata.version(name)}" for name in distributions)


def _vectors() -> str:
    import numba
    from llvmlite.binding import get_host_cpu_name

    from fastenv.backend.simd import isa

    if numba.config.DISABLE_JIT:
        raise ValueError("NUMBA_DISABLE_JIT is set, so every kernel runs as slow plain Python: unset it")
    name = "AVX-512" + " with VBMI" * isa.BYTE_PERMUTES if isa.AVX512 else "AVX2" if isa.AVX2 else "no AVX2"
    return f"{name}, {isa.WIDTH} lanes, on {get_host_cpu_name()}" + _set_by("NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES")


def _threads() -> str:
    from fastenv.backend.threads import thread_count

    return f"{thread_count(None)} of {os.cpu_count()} logical cores" + _set_by("NUMBA_NUM_THREADS")


def _cache() -> str:
    from fastenv.runs.writing import require_writable

    folder = cache_folder()
    try:
        require_writable(folder / "kernel")
    except OSError:
        raise OSError(
            f"{folder} cannot be written, so new kernels compile in every process: set FASTENV_CACHE_DIR to another"
        ) from None
    size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    return f"{size / 1e6:,.1f} MB in {folder}" + _set_by("FASTENV_CACHE_DIR")


def _compiler() -> str:
    from fastenv import ns3

    return str(ns3.compiler())


def _ns3() -> str:
    from fastenv import ns3

    found = ns3.find()
    return f"{found.version} ({found.kind}) in {found.location}"


def _gpu() -> str:
    from fastenv import cuda

    return cuda.describe_device()


def _extra(name: str, distributions: list[str]) -> str:
    try:
        return _versions(*distributions)
    except importlib.metadata.PackageNotFoundError as error:
        advice = f"run `{extras.install_command(name)}` in fastenv's source folder"
        raise ModuleNotFoundError(f"{error.name} is not installed: {advice}") from None


def _set_by(*variables: str) -> str:
    return "".join(f" ({name} is set)" for name in variables if name in os.environ)
