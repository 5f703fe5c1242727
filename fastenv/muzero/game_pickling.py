"""Sending a user's game to another process."""

import io
import sys
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle


def pickled(value: Any) -> bytes:
    """With the code of whatever another process could not import: a script's, a notebook's, or a file's."""
    with io.BytesIO() as file:
        pickler = _Pickler(file)
        try:
            pickler.dump(value)
        finally:
            for module in pickler.strays:
                cloudpickle.unregister_pickle_by_value(module)
        return file.getvalue()


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.strays: list[ModuleType] = []

    def reducer_override(self, value: Any) -> Any:
        module = sys.modules.get(value.__module__) if isinstance(value, type | FunctionType) else None
        known = cloudpickle.list_registry_pickle_by_value()
        if module is not None and module.__name__ not in known and not _can_be_found(module.__name__):
            cloudpickle.register_pickle_by_value(module)
            self.strays.append(module)
        return super().reducer_override(value)


def _can_be_found(name: str) -> bool:
    package = name.partition(".")[0]
    return package == "__main__" or any(finder.find_spec(package, None) for finder in sys.meta_path)
