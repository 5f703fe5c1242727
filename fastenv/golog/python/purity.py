"""Which functions may run at compile time. Anything not listed here might do I/O, draw a number or keep state."""

import builtins
import collections
import dataclasses
import dis
import enum
import functools
import inspect
import itertools
import math
import operator
import sys
import types
from collections.abc import Container
from typing import Any

import numpy as np

from fastenv.golog.ir.values import is_record


def _named(module: Any, *lines: str) -> list[Any]:
    return [getattr(module, name) for line in lines for name in line.split()]


_FUNCTIONS = {
    id(function)
    for function in (
        *(
            abs,
            all,
            any,
            bin,
            bool,
            callable,
            chr,
            complex,
            dict,
            divmod,
            enumerate,
            float,
            format,
            frozenset,
            hex,
            int,
        ),
        *(isinstance, len, list, max, min, ord, pow, range, repr, reversed, round, set, slice, sorted, str, sum),
        *(tuple, type, zip, collections.Counter, np.linalg.norm),
        *(function for name, function in vars(math).items() if not name.startswith("_")),
        *_named(operator, "abs add and_ contains eq floordiv ge getitem gt itemgetter le lt mod mul ne neg not_ or_"),
        *_named(operator, "sub truediv xor"),
        *_named(itertools, "accumulate combinations combinations_with_replacement compress islice pairwise"),
        *_named(itertools, "permutations product zip_longest"),
        *_named(
            np,
            "all allclose amax amin any arange argmax argmin argsort argwhere array array_equal asarray average bool_",
            "clip concatenate count_nonzero cross cumsum diff dot flatnonzero flip float32 float64 full hstack int8",
            "int32 int64 isclose isin linspace max mean median min ndindex nonzero ones prod ravel_multi_index reshape",
            "roll round sort stack std sum transpose uint8 unique unravel_index var vstack where zeros zeros_like",
        ),
    )
}
_IMMUTABLE = (str, bytes, int, float, tuple, frozenset, range, np.generic)
_READING_METHODS = {
    *("copy", "count", "get", "index", "items", "keys", "values", "difference", "intersection", "union"),
    *("isdisjoint", "issubset", "issuperset", "symmetric_difference", "__contains__", "__getitem__"),
    *("all", "any", "argmax", "argmin", "astype", "clip", "dot", "flatten", "item", "max", "mean", "min", "prod"),
    *("ravel", "reshape", "round", "sum", "tolist"),
}
_CHANGING_METHODS = {
    *("add", "append", "appendleft", "clear", "discard", "extend", "fill", "insert", "pop", "popitem", "popleft"),
    *("remove", "reverse", "setdefault", "sort", "update", "read", "readline", "write", "set_value"),
    *("choice", "choices", "integers", "normal", "randint", "random", "randrange", "sample", "shuffle", "uniform"),
}
MAKES_COLLECTION = {"copy", "difference", "fromkeys", "intersection", "split", "tolist", "union"}
KEEPS_ARGUMENTS = {"_replace", "accumulate", "fromkeys", "zip_longest"}
READS_TO_THE_END = {"Counter", "combinations", "frozenset", "fsum", "join", "permutations", "prod", "product"}

_NEVER_IMPLICIT = {"__init__", "__new__", "__post_init__", "__call__", "__init_subclass__", "__del__", "__setattr__"}
_NEVER_IMPLICIT |= {"__deepcopy__", "__copy__", "__getstate__", "__setstate__", "__setitem__", "__enter__", "__exit__"}


def is_pure(function: Any) -> bool:
    if id(function) in _FUNCTIONS or isinstance(function, np.ufunc | operator.itemgetter):
        return True
    if isinstance(function, type):
        return is_plain_class(function)
    name, owner = getattr(function, "__name__", ""), getattr(function, "__self__", None)
    if isinstance(function, types.MethodType):
        return (name in ("_replace", "_asdict") and isinstance(owner, tuple)) or (
            name in ("most_common", "total") and type(owner) is collections.Counter
        )
    if isinstance(function, types.MethodDescriptorType):
        kind = function.__objclass__
    elif isinstance(function, types.BuiltinMethodType):
        if (owner is dict and name == "fromkeys") or (owner is itertools.chain and name == "from_iterable"):
            return True
        kind = type(owner)
    else:
        return False
    if issubclass(kind, _IMMUTABLE):
        return name not in ("tofile", "dump")
    reads = name in _READING_METHODS and (kind, name) != (collections.defaultdict, "__getitem__")
    return reads and issubclass(kind, list | dict | set | np.ndarray)


def writes_output(function: Any, positional: int, keywords: Container[str]) -> bool:
    """Whether a NumPy function is given an array to write to."""
    if isinstance(function, np.ufunc):
        return "out" in keywords or positional > function.nin
    if "out" in keywords or "overwrite_input" in keywords:
        return True
    wrapped = getattr(function, "__wrapped__", None)
    return inspect.isfunction(wrapped) and "out" in wrapped.__code__.co_varnames[:positional]


def is_users(function: Any) -> bool:
    """A Python function that is worth reading: not the standard library's, nor NumPy's."""
    if not isinstance(function, types.FunctionType):
        return False
    package = str(function.__globals__.get("__name__")).partition(".")[0]
    installed = function.__code__.co_filename.startswith((sys.base_prefix, "<frozen"))
    return not (installed and package in sys.stdlib_module_names) and package != "numpy"


def is_users_descriptor(found: Any) -> bool:
    """Whether reading a class's attribute from an instance runs the user's code."""
    if isinstance(found, property):
        return is_users(found.fget)
    return isinstance(found, functools.cached_property) or is_users(getattr(type(found), "__get__", None))


def impure_special_method(kind: type) -> str | None:
    """Operators and built-in functions call such methods out of the compiler's sight, so they must plainly be pure."""
    for base in kind.__mro__:
        for name, method in vars(base).items() if base.__module__ not in ("builtins", "numpy") else ():
            special = name.startswith("__") and name.endswith("__") and name not in _NEVER_IMPLICIT
            if special and _is_written(method) and not _is_plainly_pure(method, base, {method}):
                return f"{base.__name__}.{name}"
    return None


def _is_written(method: Any) -> bool:
    """The user's, and not one that `dataclass` or `namedtuple` generates."""
    return is_users(method) and method.__code__.co_filename != "<string>"


def is_plain_class(kind: Any) -> bool:
    """An enumeration, a named tuple or a frozen dataclass, whose instances are made by none of the user's code."""
    if not isinstance(kind, type):
        return False
    if issubclass(kind, enum.Enum):
        return not is_users(getattr(kind._missing_, "__func__", None))
    if is_record(kind):
        fields = inspect.getattr_static(kind, "__dataclass_fields__").values()
        if any(field.default_factory is not dataclasses.MISSING for field in fields):
            return False
    elif not (issubclass(kind, tuple) and hasattr(kind, "_fields")):
        return False
    return not any(_is_written(getattr(kind, name, None)) for name in ("__new__", "__init__", "__post_init__"))


def _is_plainly_pure(function: types.FunctionType, kind: type, seen: set[Any]) -> bool:
    """It stores nothing, and all that it names is data, a pure function or another such function."""

    def is_harmless(value: Any) -> bool:
        if is_users(value):
            return value in seen or _is_plainly_pure(value, kind, seen | {value})
        if isinstance(value, property):
            return is_harmless(value.fget)
        error = isinstance(value, type) and issubclass(value, Exception)
        return error or value is hash or value is math or value is NotImplemented or is_pure(value) or _is_data(value)

    scope = vars(builtins) | function.__globals__
    codes = [function.__code__]
    for code in codes:
        codes += [each for each in code.co_consts if isinstance(each, types.CodeType)]
        for each in dis.get_instructions(code):
            if each.opname.startswith(("STORE_", "DELETE_", "IMPORT_")) and "FAST" not in each.opname:
                return False
            if each.opname == "LOAD_GLOBAL" and not is_harmless(scope.get(each.argval)):
                return False
            if each.opname in ("LOAD_ATTR", "LOAD_METHOD") and (
                each.argval in _CHANGING_METHODS or not is_harmless(inspect.getattr_static(kind, each.argval, None))
            ):
                return False
    return not function.__closure__


def _is_data(value: Any) -> bool:
    return value is None or isinstance(value, (*_IMMUTABLE, list, dict, set)) or inspect.isdatadescriptor(value)
