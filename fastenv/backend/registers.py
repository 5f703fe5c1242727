"""Records that a kernel keeps to itself, so that the compiler can hold their fields in registers."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from fastenv.backend.snapshot import primitive

_SIZE = ir.IntType(64)


def _each_number(context: Any, builder: Any, record: Any, visit: Callable[..., Any], *starts: Any) -> None:
    """Visit the pointers to each number of some records. Copied as bytes, a record would not stay in registers."""
    for name, field in record.fields.items():
        nested = isinstance(field.type, types.NestedArray)
        element = context.get_data_type(field.type.dtype if nested else field.type)
        firsts = [cgutils.get_record_member(builder, start, record.offset(name), element) for start in starts]
        with cgutils.for_range(builder, _SIZE(math.prod(field.type.shape) if nested else 1)) as loop:
            visit(*(builder.gep(first, [loop.index]) for first in firsts))


def _native_private(_typing: Any, like: Any) -> Any:
    kind = like if isinstance(like, types.Record) else like.dtype

    def emit(context: Any, builder: Any, _call: Any, _values: Any) -> Any:
        with builder.goto_entry_block():
            record = builder.alloca(context.get_data_type(kind))
            record.align = 8
        _each_number(context, builder, kind, lambda to: builder.store(to.type.pointee(None), to), record)
        return record

    return kind(like), emit


@primitive(_native_private)
def private(like: Any) -> Any:
    """A zeroed record of the same dtype, in registers if it can be. It lasts until the calling function returns."""
    return np.zeros(1, like.dtype)[0]


def _native_copy_record(_typing: Any, source: Any, target: Any) -> Any:
    def emit(context: Any, builder: Any, _call: Any, values: Any) -> None:
        _each_number(context, builder, source, lambda start, end: builder.store(builder.load(start), end), *values)

    return (types.none(source, target), emit) if source == target else None


@primitive(_native_copy_record)
def copy_record(source: Any, target: Any) -> None:
    for name in source.dtype.names:
        target[name] = source[name]
