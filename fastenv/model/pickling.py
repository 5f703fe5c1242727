"""Pickling objects that hold users' functions. `pickle` alone refuses closures and lambdas, and saves the functions
of a notebook by names that no other process knows.
"""

import contextlib
import copy
import io
import pickle
import sys
from collections.abc import Mapping
from typing import Any

import cloudpickle

_OWNER = "owner"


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
        return _loaded, (self.owner, self._dumped(cloudpickle.Pickler))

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
