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
        rows = (numba.from_dtype(np.dtype(each))[::1] for each in (model.state_dtype, np.int8, _seen_as(model)))
        allocates = compile_with(model, _use_everything, rules, *rows)[1]
        made = Jitted(f"jitted {model.name}")
        vars(made).update(
            {function.__name__: numba.njit(function, forceinline=True) for function in _functions(model, allocates)},
            num_actions=model.num_actions,
            state_width=model.state_width,
            observation_size=model.observation_size,
            time_limit=model.time_limit(None),
        )
        _made[model] = made
    return _made[model]


def _seen_as(model: Model) -> Any:
    return model.observation_space.dtype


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


def _row_check(what: str, length: int, dtype: Any) -> Any:
    dtype = np.dtype(dtype)
    message = f"{what} must be an array of {length} × {dtype}, as new_{what}() makes"

    def has_type(_typing: Any, row: Any) -> Any:
        verdict = isinstance(row, types.Array) and (row.ndim, row.dtype) == (1, numba.from_dtype(dtype))
        return types.boolean(row), lambda context, *_: context.get_constant(types.boolean, verdict)

    is_of_type = intrinsic(has_type)

    def check(row: Row) -> None:
        if not is_of_type(row) or len(row) != length:
            raise ValueError(message)

    return numba.njit(check, forceinline=True)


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
    state_type, seen_type = np.dtype(model.state_dtype), np.dtype(_seen_as(model))
    check_state, check_mask = _row_check("state", width, state_type), _row_check("mask", actions, np.int8)
    check_observation = _row_check("observation", size, seen_type)
    out_of_range, fault_class = f"an action of {model.name} is from 0 to {actions - 1}, not", _fault_class(model)
    has_rows = model.finite is not None

    def new_state() -> Row:
        return np.zeros(width, state_type)

    def new_mask() -> Row:
        return np.zeros(actions, np.int8)

    def new_observation() -> Row:
        return np.zeros(size, seen_type)

    def reset(state: Row, seed: int, episode: int) -> random.Key:
        check_state(state)
        if seed < 0 or episode < 0:
            raise ValueError("the seed and the episode must be at least 0")
        key = key_of(seed, episode)
        fault = start(rules(), state, key.low, key.high)
        if fault:
            raise fault_class(fault, contract.RESET)
        return key

    def step(state: Row, action: int, key: random.Key, step: int) -> float:
        check_state(state)
        if not 0 <= action < actions or action != int(action):
            raise ValueError(out_of_range, action)
        if step < 1:
            raise ValueError("steps are counted from 1, since step 0 is the reset")
        reward, fault = advance(rules(), state, np.int64(action), key.low, key.high, np.int64(step))
        if fault:
            raise fault_class(fault, np.int64(action))
        return np.float32(reward)  # type: ignore[return-value]

    def legal(state: Row, mask: Row) -> None:
        check_state(state)
        check_mask(mask)
        write_mask(rules(), state, mask)

    def observe(state: Row, observation: Row) -> None:
        check_state(state)
        check_observation(observation)
        write_observation(rules(), state, observation)

    def random_action(mask: Row, key: random.Key, step: int) -> int:
        check_mask(mask)
        return draw_action(mask, key, step)

    def terminal(state: Row) -> bool:
        check_state(state)
        return bool(rules().terminal(rules().params, state))

    def valid(state: Row) -> bool:
        check_state(state)
        return bool(rules().valid(rules().params, state))

    def player(state: Row) -> int:
        check_state(state)
        return int(rules().player(rules().params, state))

    def row(state: Row) -> int:
        check_state(state)
        if not has_rows:
            raise ValueError("the model does not declare its rows: use fastenv.jitted(fastenv.tables.finite(model))")
        return int(rules().row(rules().params, state))

    makers = new_state, new_mask, new_observation
    return [*makers, reset, step, legal, observe, random_action, terminal, valid, player, row]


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
