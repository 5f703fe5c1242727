"""Finding ns-3's headers and libraries."""

import dataclasses
import importlib.metadata
import os
import re
from pathlib import Path

VARIABLE = "FASTENV_NS3"
_ADVICE = (
    "run `pip install --no-deps ns3==3.44.post0` or `apt install libns3-dev`, "
    f"or set {VARIABLE} to a folder that holds ns-3's include/ns3 and lib"
)
_CORE = re.compile(r"(libns3(?:\.[\d.]+|-dev)?-)core((?:-[a-z]+)?\.so)")
# The visualizer needs Python's symbols, and the ai module is ours to supply.
_LEFT_OUT = ("ai", "visualizer")


@dataclasses.dataclass(frozen=True)
class Installation:
    """`kind` is "wheel", "system" or "prefix". `location` holds include/ns3."""

    kind: str
    location: Path
    version: str
    libraries: tuple[Path, ...]

    @property
    def compile_flags(self) -> list[str]:
        old = re.fullmatch(r"3\.(3\d|40)\b.*", self.version)
        flags = ["-std=c++17" if old else "-std=c++20", "-DNS3_LOG_ENABLE", "-DNS3_ASSERT_ENABLE"]
        # Naming the compiler's own folder again would break the standard headers' `#include_next`.
        return flags if self.location == Path("/usr") else [*flags, "-isystem", str(self.location / "include")]

    @property
    def link_flags(self) -> list[str]:
        """Every module, since a scenario may name a type of any of them in a string."""
        search = ["-Xlinker", "-rpath", "-Xlinker", str(self.libraries[0].parent)]
        # The wheel's config-store names GTK's functions, and works without them until its window is opened.
        return [*search, "-Wl,--no-as-needed,--allow-shlib-undefined", *map(str, self.libraries), "-ldl"]

    @property
    def stamp(self) -> list[tuple[int, int]]:
        """Changes when ns-3 is installed or built again."""
        return [(status.st_size, status.st_mtime_ns) for status in map(Path.stat, self.libraries)]


def find(where: str | os.PathLike[str] | None = None) -> Installation:
    """`where` is "wheel", "system", a prefix or a built tree. By default, $FASTENV_NS3 or the first found."""
    where = where or os.environ.get(VARIABLE) or None
    places = [("wheel", Path(str(found.locate_file("ns3")))) for found in importlib.metadata.distributions(name="ns3")]
    places += [("system", Path("/usr/local")), ("system", Path("/usr"))]
    if where in ("wheel", "system"):
        places = [place for place in places if place[0] == where]
    elif where is not None:
        places = [("prefix", Path(where).resolve()), ("prefix", Path(where, "build").resolve())]
    for kind, location in places:
        if found := _installed_at(kind, location):
            return found
    raise FileNotFoundError(f"ns-3 was not found{'' if where is None else f' at {os.fspath(where)!r}'}: {_ADVICE}")


def _installed_at(kind: str, location: Path) -> Installation | None:
    headers = sorted((location / "include" / "ns3").glob("*-module.h"))
    modules = [name for header in headers if (name := header.name.removesuffix("-module.h")) not in _LEFT_OUT]
    for core in sorted([*location.glob("lib*/libns3*core*.so"), *location.glob("lib/*-linux-*/libns3*core*.so")]):
        if modules and (parts := _CORE.fullmatch(core.name)):
            libraries = (core.with_name(parts[1] + module + parts[2]) for module in modules)
            # Debian keeps the release at the end: libns3-core.so.37.
            release = re.search(r"(?:libns3|\.so)\.(\d+(?:\.\d+)?)", core.resolve().name)
            version = f"3.{release[1]}" if release else "3-dev"
            return Installation(kind, location, version, tuple(filter(Path.exists, libraries)))
    return None
