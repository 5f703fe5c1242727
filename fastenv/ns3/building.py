"""From a scenario's sources to its program."""

import concurrent.futures
import functools
import os
from collections.abc import Sequence
from pathlib import Path

from fastenv.ns3 import artefacts, installation, toolchain
from fastenv.ns3.toolchain import NATIVE

Source = str | os.PathLike[str]
SCENARIOS = tuple(sorted(path.stem for path in (NATIVE / "scenarios").iterdir()))
_SUFFIXES = (".cc", ".cpp", ".cxx")
_HEADERS = (".h", ".hh", ".hpp")


def scenario(name: str) -> Path:
    """The source of a bundled scenario: a file or a folder."""
    if name not in SCENARIOS:
        raise FileNotFoundError(f"{name} is neither a file nor a bundled scenario ({', '.join(SCENARIOS)})")
    return next(path for path in (NATIVE / "scenarios").iterdir() if path.stem == name)


def build(
    sources: Source | Sequence[Source], *, ns3: Source | None = None, flags: Sequence[str] = (), debug: bool = False
) -> Path:
    """Compile a file, a folder, a list of them or a bundled scenario, and return the program's path in the cache.

    `ns3` is as for `find`. `flags` go to the compiler and the linker. `debug` compiles for gdb.
    """
    if isinstance(flags, str):
        raise TypeError(f"flags must be a list, such as {flags.split()}")
    paths = [_locate(source) for source in ([sources] if isinstance(sources, str | os.PathLike) else sources)]
    files = list(dict.fromkeys(file for path in paths for file in _files(path)))
    if not files:
        raise ValueError(f"there is no C++ source ({', '.join(_SUFFIXES)}) in {sources}")
    found = installation.find(ns3)
    stamp = found.stamp
    common = [*found.compile_flags, f"-I{NATIVE / 'include'}"]
    own = [*common, *(["-O0", "-g"] if debug else ["-O2"]), *flags]
    jobs = [(NATIVE / "ai" / "module.cc", [*common, "-O2"]), *((file, own) for file in files)]
    with concurrent.futures.ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        objects = list(pool.map(functools.partial(toolchain.object_file, stamp=stamp), *zip(*jobs, strict=True)))
    linked = [*map(str, objects), *found.link_flags, *flags]
    archives = [Path(flag) for flag in flags if flag.endswith((".a", ".o")) and Path(flag).is_file()]
    program = toolchain.cached("programs", linked, artefacts.fingerprint(archives)) / paths[0].stem
    failure = f"{program.name} does not link. Pass all its sources, one of which has main()"
    return artefacts.make(
        program, lambda draft: toolchain.run([toolchain.compiler(), *linked, "-o", draft], failure), os.X_OK
    )


def program_of(target: Source | Sequence[Source], ns3: Source | None = None) -> Path:
    """An executable as it is, or else what `build` makes of the sources."""
    if isinstance(target, str | os.PathLike) and (path := Path(target)).is_file() and path.suffix not in _SUFFIXES:
        if not os.access(path, os.X_OK):
            raise ValueError(f"{path} is neither a program nor a C++ source ({', '.join(_SUFFIXES)})")
        return path.absolute()
    return build(target, ns3=ns3)


def _locate(source: Source) -> Path:
    """A bundled name wins over a folder of that name with no source in it, such as one of results."""
    path = Path(source)
    bundled = os.fspath(source) in SCENARIOS and not (path.is_dir() and _files(path))
    return scenario(os.fspath(source)) if bundled or not path.exists() else path.resolve()


def _files(path: Path) -> list[Path]:
    if path.is_dir():
        return sorted(file for file in path.iterdir() if file.suffix in _SUFFIXES and not file.name.startswith("."))
    if path.suffix not in _SUFFIXES + _HEADERS:
        raise ValueError(f"{path} is not a C++ source ({', '.join(_SUFFIXES)})")
    return [path] if path.suffix in _SUFFIXES else []
