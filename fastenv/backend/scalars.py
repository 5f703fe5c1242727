"""Scalar operations that kernels and generated models need, and that Numba has no spelling for."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from fastenv.backend.simd.memory import element_pointer
from fastenv.backend.snapshot import primitive


def _select(_typing: Any, _condition: Any, chosen: Any, otherwise: Any) -> Any:
    result = types.float64 if isinstance(chosen, types.Float) or isinstance(otherwise, types.Float) else types.int64
    return result(types.boolean, result, result), lambda _, builder, __, values: builder.select(*values)


@primitive(_select)
def select(condition: bool, chosen: Any, otherwise: Any) -> Any:
    """A conditional expression with no branch. Hundreds of branches would slow Numba's compiler to a crawl."""
    return chosen if condition else otherwise


def _lowest_bit(_typing: Any, _word: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, values: builder.cttz(values[0], cgutils.true_bit)


@primitive(_lowest_bit)
def lowest_bit(word: int | np.int64) -> int:
    """The position of the lowest bit that is set."""
    return (int(word) & -int(word)).bit_length() - 1


def _bits_of(_typing: Any, number: Any) -> Any:
    if not isinstance(number, types.Float):
        return types.int64(types.int64), lambda _context, _builder, _call, values: values[0]

    def emit(_context: Any, builder: Any, _call: Any, values: Any) -> Any:
        return builder.bitcast(builder.fadd(values[0], values[0].type(0)), ir.IntType(64))

    return types.int64(types.float64), emit


@primitive(_bits_of)
def bits_of(number: Any) -> int:
    """64 bits that equal numbers of one type share, 0 and −0 too. Numba's `hash` would need its runtime."""
    return int((np.float64(number) + 0).view(np.int64) if isinstance(number, np.floating) else number.astype(np.int64))


def _add_to(_typing: Any, array: Any, _index: Any, _amount: Any) -> Any:
    def emit(context: Any, builder: Any, _call: Any, values: Any) -> None:
        cell = element_pointer(context, builder, array, *values[:2])
        add = builder.fadd if isinstance(array.dtype, types.Float) else builder.add
        builder.store(add(builder.load(cell), values[2]), cell)

    return types.none(array, types.int64, array.dtype), emit


@primitive(_add_to)
def add_to(array: NDArray[Any], index: Any, amount: Any) -> None:
    """`array[index] += amount`. On a GPU it is atomic, and the thread does not wait for the memory."""
    np.add.at(array, index, amount)


def _scratch(_typing: Any, length: Any) -> Any:
    if not isinstance(length, types.IntegerLiteral):
        return None
    array_type = types.Array(types.uint32, 1, "C")

    def emit(context: Any, builder: Any, _call: Any, _values: Any) -> Any:
        storage = ir.ArrayType(ir.IntType(32), length.literal_value)
        array, size = context.make_array(array_type)(context, builder), ir.IntType(64)
        with builder.goto_entry_block():  # so that a loop does not grow the stack
            words = builder.bitcast(builder.alloca(storage), storage.element.as_pointer())
        cgutils.memset(builder, words, size(4 * length.literal_value), 0)
        shape = [size(length.literal_value)]
        context.populate_array(array, data=words, shape=shape, strides=[size(4)], itemsize=4, meminfo=None)
        return array._getvalue()

    return array_type(length), emit


@primitive(_scratch)
def scratch(length: int) -> NDArray[np.uint32]:
    """Zeroed words on the stack, valid until the calling function returns. `length` is a literal."""
    return np.zeros(length, np.uint32)
