"""Looking at Python objects from inside a kernel, where the same checks in Python would cost more than the step.

A kernel takes such an argument where `specialise` was given `Unchecked()`.
"""

import functools
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from fastenv.backend.arguments import array_field
from fastenv.backend.snapshot import primitive

_SIZE = ir.IntType(64)
_CONTIGUOUS_AND_ALIGNED, _WRITEABLE = 0x0101, 0x0400  # NumPy's flags
_TYPE_WORD = object.__basicsize__ // 8 - 1


def _word(builder: Any, python_object: Any, index: int) -> Any:
    return builder.load(builder.gep(builder.bitcast(python_object, _SIZE.as_pointer()), [_SIZE(index)]))


def _item(builder: Any, python_tuple: Any, index: int) -> Any:
    return builder.inttoptr(_word(builder, python_tuple, tuple.__basicsize__ // 8 + index), cgutils.voidptr_t)


def _require_like(
    context: Any, builder: Any, fail: Any, candidate: Any, array_type: Any, array: Any, flags: int
) -> None:
    """Branch to `fail` unless the object is an array with the class, dtype and shape of a borrowed one."""
    template = context.make_array(array_type)(context, builder, array)
    _require_equal(builder, fail, *(_word(builder, each, _TYPE_WORD) for each in (candidate, template.parent)))
    for field in ("dtype", "ndim"):
        _require_equal(builder, fail, *(array_field(builder, each, field) for each in (candidate, template.parent)))
    present = array_field(builder, candidate, "flags")
    _require_equal(builder, fail, builder.and_(present, present.type(flags)), present.type(flags))
    for axis, length in enumerate(cgutils.unpack_tuple(builder, template.shape)):
        _require_equal(builder, fail, _word(builder, array_field(builder, candidate, "shape"), axis), length)


def _require_equal(builder: Any, fail: Any, first: Any, second: Any) -> None:
    following = builder.append_basic_block()
    builder.cbranch(builder.icmp_unsigned("==", first, second), following, fail)
    builder.position_at_end(following)


def _verdict(builder: Any, fail: Any) -> Any:
    passed, end = builder.block, builder.append_basic_block()
    builder.branch(end)
    with builder.goto_block(fail):
        builder.branch(end)
    builder.position_at_end(end)
    result = builder.phi(cgutils.bool_t)
    result.add_incoming(cgutils.true_bit, passed)
    result.add_incoming(cgutils.false_bit, fail)
    return result


def _is_like(_typing: Any, candidate: Any, template: Any) -> Any:
    def emit(context: Any, builder: Any, _call: Any, values: Any) -> Any:
        fail = builder.append_basic_block()
        _require_like(context, builder, fail, values[0], template, values[1], _CONTIGUOUS_AND_ALIGNED)
        return _verdict(builder, fail)

    return types.boolean(candidate, template), emit


@primitive(_is_like)
def is_like(candidate: Any, template: NDArray[Any]) -> bool:
    """Whether an object is a contiguous array with the template's dtype and shape."""
    if type(candidate) is not np.ndarray or not (candidate.flags.c_contiguous and candidate.flags.aligned):
        return False
    return candidate.dtype is template.dtype and candidate.shape == template.shape


def _are_free(_typing: Any, candidates: Any, templates: Any) -> Any:
    def emit(context: Any, builder: Any, _call: Any, values: Any) -> Any:
        fail, null = builder.append_basic_block(), cgutils.voidptr_t(None)
        for index, template in enumerate(templates):
            array, flags = _item(builder, values[0], index), _CONTIGUOUS_AND_ALIGNED | _WRITEABLE
            _require_like(context, builder, fail, array, template, builder.extract_value(values[1], index), flags)
            _require_equal(builder, fail, array_field(builder, array, "weak_references"), null)
            # A view refers to the array that owns the memory, which may be this one or its base.
            base = array_field(builder, array, "base")
            _require_equal(builder, fail, _word(builder, array, 0), _SIZE(2))
            with builder.if_then(builder.icmp_unsigned("!=", base, null)):
                _require_equal(builder, fail, _word(builder, base, 0), _SIZE(1))
        return _verdict(builder, fail)

    return types.boolean(candidates, templates), emit


@primitive(_are_free)
def are_free(candidates: tuple[NDArray[Any], ...], templates: tuple[NDArray[Any], ...]) -> bool:
    """Whether only this tuple and one list refer to its arrays, and they are still like the templates.

    No one can then tell their reuse from new arrays. Plain Python does not count references, and says no.
    """
    return False


def _viewed_as(_typing: Any, candidate: Any, template: Any) -> Any:
    def emit(context: Any, builder: Any, _call: Any, values: Any) -> Any:
        def view(array_object: Any, array_type: Any, like: Any) -> Any:
            array = context.make_array(array_type)(context, builder, like)
            array.data = builder.bitcast(array_field(builder, array_object, "data"), array.data.type)
            return array._getvalue()

        if isinstance(template, types.Array):
            return view(values[0], template, values[1])
        likes = cgutils.unpack_tuple(builder, values[1])
        arrays = [view(_item(builder, values[0], n), each, likes[n]) for n, each in enumerate(template)]
        return context.make_tuple(builder, template, arrays)

    return template(candidate, template), emit


@primitive(_viewed_as)
def viewed_as(candidate: Any, template: Any) -> Any:
    """The memory of an array in the shape of the template; or that of several, in a named tuple of templates."""
    if isinstance(template, np.ndarray):
        return np.ndarray(template.shape, template.dtype, candidate)
    return template._make(map(viewed_as, candidate, template))


def _flat_row(_typing: Any, array: Any, _index: Any) -> Any:
    row_type = types.Array(array.dtype, 1, "C")

    def emit(context: Any, builder: Any, _call: Any, values: Any) -> Any:
        whole, row = (
            context.make_array(array)(context, builder, values[0]),
            context.make_array(row_type)(context, builder),
        )
        rows, *lengths = cgutils.unpack_tuple(builder, whole.shape)
        if context.enable_boundscheck:
            cgutils.do_boundscheck(context, builder, values[1], rows)
        size = functools.reduce(builder.mul, lengths, _SIZE(1))
        data = builder.gep(whole.data, [builder.mul(values[1], size)])
        context.populate_array(
            row, data=data, shape=[size], strides=[whole.itemsize], itemsize=whole.itemsize, meminfo=None
        )
        return row._getvalue()

    return row_type(array, types.int64), emit


@primitive(_flat_row)
def flat_row(array: NDArray[Any], index: int) -> NDArray[Any]:
    """One row of a contiguous array, flattened. Numba's `reshape` would call into its runtime."""
    return array[index : index + 1].reshape(-1)
