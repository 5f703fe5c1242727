"""A model's rules as a constant of compiled code, where a kernel takes them as an argument."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types

from fastenv.backend.arguments import numba_type
from fastenv.backend.kernel import with_runtime_if_needed
from fastenv.backend.snapshot import library_snapshot
from fastenv.model import Model, ModelFault
from fastenv.model.compile_errors import cause_of


def compile_with(model: Model, kernel: Callable[..., Any], constants: Any, *arguments: Any) -> tuple[Any, bool]:
    """Numba's result for `kernel(constants, ...)` on arguments of these types, and whether it needs Numba's runtime."""
    if not model.compiled or numba.config.DISABLE_JIT:
        raise ValueError(f"{model.name} is set to run as plain Python, so it has no machine code to use")

    def build(allocates: bool) -> tuple[Any, bool]:
        dispatcher = library_snapshot(kernel).dispatcher(allocates)
        signature = numba_type(constants, allocates), *arguments
        dispatcher.compile(signature)
        return dispatcher.overloads[signature], allocates

    try:
        return with_runtime_if_needed(build)
    except Exception as error:  # Numba lets errors of any class out of its passes
        raise uncompilable(model, error) from None


def uncompilable(model: Model, error: Exception) -> ModelFault:
    return ModelFault(f"{model.name} cannot be compiled: {cause_of(error).explained()}")


def lowered(context: Any, builder: Any, kind: Any, value: Any, address_of: Callable[[Any], Any]) -> Any:
    """The value of this Numba type in LLVM IR. `address_of` gives a pointer to the bytes of an array or a record."""
    if isinstance(kind, types.BaseTuple):
        items = [lowered(context, builder, *pair, address_of) for pair in zip(kind, value, strict=True)]
        return context.make_tuple(builder, kind, items)
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder)
        shape, strides = ([context.get_constant(types.intp, n) for n in each] for each in (value.shape, value.strides))
        data = builder.bitcast(address_of(value), array.data.type)
        context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=value.itemsize, meminfo=None)
        return array._getvalue()
    if isinstance(kind, types.Record):
        return builder.bitcast(address_of(np.asarray(value)), context.get_value_type(kind))
    if isinstance(kind, types.Number | types.Boolean):
        return context.get_constant_generic(builder, types.unliteral(kind), np.asarray(value).item())
    return context.get_dummy_value()  # None, or a function, which its type names
