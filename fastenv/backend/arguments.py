"""The Numba type of each argument of a kernel, and how it is read from Python.

An array is borrowed: the kernel reads its header in place and counts no references. That costs a few
nanoseconds, where Numba's own conversion takes about fifty and makes every row view an atomic operation.
"""

import types as python_types
from collections.abc import Hashable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import NativeValue, models, register_model, unbox
from numba.np import numpy_support

from fastenv.backend.snapshot import Snapshot, library_snapshot

_SIZE = ir.IntType(64)
_POINTER = ir.IntType(8).as_pointer()
# NumPy's PyArrayObject, after the header that all Python objects share.
ARRAY_FIELDS = {
    "data": _POINTER,
    "ndim": ir.IntType(32),
    "shape": _SIZE.as_pointer(),
    "strides": _SIZE.as_pointer(),
    "base": _POINTER,
    "dtype": _POINTER,
    "flags": ir.IntType(32),
    "weak_references": _POINTER,
}


class Constant(int):
    """An integer that is compiled into the kernel."""


class Sized(np.ndarray):
    """A one-dimensional array whose length is compiled into the kernel."""


class Unchecked:
    """Stands, when specialising, for an argument that may be any Python object."""


class BorrowedType(types.Array):
    pass


class SizedType(BorrowedType):
    def __init__(self, dtype: Any, length: int) -> None:
        self.length = length
        super().__init__(dtype, 1, "C", name=f"sized({dtype}, {length})")

    @property
    def key(self) -> Any:
        return self.dtype, self.length

    @property
    def mangling_args(self) -> Any:
        return "Sized", [self.dtype, self.length]


class ConstantType(types.IntegerLiteral):
    pass


class UncheckedType(types.Opaque):
    pass


class FunctionType(types.Dispatcher):
    def __init__(self, snapshot: Snapshot, allocates: bool) -> None:
        self._kept_alive = snapshot.dispatcher(allocates)
        super().__init__(self._kept_alive)
        self.name = f"f{snapshot.fingerprint}"


register_model(BorrowedType)(models.ArrayModel)
register_model(SizedType)(models.ArrayModel)
register_model(ConstantType)(models.IntegerModel)
register_model(UncheckedType)(models.OpaqueModel)
register_model(FunctionType)(models.OpaqueModel)


def describe(value: Any, functions: list[Snapshot]) -> Hashable:
    """All that `numba_type` depends on, the same in every process. Adds the functions met to `functions`."""
    return _describe_each((value,), functions)[0]


def _describe_each(values: tuple[Any, ...], functions: list[Snapshot]) -> list[Hashable]:
    """Every small public call pays for this, so there is no call for an item that is not a tuple."""
    found: list[Hashable] = []
    for value in values:
        kind = type(value)
        if kind is Snapshot or kind is python_types.FunctionType:
            snapshot = value if kind is Snapshot else library_snapshot(value)
            functions.append(snapshot)
            found.append(snapshot.fingerprint)
        elif kind is int:
            found.append("int" if value < 2**63 else "uint64")
        elif kind is Constant:
            found.append(int(value))
        elif issubclass(kind, np.ndarray):
            flags = value.flags
            found.append((value.dtype, value.ndim, flags.c_contiguous, flags.writeable, kind is Sized and len(value)))
        elif issubclass(kind, tuple):
            found.append((getattr(value, "_fields", None), *_describe_each(value, functions)))
        else:
            found.append(value.dtype if issubclass(kind, np.void) else kind.__name__)
    return found


def numba_type(value: Any, allocates: bool) -> Any:
    if isinstance(value, Sized):
        return SizedType(numpy_support.from_dtype(value.dtype), len(value))
    if isinstance(value, np.ndarray):
        layout = "C" if value.flags.c_contiguous else "A"
        dtype = numpy_support.from_dtype(value.dtype)
        return BorrowedType(dtype, value.ndim, layout, readonly=not value.flags.writeable)
    if isinstance(value, tuple):
        items = [numba_type(item, allocates) for item in value]
        if hasattr(value, "_fields") and any(isinstance(item, ConstantType) for item in items):
            return types.NamedTuple(items, type(value))  # `from_types` would forget the constants' values
        return types.BaseTuple.from_types(items, type(value))
    if isinstance(value, Snapshot | python_types.FunctionType):
        return FunctionType(_snapshot(value), allocates)
    if isinstance(value, Constant):
        return ConstantType(int(value))
    if isinstance(value, Unchecked):
        return UncheckedType("unchecked")
    if value is None or isinstance(value, bool | int | float | np.number | np.bool_ | np.void):
        return numba.typeof(value)
    raise numba.TypingError(f"compiled code takes numbers, arrays and tuples of them, not {type(value).__name__}")


def _snapshot(function: Any) -> Snapshot:
    return function if isinstance(function, Snapshot) else library_snapshot(function)


def array_field(builder: Any, array_object: Any, name: str) -> Any:
    start = builder.gep(builder.bitcast(array_object, _POINTER), [_SIZE(object.__basicsize__)])
    fields = builder.bitcast(start, ir.LiteralStructType(ARRAY_FIELDS.values()).as_pointer())
    return builder.load(builder.gep(fields, [ir.IntType(32)(0), ir.IntType(32)(list(ARRAY_FIELDS).index(name))]))


@unbox(BorrowedType)
def _unbox_array(array_type: Any, array_object: Any, c: Any) -> Any:
    context, builder = c.context, c.builder
    array = context.make_array(array_type)(context, builder)
    shape, strides = (
        [builder.load(builder.gep(values, [_SIZE(axis)])) for axis in range(array_type.ndim)]
        for values in (array_field(builder, array_object, name) for name in ("shape", "strides"))
    )
    context.populate_array(
        array,
        data=builder.bitcast(array_field(builder, array_object, "data"), array.data.type),
        shape=shape,
        strides=strides,
        itemsize=context.get_abi_sizeof(context.get_data_type(array_type.dtype)),
        meminfo=None,
        parent=array_object,
    )
    return NativeValue(array._getvalue())


@unbox(ConstantType)
def _unbox_constant(constant: Any, _object: Any, c: Any) -> Any:
    return NativeValue(_SIZE(constant.literal_value))


@unbox(UncheckedType)
def _unbox_unchecked(_type: Any, any_object: Any, _c: Any) -> Any:
    return NativeValue(any_object)
