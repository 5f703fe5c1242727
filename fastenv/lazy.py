"""A package's names that load on first use."""

import importlib.util
import sys
from collections.abc import Callable, Mapping
from typing import Any

from fastenv import extras


def attributes(
    package: str, homes: Mapping[str, str], extra: str | None = None
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`.

    Every public submodule loads this way, and so does each name in `homes`, from its module, which may be relative.
    A missing dependency is blamed on `extra`, if there is one.
    """
    namespace = vars(sys.modules[package])

    def get(name: str) -> Any:
        is_public = name.isidentifier() and not name.startswith("_")
        if name not in homes and not (is_public and importlib.util.find_spec(f"{package}.{name}")):
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        home = importlib.util.resolve_name(homes.get(name, f".{name}"), package)
        module = extras.require(home, extra, f"{package}.{name}") if extra else importlib.import_module(home)
        return namespace.setdefault(name, getattr(module, name)) if name in homes else module

    # Tools read every name in `dir`, so it lists no submodule that the package does not.
    return get, lambda: sorted({*namespace, *homes, *namespace["__all__"]})
