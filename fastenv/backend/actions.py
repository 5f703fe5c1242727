"""Checking and copying the actions that a user passes, inside a kernel. NumPy would take longer than a step.

It reads arrays of any integer type and forward stride, and lists of Python's small integers or of `np.int64`. What
else there is, and the words for what is wrong, are left to `checks.action_array`.
"""

import ctypes
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import DTypeLike, NDArray

from fastenv import checks
from fastenv.backend.arguments import ARRAY_FIELDS, Unchecked
from fastenv.backend.kernel import specialise
from fastenv.backend.snapshot import primitive

# Positions of 64-bit words in Python's objects. A list has its length and then its items, a NumPy scalar its value.
_BODY = object.__basicsize__ // 8
_CLASS = _BODY - 1
_DATA, _NDIM, _SHAPE, _STRIDES, _DTYPE, _FLAGS = (
    _BODY + list(ARRAY_FIELDS).index(name) for name in ("data", "ndim", "shape", "strides", "dtype", "flags")
)
_LETTERS = _BODY + 1  # of a dtype: its `kind`, `char` and `byteorder`
_ALIGNED, _SIGNED, _BIG_ENDIAN = 0x0100, ord("i"), ord(">")
_BYTES = np.array([np.dtype(chr(n)).itemsize if chr(n) in "bBhHiIlLqQ" else 0 for n in range(256)], np.int8)
# Python keeps one object for each of these numbers, side by side, so an address tells the value.
_SMALL_INTEGERS, _SPACING_BITS = 257, 5
_EVENLY_SPACED = all(id(n) == id(0) + (n << _SPACING_BITS) for n in range(_SMALL_INTEGERS))
_LONG_LIST = 500
_ARRAY, _LIST, _ZERO, _INT64 = range(4)


def addresses(holds_gil: bool) -> NDArray[np.int64]:
    """Of the objects that `read` must recognise. Without the GIL a list might change, so it is not read."""
    return np.array([id(np.ndarray), id(list) * (holds_gil and _EVENLY_SPACED), id(0), id(np.int64)], np.int64)


def checked(name: str, values: Any, length: int, num_actions: int, dtype: DTypeLike = np.int64) -> NDArray[Any]:
    """`checks.action_array`, in a dtype that holds every action. It is quicker for a long list."""
    if type(values) is list and length >= _LONG_LIST and not numba.config.DISABLE_JIT:
        arguments = addresses(holds_gil=True), num_actions, np.empty(length, dtype)
        if specialise(read, Unchecked(), *arguments, hold_gil=True)(values, *arguments):
            return arguments[-1]
    return checks.action_array(name, values, length, num_actions).astype(dtype, copy=False)


def read(given: Any, known: NDArray[np.int64], num_actions: int, out: NDArray[Any]) -> bool:
    """Whether `given` was `len(out)` actions in a form known here. If not, `out` holds anything."""
    address = _address_of(given)
    kind = _word(address, _CLASS)
    if kind == known[_ARRAY]:
        return _read_array(address, num_actions, out)
    if kind != known[_LIST] or _word(address, _BODY) != len(out):
        return False
    items = _memory_at(_word(address, _BODY + 1), len(out), np.int64)
    return _read_small_integers(items, known[_ZERO], num_actions, out) or _read_scalars(items, known, num_actions, out)


def _read_array(address: int, num_actions: int, out: NDArray[Any]) -> bool:
    if _word(address, _NDIM) & 0xFFFFFFFF != 1 or _word(_word(address, _SHAPE), 0) != len(out):
        return False
    data, stride = _word(address, _DATA), _word(_word(address, _STRIDES), 0)
    letters = _word(_word(address, _DTYPE), _LETTERS)
    size = int(_BYTES[letters >> 8 & 255])
    if not size or letters >> 16 & 255 == _BIG_ENDIAN or stride < 0 or not _word(address, _FLAGS) & _ALIGNED:
        return False
    # Read as unsigned, a negative number is a large one.
    limit = min(num_actions, 1 << 8 * size - 1) if letters & 255 == _SIGNED and size < 8 else num_actions
    if size == 8:
        return _copy(data, stride >> 3, np.uint64, limit, out)
    if size == 4:
        return _copy(data, stride >> 2, np.uint32, limit, out)
    return _copy(data, stride >> 1, np.uint16, limit, out) if size == 2 else _copy(data, stride, np.uint8, limit, out)


def _copy(data: int, step: int, unsigned: Any, limit: int, out: NDArray[Any]) -> bool:
    values = _memory_at(data, max(0, (len(out) - 1) * step + 1), unsigned)
    # The compiler uses vectors only where it knows the step.
    highest = _copy_each(values, np.int64(1), out) if step == 1 else _copy_each(values, step, out)
    return bool(np.uint64(highest) < np.uint64(limit))


def _copy_each(values: NDArray[Any], step: Any, out: NDArray[Any]) -> Any:
    highest = values.dtype.type(0)
    for index in range(len(out)):
        value = values[np.uint64(index * step)]
        highest, out[index] = max(highest, value), out.dtype.type(value)
    return highest


def _read_small_integers(items: NDArray[np.int64], zero: int, num_actions: int, out: NDArray[Any]) -> bool:
    highest = np.uint64(0)
    for index in range(len(out)):
        offset = np.uint64(items[index] - zero)
        highest, out[index] = max(highest, offset), out.dtype.type(offset >> np.uint64(_SPACING_BITS))
    return bool(highest >> np.uint64(_SPACING_BITS) < np.uint64(min(num_actions, _SMALL_INTEGERS)))


def _read_scalars(items: NDArray[np.int64], known: NDArray[np.int64], num_actions: int, out: NDArray[Any]) -> bool:
    for index in range(len(out)):
        if _word(items[index], _CLASS) != known[_INT64] or not 0 <= _word(items[index], _BODY) < num_actions:
            return False
        out[index] = _word(items[index], _BODY)
    return True


def _word(address: int, position: int) -> int:
    return int(_memory_at(int(address) + 8 * position, 1, np.int64)[0])


def _native_address_of(_typing: Any, given: Any) -> Any:
    return types.int64(given), lambda _, builder, __, values: builder.ptrtoint(values[0], ir.IntType(64))


@primitive(_native_address_of)
def _address_of(given: Any) -> int:
    return id(given)


def _native_memory_at(_typing: Any, _address: Any, _length: Any, dtype: Any) -> Any:
    result = types.Array(dtype.dtype, 1, "C")

    def emit(context: Any, builder: Any, _call: Any, values: Any) -> Any:
        array, size = context.make_array(result)(context, builder), dtype.dtype.bitwidth // 8
        data = builder.inttoptr(values[0], array.data.type)
        context.populate_array(
            array, data=data, shape=[values[1]], strides=[values[1].type(size)], itemsize=size, meminfo=None
        )
        return array._getvalue()

    return result(types.int64, types.int64, dtype), emit


@primitive(_native_memory_at)
def _memory_at(address: int, length: int, dtype: Any) -> NDArray[Any]:
    return np.frombuffer((ctypes.c_char * (length * np.dtype(dtype).itemsize)).from_address(address), dtype)
