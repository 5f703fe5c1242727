"""Which functions may run at compile time. Anything not listed here might do I/O, draw a number or keep state."""

import enum
import itertools
import math
import operator
import sys
import types
from typing import Any

import numpy as np


def _named(module: Any, names: str) -> list[Any]:
    return [getattr(module, name) for name in names.split()]


_FUNCTIONS = {
    id(function)
    for function in (
        *(abs, all, any, bin, bool, chr, dict, divmod, enumerate, float, format, frozenset, int, isinstance, iter, len),
        *(list, max, min, ord, pow, range, repr, reversed, round, set, slice, sorted, str, sum, tuple, type, zip),
        *(function for name, function in vars(math).items() if not name.startswith("_")),
        *_named(
            operator, "abs add and_ contains eq floordiv ge getitem gt itemgetter le lt mod mul ne neg not_ or_ sub"
        ),
        *_named(operator, "truediv xor"),
        *_named(itertools, "chain combinations combinations_with_replacement islice pairwise permutations product"),
        *_named(np, "all allclose amax amin any arange argmax argmin argsort array array_equal asarray bool_ clip"),
        *_named(
            np, "concatenate count_nonzero cross cumsum diff dot flip float32 float64 full int32 int64 isclose isin"
        ),
        *_named(np, "max mean median min nonzero ones prod reshape roll round sort stack std sum unique where zeros"),
        np.linalg.norm,
    )
}
_IMMUTABLE = (str, bytes, int, float, tuple, frozenset, range, np.generic)
_READING_METHODS = {
    *("copy", "count", "get", "index", "items", "keys", "values", "difference", "intersection", "union"),
    *("isdisjoint", "issubset", "issuperset", "symmetric_difference"),
    *("all", "any", "argmax", "argmin", "astype", "clip", "dot", "flatten", "item", "max", "mean", "min", "prod"),
    *("ravel", "reshape", "round", "sum", "tolist"),
}


def is_pure(function: Any) -> bool:
    if id(function) in _FUNCTIONS or isinstance(function, np.ufunc | operator.itemgetter):
        return True
    if isinstance(function, type):
        return issubclass(function, enum.Enum) or (issubclass(function, tuple) and hasattr(function, "_fields"))
    if not isinstance(function, types.BuiltinMethodType):
        return getattr(function, "__name__", "") in ("_replace", "_asdict") and isinstance(
            getattr(function, "__self__", None), tuple
        )
    owner = function.__self__
    if isinstance(owner, _IMMUTABLE):
        return function.__name__ not in ("tofile", "dump")
    return isinstance(owner, list | dict | set | np.ndarray) and function.__name__ in _READING_METHODS


def is_users(function: Any) -> bool:
    """A Python function that is worth reading: not the standard library's, nor NumPy's."""
    if not isinstance(function, types.FunctionType):
        return False
    package = str(function.__globals__.get("__name__")).partition(".")[0]
    standard = package in sys.stdlib_module_names and function.__code__.co_filename.startswith(
        (sys.base_prefix, "<frozen")
    )
    return not standard and package != "numpy"
