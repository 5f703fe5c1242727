"""The type of a vector of lanes, and its arithmetic."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin, models, register_model

from fastenv.backend.snapshot import primitive

Lanes: TypeAlias = Any  # a NumPy array in plain Python, a vector register when compiled

I32 = ir.IntType(32)


class LanesType(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"{dtype}x{width}")


class SpanType(types.Type):
    """`width` consecutive indices, held as the first."""

    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"span{width}")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: LanesType) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.width))


@register_model(SpanType)
class _SpanModel(models.PrimitiveModel):
    def __init__(self, manager: Any, indices: SpanType) -> None:
        super().__init__(manager, indices, ir.IntType(64))


def constant(element: Any, values: Sequence[Any]) -> Any:
    return ir.Constant(ir.VectorType(element, len(values)), list(values))


def shuffle(builder: Any, first: Any, second: Any, order: Sequence[int]) -> Any:
    return builder.shuffle_vector(first, second, constant(I32, order))


def splat(builder: Any, scalar: Any, width: int) -> Any:
    single = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, 1), ir.Undefined), scalar, I32(0))
    return shuffle(builder, single, single, [0] * width)


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def as_lanes(context: Any, builder: Any, value: Any, source: Any, target: LanesType) -> Any:
    """Convert a scalar or lanes, as NumPy's `astype` does."""
    if not isinstance(source, LanesType):
        return splat(builder, context.cast(builder, value, source, target.dtype), target.width)
    old, new, vector = source.dtype, target.dtype, context.get_value_type(target)
    signed = getattr(old, "signed", False)
    if value.type == vector:
        return value
    if new == types.boolean:
        return _compare(builder, old, "!=", value, ir.Constant(value.type, None))
    if isinstance(old, types.Float):
        if not isinstance(new, types.Float):
            return (builder.fptosi if new.signed else builder.fptoui)(value, vector)
        return (builder.fpext if new.bitwidth > old.bitwidth else builder.fptrunc)(value, vector)
    if isinstance(new, types.Float):
        return (builder.sitofp if signed else builder.uitofp)(value, vector)
    if new.bitwidth < value.type.element.width:
        return builder.trunc(value, vector)
    return (builder.sext if signed else builder.zext)(value, vector)


def typing_rule(function: Any) -> Callable[[Callable[..., Any]], None]:
    """Teach Numba the result type of an operator. The rule returns None for operands that are not its own."""

    def register(rule: Callable[..., Any]) -> None:
        @infer_global(function)
        class Template(AbstractTemplate):
            def generic(self, operands: Any, _keywords: Any) -> Any:
                result = rule(*operands)
                return None if result is None else signature(result, *operands)

    return register


def _common_type(*operands: Any) -> LanesType | None:
    """Lanes mix only with scalars and with lanes of the same type."""
    lanes = {operand for operand in operands if isinstance(operand, LanesType)}
    fitting = all(isinstance(operand, LanesType | types.Number | types.Boolean) for operand in operands)
    return lanes.pop() if len(lanes) == 1 and fitting else None


def _define_binary(function: Any, compares: bool, emit: Callable[[Any, Any, Any, Any], Any]) -> None:
    @typing_rule(function)
    def _(left: Any, right: Any) -> Any:
        lanes = _common_type(left, right)
        if lanes is None:
            return None
        return LanesType(types.boolean, lanes.width) if compares else lanes

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        lanes = _common_type(*call.args)
        assert lanes is not None
        left, right = (as_lanes(context, builder, *pair, lanes) for pair in zip(values, call.args, strict=True))
        return emit(builder, lanes.dtype, left, right)

    lower_builtin(function, LanesType, LanesType)(lower)
    for scalar in (types.Number, types.Boolean):
        lower_builtin(function, LanesType, scalar)(lower)
        lower_builtin(function, scalar, LanesType)(lower)


def _define_arithmetic(function: Any, unsigned: str, signed: str = "", floating: str = "") -> None:
    def emit(builder: Any, dtype: Any, left: Any, right: Any) -> Any:
        integral = signed if signed and dtype.signed else unsigned
        return getattr(builder, floating if isinstance(dtype, types.Float) else integral)(left, right)

    _define_binary(function, False, emit)


def _compare(builder: Any, dtype: Any, symbol: str, left: Any, right: Any) -> Any:
    if isinstance(dtype, types.Float):
        return (builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered)(symbol, left, right)
    return (builder.icmp_signed if getattr(dtype, "signed", False) else builder.icmp_unsigned)(symbol, left, right)


def _define_comparison(function: Any, symbol: str) -> None:
    _define_binary(function, True, lambda builder, dtype, left, right: _compare(builder, dtype, symbol, left, right))


_define_arithmetic(operator.add, "add", floating="fadd")
_define_arithmetic(operator.sub, "sub", floating="fsub")
_define_arithmetic(operator.mul, "mul", floating="fmul")
_define_arithmetic(operator.truediv, "", floating="fdiv")
_define_arithmetic(operator.and_, "and_")
_define_arithmetic(operator.or_, "or_")
_define_arithmetic(operator.xor, "xor")
_define_arithmetic(operator.lshift, "shl")
_define_arithmetic(operator.rshift, "lshr", signed="ashr")
for _name, _symbol in {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    _define_comparison(getattr(operator, _name), _symbol)


@typing_rule(operator.invert)
def _(operand: Any) -> Any:
    return operand if isinstance(operand, LanesType) else None


@lower_builtin(operator.invert, LanesType)
def _invert(_context: Any, builder: Any, _call: Any, values: Any) -> Any:
    return builder.not_(values[0])


def _span(_typing: Any, group: Any, width: Any) -> Any:
    if not isinstance(width, types.IntegerLiteral):
        return None

    def emit(_context: Any, builder: Any, _call: Any, values: Any) -> Any:
        return builder.mul(values[0], values[0].type(width.literal_value))

    return SpanType(width.literal_value)(types.int64, width), emit


@primitive(_span)
def span(group: int, width: int) -> Lanes:
    """The indices of the lanes in vector number `group`. `width` is a global integer or a `Constant`."""
    return np.arange(group * width, (group + 1) * width)


def _where(_typing: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    lanes = _common_type(chosen, otherwise)
    if lanes is None:
        return None

    def emit(context: Any, builder: Any, _call: Any, values: Any) -> Any:
        first = as_lanes(context, builder, values[1], chosen, lanes)
        return builder.select(values[0], first, as_lanes(context, builder, values[2], otherwise, lanes))

    return lanes(condition, chosen, otherwise), emit


@primitive(_where)
def where(condition: Lanes, chosen: Lanes, otherwise: Lanes) -> Lanes:
    """At least one of the alternatives is lanes."""
    return np.where(condition, chosen, otherwise)


def _maximum(_typing: Any, first: Any, second: Any) -> Any:
    def emit(_context: Any, builder: Any, _call: Any, values: Any) -> Any:
        return builder.select(_compare(builder, first.dtype, ">", *values), *values)

    return (first(first, second), emit) if first == second else None


@primitive(_maximum)
def maximum(first: Lanes, second: Lanes) -> Lanes:
    return np.where(first > second, first, second)


def _convert(_typing: Any, value: Any, dtype: Any) -> Any:
    lanes = LanesType(dtype.dtype, value.width)
    return lanes(value, dtype), lambda context, builder, _, values: as_lanes(context, builder, values[0], value, lanes)


@primitive(_convert)
def convert(value: Lanes, dtype: Any) -> Lanes:
    return value.astype(dtype)


def _each_lane(typing: Any, function: Any, shared: Any, first: Any, second: Any) -> Any:
    scalar_call = typing.resolve_function_type(function, (shared, first.dtype, second.dtype), {})
    results = [LanesType(dtype, first.width) for dtype in scalar_call.return_type]

    def emit(context: Any, builder: Any, call: Any, values: Any) -> Any:
        # Through memory, since inserting and extracting at a variable position is slower still.
        inputs = [cgutils.alloca_once_value(builder, vector) for vector in values[2:]]
        outputs = [cgutils.alloca_once(builder, context.get_value_type(lanes)) for lanes in results]
        with cgutils.for_range(builder, ir.IntType(64)(first.width)) as loop:
            slots = [
                builder.gep(builder.bitcast(vector, vector.type.pointee.element.as_pointer()), [loop.index])
                for vector in inputs + outputs
            ]
            returned = context.get_function(function, scalar_call)(builder, [values[1], *map(builder.load, slots[:2])])
            for position, slot in enumerate(slots[2:]):
                builder.store(builder.extract_value(returned, position), slot)
        return context.make_tuple(builder, call.return_type, [builder.load(vector) for vector in outputs])

    return types.Tuple(results)(function, shared, first, second), emit


@primitive(_each_lane)
def each_lane(function: Callable[..., tuple[Any, ...]], shared: Any, first: Lanes, second: Lanes) -> tuple[Lanes, ...]:
    """Call `function(shared, first[lane], second[lane])` for each lane, and gather each of its results."""
    results = [function(shared, *pair) for pair in zip(first, second, strict=True)]
    return tuple(np.array(column) for column in zip(*results, strict=True))
