"""Stepping a small finite model through its tables, a vector of environments at a time.

The results are those of `direct`, bit for bit.
"""

import dataclasses
import weakref
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from fastenv import backend, batch
from fastenv.backend.simd import (
    Lanes,
    Table,
    aligned_zeros,
    convert,
    lookup,
    register_table,
    span,
    store_bits,
    store_within,
    where,
)
from fastenv.model import Model, ModelFault, random
from fastenv.tables import tabulate
from fastenv.tables.sampler import Tree
from fastenv.tables.tabulation import SMALL_CELLS
from fastenv.vector.frame import DISABLED, GO_ON, NEEDS_RESET, NEXT_STEP, SPAN, STEPPED, Frame

_BYTES, _WORDS = SPAN, SPAN // 2  # lanes at a time, in stages on bytes and on words
_MOST_ACTIONS = 32  # a mask is one word
_MOST_ROWS = 128  # a slot is one byte


class World(NamedTuple):
    sampler: Tree
    reset_source: int
    observation: Table  # by slot
    mask: Table  # by slot


class Envs(NamedTuple):
    limit: int
    slot: NDArray[np.uint8]
    age: NDArray[Any]  # as narrow as the limit allows: large batches are bound by memory


@dataclasses.dataclass
class Packed:
    """The state of the environments, and the kernel that moves them."""

    model: Model
    count: int
    envs: Envs

    @classmethod
    def of(cls, model: Model, count: int, limit: int, mode: int) -> "Packed | None":
        """None if the model does not fit."""
        if _world(model) is None:
            return None
        padded, age_type = -(-count // SPAN) * SPAN, np.uint8 if limit < 256 and mode != GO_ON else np.uint32
        return cls(model, count, Envs(limit, aligned_zeros(padded, np.uint8), aligned_zeros(padded, age_type)))

    @property
    def world(self) -> World | None:
        return _world(self.model)

    @property
    def states(self) -> NDArray[Any]:
        return tabulate(self.model).states[self.envs.slot[: self.count]]

    @property
    def ended(self) -> NDArray[np.bool_]:
        return _has_ended(self.envs, self.envs.slot, self.envs.age.astype(np.uint32))[: self.count]

    def restore(self, states: NDArray[Any], age: NDArray[Any], ended: NDArray[np.bool_]) -> None:
        self.envs.slot[: self.count] = 2 * batch.rows(self.model, states) + batch.terminal(self.model, states)
        self.envs.age[: self.count] = age

    def compile(self, kernel: Any, *arguments: Any, hold_gil: bool = False) -> Any:
        return backend.specialise(kernel, self.world, *arguments, hold_gil=hold_gil)

    @staticmethod
    def advance(world: World, frame: Frame, envs: Envs, out: Any) -> int:
        """In stages, since one loop would need more registers than there are."""
        if frame.mode == DISABLED and _any_ended(envs, len(out.rewards)):
            return NEEDS_RESET
        _move(world, frame, envs, out)
        for group in range(len(envs.slot) // _BYTES):
            at = span(group, _BYTES)
            store_within(out.terminated, at, envs.slot[at] & 1 != 0)
            store_within(out.truncated, at, envs.age[at] >= envs.limit)
        frame.keep_final(world, frame, envs, out)
        _show(world, frame, envs, out)
        return STEPPED

    @staticmethod
    def reset(world: World, frame: Frame, envs: Envs, out: Any, chosen: NDArray[np.bool_]) -> int:
        for group in range(len(envs.slot) // _WORDS):
            at = span(group, _WORDS)
            _restart(world, frame, envs, at, chosen[at])
        _show(world, frame, envs, out)
        return STEPPED

    @staticmethod
    def keep_final(world: World, frame: Frame, envs: Envs, out: Any) -> None:
        for group in range(len(envs.slot) // _BYTES):
            at = span(group, _BYTES)
            slot, ended = convert(envs.slot[at], np.uint32), _has_ended(envs, envs.slot[at], envs.age[at])
            store_within(out.final_observations, at, where(ended, lookup(world.observation, slot), 0))
            store_bits(out.final_masks, at, where(ended, lookup(world.mask, slot), 0), frame.num_actions)
            store_within(out.has_final_observation, at, ended)
            store_within(out.has_final_info, at, ended)
            store_within(out.has_final_mask, at, ended)
        for group in range(len(envs.slot) // _WORDS):
            at = span(group, _WORDS)
            ended, low = _has_ended(envs, envs.slot[at], envs.age[at]), frame.low[at]
            frame.low[at] = where(ended, random.later_episode(low, 1), low)
            _restart(world, frame, envs, at, ended)

    @staticmethod
    def keep_nothing(world: World, frame: Frame, envs: Envs, out: Any) -> None:
        pass


def _move(world: World, frame: Frame, envs: Envs, out: Any) -> None:
    for group in range(len(envs.slot) // _WORDS):
        at = span(group, _WORDS)
        slot, age, low = convert(envs.slot[at], np.uint32), convert(envs.age[at], np.uint32), frame.low[at]
        source = (slot >> 1) * frame.num_actions + convert(frame.actions[at], np.uint32)
        if frame.mode == NEXT_STEP:
            ended = _has_ended(envs, slot, age)
            source, age = where(ended, world.reset_source, source), where(ended, 0, age + 1)
            frame.low[at] = low = where(ended, random.later_episode(low, 1), low)
        else:
            age = where(age == random.MAX_STEPS, age, age + 1)
        bits = random.draw(low, frame.high[at], random.clock_at(age), random.OUTCOME)
        following, reward = world.sampler.pick(world.sampler, source, bits)
        if frame.mode == GO_ON:
            following, reward = where(slot & 1 != 0, slot, following), where(slot & 1 != 0, 0, reward)
        envs.slot[at], envs.age[at] = following, age
        store_within(out.rewards, at, reward)


def _restart(world: World, frame: Frame, envs: Envs, at: Lanes, chosen: Lanes) -> None:
    slot, bits = (convert(envs.slot[at], np.uint32), random.draw(frame.low[at], frame.high[at], 0, random.OUTCOME))
    first = world.sampler.pick(world.sampler, (slot & 0) + world.reset_source, bits)[0]
    envs.slot[at], envs.age[at] = where(chosen, first, slot), where(chosen, 0, envs.age[at])


def _show(world: World, frame: Frame, envs: Envs, out: Any) -> None:
    for group in range(len(envs.slot) // _BYTES):
        at = span(group, _BYTES)
        slot = convert(envs.slot[at], np.uint32)
        store_within(out.observations, at, lookup(world.observation, slot))
        store_bits(out.masks, at, lookup(world.mask, slot), frame.num_actions)
        store_within(out.has_mask, at, True)


def _has_ended(envs: Envs, slot: Lanes, age: Lanes) -> Lanes:
    return (slot & 1 != 0) | (age >= envs.limit)


def _any_ended(envs: Envs, count: int) -> bool:
    found = False
    for index in range(count):
        found |= _has_ended(envs, envs.slot[index], np.int64(envs.age[index]))
    return found


_worlds: "weakref.WeakKeyDictionary[Model, World | None]" = weakref.WeakKeyDictionary()


def _world(model: Model) -> World | None:
    if model not in _worlds:
        _worlds[model] = _pack(model)
    return _worlds[model]


def _pack(model: Model) -> World | None:
    space, actions = model.observation_space, model.num_actions
    if model.finite is None or not model.compiled or not isinstance(space, spaces.Discrete):
        return None
    if model.finite.num_rows > min(_MOST_ROWS, SMALL_CELLS // actions) or actions > _MOST_ACTIONS:
        return None
    try:
        table = tabulate(model)
    except ModelFault:  # it is reported if an episode ever gets there
        return None
    first, _, successor, _ = table.transitions
    refuses_an_action = (np.diff(first)[:-1].reshape(-1, actions)[table.live] == 0).any()
    starts_terminal = (successor[first[-2] :] & 1).any()
    seen, states = np.zeros((2, len(table.known)), np.int64), table.states[table.known]
    seen[:, table.known] = (batch.observe(model, states), batch.legal(model, states) @ (1 << np.arange(actions)))
    observation, mask = (register_table(values.astype(np.uint32)) for values in seen)
    if refuses_an_action or starts_terminal or seen.min() < 0 or seen.max() > random.WORD:
        return None
    if observation is None or mask is None or not isinstance(table.sampler, Tree):
        return None
    return World(table.sampler, table.reset_source, observation, mask)
