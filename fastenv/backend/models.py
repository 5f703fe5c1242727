"""Kernels that run a model: compiled with its rules inlined or, failing that, as plain Python."""

import dataclasses
import warnings
import weakref
from typing import Any

from fastenv.backend.arguments import Constant
from fastenv.backend.kernel import Kernel, as_plain_python, specialise
from fastenv.backend.snapshot import Snapshot, library_snapshot
from fastenv.model import Model
from fastenv.model.compile_errors import cause_of
from fastenv.model.rules import Rules, rules_of


class PlainPythonWarning(RuntimeWarning):
    """A model could not be compiled, and runs slowly."""


@dataclasses.dataclass
class _Prepared:
    rules: Rules
    compiles: bool


_prepared: "weakref.WeakKeyDictionary[Model, _Prepared]" = weakref.WeakKeyDictionary()


def rules(model: Model) -> Rules:
    """The model as the first argument of a kernel. Its functions' globals are read on the first call."""
    return _prepare(model).rules


def compiles(model: Model) -> bool:
    """False if the model asks for plain Python, or a kernel has failed to compile with it."""
    return _prepare(model).compiles


def bind(kernel: Kernel, model: Model, *arguments: Any, hold_gil: bool = False) -> Kernel:
    """`specialise` for a kernel that takes `rules(model)` and then arguments like these."""
    prepared = _prepare(model)
    if prepared.compiles:
        try:
            return specialise(kernel, prepared.rules, *arguments, hold_gil=hold_gil)
        except Exception as error:  # Numba lets errors of any class out of its passes
            first, prepared.compiles = prepared.compiles, False  # several threads may have tried at once
            if first:
                warn_of_plain_python(model.name, error)
    return as_plain_python(kernel)


def warn_of_plain_python(subject: str, error: Exception) -> None:
    message = f"{subject} cannot be compiled, so it runs as plain Python, far slower. {cause_of(error)}"
    warnings.warn(message, PlainPythonWarning, stacklevel=3)


def _prepare(model: Model) -> _Prepared:
    if not isinstance(model, Model):
        raise TypeError(f"expected a fastenv.Model, such as fastenv.tcp.model('client'), not {model!r}")
    if model not in _prepared:
        seen: dict[Any, Snapshot] = {}

        def snapshot(function: Any) -> Any:
            if not model.compiled:
                return getattr(function, "py_func", function)
            if getattr(function, "__module__", None) == Rules.__module__:
                return library_snapshot(function)
            return Snapshot(function, seen)

        _prepared[model] = _Prepared(rules_of(model, snapshot, Constant), model.compiled)
    return _prepared[model]
