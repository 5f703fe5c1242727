"""Pickling objects that hold users' functions. `pickle` alone refuses closures and lambdas, and saves the functions
of a notebook by names that no other process knows.
"""

import contextlib
import copy
import io
import pickle
import sys
import threading
from collections.abc import Iterable, Mapping
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

_OWNER = "owner"
_REGISTRY = threading.RLock()  # cloudpickle has one list of the modules that travel by value, for all threads


def pickled(value: Any, modules: Iterable[ModuleType] = ()) -> bytes:
    """With the code of whatever another process could not import: a script's, a notebook's, or a loose file's.

    The code of `modules` goes along too, for machines that may not have them. `pickle.loads` reads the result.
    """
    _ByValue(file := io.BytesIO(), modules).dump(value)
    return file.getvalue()


class _ByValue(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, modules: Iterable[ModuleType] = ()) -> None:
        super().__init__(file)
        self._given, self._registered = modules, contextlib.ExitStack()
        self._seen: set[str] = set()

    def dump(self, value: Any) -> None:
        with _REGISTRY, self._registered:
            for module in self._given:
                self._register(module)
            super().dump(value)

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType) and (name := value.__module__) not in self._seen:
            self._seen.add(name)
            if sys.modules.get(name) is not None and not _can_be_found(name):
                self._register(sys.modules[name])
        return super().reducer_override(value)

    def _register(self, module: ModuleType) -> None:
        if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(module)
            self._registered.callback(cloudpickle.unregister_pickle_by_value, module)


def _can_be_found(name: str) -> bool:
    package = name.partition(".")[0]
    return package == "__main__" or any(finder.find_spec(package, None) for finder in sys.meta_path)


class PortableFields(dict[str, Any]):
    """For `__getstate__` to return. It is copied as a dict is, and pickled with the code of such functions.

    With `prefer_names`, fields that `pickle` can name are left to it, so a script's classes keep their identity.
    """

    def __init__(self, owner: object, fields: Mapping[str, Any], prefer_names: bool = False) -> None:
        super().__init__(fields)
        self.owner, self.prefer_names = owner, prefer_names

    def __deepcopy__(self, memo: dict[int, Any]) -> dict[str, Any]:
        return copy.deepcopy(dict(self), memo)

    def __reduce__(self) -> tuple[Any, ...]:
        if self.prefer_names and hasattr(sys.modules["__main__"], "__file__"):
            with contextlib.suppress(pickle.PicklingError, AttributeError):
                self._dumped(pickle.Pickler)
                return dict, (dict(self),)
        return _loaded, (self.owner, self._dumped(_ByValue))

    def _dumped(self, base: Any) -> bytes:
        owner, inherited = self.owner, getattr(base, "reducer_override", lambda *_: NotImplemented)

        class Pickler(base):
            def persistent_id(self, value: Any) -> str | None:
                return _OWNER if value is owner else None

            def reducer_override(self, value: Any) -> Any:
                return (dict, (dict(value),)) if isinstance(value, PortableFields) else inherited(self, value)

        Pickler(file := io.BytesIO()).dump(dict(self))
        return file.getvalue()


class HoldsCallbacks:
    """A base for environments whose attributes include users' functions."""

    def __getstate__(self) -> dict[str, Any]:
        return PortableFields(self, vars(self), prefer_names=True)


def _loaded(owner: object, payload: bytes) -> dict[str, Any]:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, _name: Any) -> object:
            return owner

    return Unpickler(io.BytesIO(payload)).load()
