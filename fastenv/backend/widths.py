"""Arrays whose rows have a length that the compiler knows, so that loops over a row unroll."""

from typing import Any

from numba import types
from numpy.typing import NDArray

from fastenv.backend.snapshot import primitive


def _with_width(_typing: Any, array: Any, width: Any) -> Any:
    if not isinstance(width, types.IntegerLiteral):
        return None
    rows_type = types.Array(array.dtype, 2, "C")

    def emit(context: Any, builder: Any, _call: Any, values: Any) -> Any:
        whole, rows = (
            context.make_array(array)(context, builder, values[0]),
            context.make_array(rows_type)(context, builder),
        )
        size = context.get_abi_sizeof(context.get_data_type(array.dtype))
        length, *strides = (
            context.get_constant(types.intp, n) for n in (width.literal_value, width.literal_value * size, size)
        )
        shape = [builder.extract_value(whole.shape, 0), length]
        context.populate_array(rows, data=whole.data, shape=shape, strides=strides, itemsize=size, meminfo=None)
        return rows._getvalue()

    return rows_type(array, width), emit


@primitive(_with_width)
def with_width(array: NDArray[Any], width: int) -> NDArray[Any]:
    """A contiguous array as (n, width), where `width` is a `Constant`."""
    return array.reshape(len(array), width)
