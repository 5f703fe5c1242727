"""The little of Numba's runtime that array expressions and lists in a model call, as LLVM IR over `malloc`."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

_SIZE, _INT, _POINTER, _VOID = ir.IntType(64), ir.IntType(32), cgutils.voidptr_t, ir.VoidType()
_DESTRUCTOR = ir.FunctionType(_VOID, [_POINTER]).as_pointer()
# Compiled code reads `references` and `data` in place, so these are the fields of Numba's NRT_MemInfo.
_FIELDS = {
    "references": _SIZE,
    "destructor": _DESTRUCTOR,  # of a list's items, which then lie in a block of their own
    "destructor_data": _POINTER,
    "data": _POINTER,
    "size": _SIZE,
    "allocator": _POINTER,
}
_MEMORY = ir.LiteralStructType(_FIELDS.values())
_MEMORY_BYTES = _SIZE(8 * len(_FIELDS))


def define_runtime(module: Any) -> None:
    sizes = _SIZE.as_pointer()
    for name, returns, arguments, body in (
        ("NRT_Allocate", _POINTER, [_SIZE], _malloc),
        ("NRT_Free", _VOID, [_POINTER], _free),
        ("NRT_MemInfo_alloc", _POINTER, [_SIZE], lambda builder, size: _new_array(builder, size, _INT(16))),
        ("NRT_MemInfo_alloc_aligned", _POINTER, [_SIZE, _INT], _new_array),
        ("NRT_MemInfo_new_varsize_dtor", _POINTER, [_SIZE, _DESTRUCTOR], _new_list),
        ("NRT_MemInfo_varsize_realloc", _POINTER, [_POINTER, _SIZE], _resize_list),
        ("NRT_MemInfo_call_dtor", _VOID, [_POINTER], _destroy),
        ("numba_attempt_nocopy_reshape", _INT, [_SIZE, sizes, sizes, _SIZE, sizes, sizes, _SIZE, _INT], _reshape),
    ):
        function = ir.Function(module, ir.FunctionType(returns, arguments), name)
        builder = ir.IRBuilder(function.append_basic_block())
        result = body(builder, *function.args)
        builder.ret_void() if returns is _VOID else builder.ret(result)


def _new_array(builder: Any, size: Any, alignment: Any) -> Any:
    """Its data follows it in the same block."""
    alignment = builder.zext(alignment, _SIZE)
    memory = _malloc(builder, builder.add(builder.add(size, alignment), _MEMORY_BYTES))
    with builder.if_then(cgutils.is_not_null(builder, memory)):
        start = builder.gep(memory, [_MEMORY_BYTES])
        padding = builder.urem(builder.neg(builder.ptrtoint(start, _SIZE)), alignment)
        _initialise(builder, memory, data=builder.gep(start, [padding]), size=size)
    return memory


def _new_list(builder: Any, size: Any, destructor: Any) -> Any:
    memory, data = _malloc(builder, _MEMORY_BYTES), _malloc(builder, size)
    with builder.if_then(builder.or_(cgutils.is_null(builder, memory), cgutils.is_null(builder, data))):
        _free(builder, memory)
        _free(builder, data)
        builder.ret(_POINTER(None))
    _initialise(builder, memory, destructor=destructor, data=data, size=size)
    return memory


def _resize_list(builder: Any, memory: Any, size: Any) -> Any:
    data = _call_c(builder, "realloc", _POINTER, builder.load(_field(builder, memory, "data")), size)
    with builder.if_then(cgutils.is_not_null(builder, data)):
        builder.store(data, _field(builder, memory, "data"))
        builder.store(size, _field(builder, memory, "size"))
    return data


def _destroy(builder: Any, memory: Any) -> None:
    destructor, data = (builder.load(_field(builder, memory, name)) for name in ("destructor", "data"))
    with builder.if_then(cgutils.is_not_null(builder, destructor)):
        builder.call(destructor, [data])
        _free(builder, data)
    _free(builder, memory)


def _reshape(builder: Any, *arguments: Any) -> Any:
    """Numba reshapes only contiguous arrays, so the old shape and strides do not matter."""
    axes, shape, strides, itemsize, is_fortran = arguments[3:]
    stride = cgutils.alloca_once_value(builder, itemsize)
    with cgutils.for_range(builder, axes) as loop:
        from_the_end = builder.sub(builder.sub(axes, _SIZE(1)), loop.index)
        axis = builder.select(cgutils.is_not_null(builder, is_fortran), loop.index, from_the_end)
        builder.store(builder.load(stride), builder.gep(strides, [axis]))
        builder.store(builder.mul(builder.load(stride), builder.load(builder.gep(shape, [axis]))), stride)
    return _INT(1)


def _initialise(builder: Any, memory: Any, **values: Any) -> None:
    values["references"] = _SIZE(1)
    for name, kind in _FIELDS.items():
        builder.store(values.get(name, kind(None)), _field(builder, memory, name))


def _field(builder: Any, memory: Any, name: str) -> Any:
    return cgutils.gep_inbounds(builder, builder.bitcast(memory, _MEMORY.as_pointer()), 0, list(_FIELDS).index(name))


def _malloc(builder: Any, size: Any) -> Any:
    return _call_c(builder, "malloc", _POINTER, size)


def _free(builder: Any, block: Any) -> None:
    _call_c(builder, "free", _VOID, block)


def _call_c(builder: Any, name: str, returns: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)
