"""`jitted`: a model's rules for users' own `@njit` functions."""

import types as python_types
import weakref
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import NativeValue, intrinsic, models, register_model, typeof_impl, unbox

from fastenv import backend
from fastenv.backend.arguments import numba_type
from fastenv.backend.masks import uniform_legal
from fastenv.backend.snapshot import library_snapshot
from fastenv.inlining.constants import compile_with, lowered
from fastenv.model import Model, ModelFault, random
from fastenv.model import rules as contract
from fastenv.model.rules import Row, Rules


class Jitted(python_types.ModuleType):
    """To Numba it is a module, so its functions are inlined and its numbers are constants. See docs/models.md."""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"a jitted model has no {name!r}")


class _JittedType(types.Module):
    pass


register_model(_JittedType)(models.OpaqueModel)
typeof_impl.register(Jitted)(lambda value, _: _JittedType(value))
unbox(_JittedType)(lambda _type, _object, c: NativeValue(c.context.get_dummy_value()))

_made: "weakref.WeakKeyDictionary[Model, Jitted]" = weakref.WeakKeyDictionary()


def jitted(model: Model) -> Jitted:
    """The model's functions over one state, to call from `@njit` code, as a global or an argument, or from Python."""
    rules = backend.rules(model)
    if model not in _made:
        dtypes = model.state_dtype, np.int8, model.observation_space.dtype
        rows = (numba.from_dtype(np.dtype(each))[::1] for each in dtypes)
        allocates = compile_with(model, _use_everything, rules, *rows)[1]
        made = Jitted(f"jitted {model.name}")
        vars(made).update(
            {function.__name__: function for function in _functions(model, allocates)},
            num_actions=model.num_actions,
            state_width=model.state_width,
            observation_size=model.observation_size,
            time_limit=model.time_limit(None),
        )
        _made[model] = made
    return _made[model]


def _use_everything(rules: Rules, state: Row, mask: Row, observation: Row) -> None:
    contract.advance(rules, state, len(mask), len(mask), len(mask), contract.start(rules, state, len(mask), len(mask)))
    contract.write_mask(rules, state, mask)
    contract.write_observation(rules, state, observation)
    mask[0] = rules.valid(rules.params, state) + rules.player(rules.params, state) + rules.row(rules.params, state)


def _as_constant(rules: Rules, allocates: bool) -> Any:
    """A function for compiled code that returns the rules. It refers to their arrays, and so keeps them alive."""
    kind = numba_type(rules, allocates)

    def emit(context: Any, builder: Any, _call: Any, _values: Any) -> Any:
        def address_of(array: Any) -> Any:
            kept.append(array)
            return context.add_dynamic_addr(builder, array.ctypes.data, "params")

        return lowered(context, builder, kind, rules, address_of)

    kept: list[Any] = []
    return intrinsic(lambda _typing: (kind(), emit))


def _inlined(function: Any) -> Any:
    """Without Numba's runtime, since its reference counts would cost more than most steps."""
    return numba.njit(function, forceinline=True, _nrt=False)


def _row_check(what: str, length: int, dtype: Any) -> Any:
    """A function that returns its argument, as an array whose length the optimiser knows."""
    kind = numba.from_dtype(np.dtype(dtype))[::1]
    message = f"{what} must be a writeable, contiguous array of {length} × {np.dtype(dtype)}, as new_{what}() makes"

    def checked(_typing: Any, row: Any) -> Any:
        if not isinstance(row, types.Array) or row.ndim != 1:
            raise numba.TypingError(message)

        def emit(context: Any, builder: Any, _call: Any, values: Any) -> Any:
            array = context.make_array(row)(context, builder, values[0])
            size, stride = (builder.extract_value(each, 0) for each in (array.shape, array.strides))
            wrong = builder.icmp_signed("!=", size, size.type(length))
            if row.layout != "C" and length > 1:
                wrong = builder.or_(wrong, builder.icmp_signed("!=", stride, array.itemsize))
            with builder.if_then(wrong if row.dtype == kind.dtype and row.mutable else wrong.type(1), likely=False):
                context.call_conv.return_user_exc(builder, ValueError, (message,))
            return lowered(context, builder, kind, np.empty(length, dtype), lambda _: array.data)

        return kind(row), emit

    return intrinsic(checked)


def _functions(model: Model, allocates: bool) -> list[Any]:
    start, advance, write_mask, write_observation, key_of, draw_action = (
        library_snapshot(function).dispatcher(allocates)
        for function in (
            contract.start,
            contract.advance,
            contract.write_mask,
            contract.write_observation,
            random.compiled_episode_key,
            _uniform_action,
        )
    )
    rules = _as_constant(backend.rules(model), allocates)
    width, actions, size = model.state_width, model.num_actions, model.observation_size
    state_type, seen_type = np.dtype(model.state_dtype), np.dtype(model.observation_space.dtype)
    as_state, as_mask = _row_check("state", width, state_type), _row_check("mask", actions, np.int8)
    as_observation = _row_check("observation", size, seen_type)
    out_of_range, fault_class = f"an action of {model.name} is from 0 to {actions - 1}, not", _fault_class(model)
    has_rows = model.finite is not None

    @numba.njit(_nrt=True)  # or it would inherit its caller's choice
    def refuse(fault: int, action: int) -> None:
        raise fault_class(fault, action)

    @numba.njit(_nrt=True)
    def refuse_action(action: int) -> None:
        raise ValueError(out_of_range, action)

    def new_state() -> Row:
        return np.zeros(width, state_type)

    def new_mask() -> Row:
        return np.zeros(actions, np.int8)

    def new_observation() -> Row:
        return np.zeros(size, seen_type)

    def reset(state: Row, seed: int, episode: int) -> random.Key:
        if seed < 0 or episode < 0:
            raise ValueError("the seed and the episode must be at least 0")
        key = key_of(seed, episode)
        fault = start(rules(), as_state(state), key.low, key.high)
        if fault:
            refuse(fault, contract.RESET)
        return key

    def step(state: Row, action: int, key: random.Key, step: int) -> float:
        if not 0 <= action < actions or action != int(action):
            refuse_action(action)
        if step < 1:
            raise ValueError("steps are counted from 1, since step 0 is the reset")
        reward, fault = advance(rules(), as_state(state), np.int64(action), key.low, key.high, np.int64(step))
        if fault:
            refuse(fault, np.int64(action))
        return np.float32(reward)  # type: ignore[return-value]

    def legal(state: Row, mask: Row) -> None:
        write_mask(rules(), as_state(state), as_mask(mask))

    def observe(state: Row, observation: Row) -> None:
        write_observation(rules(), as_state(state), as_observation(observation))

    def random_action(mask: Row, key: random.Key, step: int) -> int:
        return draw_action(as_mask(mask), key, step)

    def terminal(state: Row) -> bool:
        return bool(rules().terminal(rules().params, as_state(state)))

    def valid(state: Row) -> bool:
        return bool(rules().valid(rules().params, as_state(state)))

    def player(state: Row) -> int:
        return int(rules().player(rules().params, as_state(state)))

    def row(state: Row) -> int:
        if not has_rows:
            raise ValueError("the model does not declare its rows: use fastenv.jitted(fastenv.tables.finite(model))")
        return int(rules().row(rules().params, as_state(state)))

    makers = (numba.njit(each, forceinline=True) for each in (new_state, new_mask, new_observation))
    return [*makers, *map(_inlined, (reset, step, legal, observe, random_action, terminal, valid, player, row))]


def _uniform_action(mask: Row, key: random.Key, step: int) -> int:
    return uniform_legal(mask, random.draw(key.low, key.high, random.clock_at(step), random.ACTION))


def _fault_class(model: Model) -> type[ModelFault]:
    """Compiled code raises numbers, and the words are found in Python. It must not keep the model itself alive."""
    name, messages, action_names = model.name, contract.fault_messages(model), model.action_names

    class Fault(ModelFault):
        def __reduce__(self) -> tuple[Any, ...]:
            return ModelFault, (str(self),)

        def __str__(self) -> str:
            fault, action = self.args
            doing = "reset" if action == contract.RESET else f"action {action_names[action]}"
            return f"{name}, {doing}: {messages.get(fault, f'fault {fault}')}"

    return Fault
