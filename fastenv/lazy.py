"""A package's names that load on first use."""

import importlib
import sys
from collections.abc import Callable, Collection, Mapping
from typing import Any

from fastenv import extras


def attributes(
    package: str, homes: Mapping[str, str], submodules: Collection[str] = (), extra: str | None = None
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`.

    `homes` gives the module of each name, relative to the package if it starts with a dot.
    A missing dependency is blamed on `extra`, if there is one.
    """
    namespace = vars(sys.modules[package])

    def get(name: str) -> Any:
        if name in submodules:
            return importlib.import_module(f"{package}.{name}")
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        home = package * homes[name].startswith(".") + homes[name]
        module = extras.require(home, extra, f"{package}.{name}") if extra else importlib.import_module(home)
        return namespace.setdefault(name, getattr(module, name))

    return get, lambda: sorted({*namespace, *homes, *submodules})
