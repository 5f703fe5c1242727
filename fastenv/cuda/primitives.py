"""The few primitives of the CPU back end that a GPU does in another way. The rest compile as they are."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import cuda, types
from numba.cuda import mathimpl, ufuncs
from numba.cuda.np import ufunc_db
from numba.extending import intrinsic

from fastenv.backend import scalars
from fastenv.backend.simd import across
from fastenv.backend.simd.lanes import I32, LanesType, as_lanes, call_llvm
from fastenv.backend.simd.memory import element_pointer


def _store_where(_typing: Any, array: Any, at: Any, condition: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _call: Any, values: Any) -> None:
        vector = as_lanes(context, builder, values[3], value, LanesType(array.dtype, at.width))
        start = element_pointer(context, builder, array, *values[:2])
        for lane in map(I32, range(at.width)):
            with builder.if_then(builder.extract_element(values[2], lane)):
                builder.store(builder.extract_element(vector, lane), builder.gep(start, [lane]))

    return types.none(array, at, condition, value), emit


def _sqrt(_typing: Any, lanes: Any) -> Any:
    def emit(_context: Any, builder: Any, _call: Any, values: Any) -> Any:
        roots = values[0]
        for lane in map(I32, range(lanes.width)):
            root = call_llvm(builder, "llvm.nvvm.sqrt.rn.f", ir.FloatType(), builder.extract_element(roots, lane))
            roots = builder.insert_element(roots, root, lane)
        return roots

    return lanes(lanes), emit


def _add_to(array: Any, index: int, amount: Any) -> None:
    cuda.atomic.add(array, index, amount)


def _scalar_loops(function: Any) -> dict[str, Any]:
    def emit(context: Any, builder: Any, call: Any, values: Any) -> Any:
        return mathimpl.get_unary_impl_for_fn_and_ty(function, call.args[0])(context, builder, call, values)

    return {"f->f": emit, "d->d": emit}


# numba-cuda has these only under their names in `math`.
for _name in ("floor", "ceil", "sqrt", "exp", "fabs"):
    ufuncs.ufunc_db().setdefault(getattr(np, _name), _scalar_loops(getattr(math, _name)))
ufuncs.ufunc_db().setdefault(np.absolute, ufunc_db.get_ufunc_info(np.absolute))

_PAIRS: list[tuple[Any, Any]] = [
    (across.store_where, intrinsic(_store_where)),
    (across.sqrt, intrinsic(_sqrt)),
    (scalars.add_to, cuda.jit(_add_to, device=True, forceinline=True)),
]
# By identity, since the values that a function refers to need not be hashable.
REPLACEMENTS = {id(original.intrinsic): replacement for original, replacement in _PAIRS}
