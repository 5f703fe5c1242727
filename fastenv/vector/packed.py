"""Stepping a finite model through its tables, a vector of environments at a time.

The results are those of `direct`, bit for bit.
"""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv import backend, batch
from fastenv.backend.simd import (
    Lanes,
    aligned_zeros,
    convert,
    lookup,
    span,
    store_bits,
    store_within,
    where,
)
from fastenv.model import Model, random
from fastenv.vector.frame import DISABLED, GO_ON, NEEDS_RESET, NEXT_STEP, SPAN, STEPPED, Frame
from fastenv.vector.packing import Packing, World, packing_of

_BYTES, _WORDS = SPAN, SPAN // 2  # lanes at a time, in stages on bytes and on words


class Envs(NamedTuple):
    limit: int
    slot: NDArray[Any]  # these are as narrow as they can be: large batches are bound by memory
    age: NDArray[Any]


@dataclasses.dataclass
class Packed:
    """The state of the environments, and the kernel that moves them."""

    model: Model
    packing: Packing
    count: int
    envs: Envs

    @classmethod
    def of(cls, model: Model, count: int, limit: int, mode: int) -> "Packed | None":
        """None if the model does not fit."""
        if (packing := packing_of(model, count)) is None:
            return None
        padded, age_type = -(-count // SPAN) * SPAN, np.uint8 if limit < 256 and mode != GO_ON else np.uint32
        slots = aligned_zeros(padded, np.uint8 if len(packing.states) <= 256 else np.uint32)
        return cls(model, packing, count, Envs(limit, slots, aligned_zeros(padded, age_type)))

    @property
    def world(self) -> World:
        return self.packing.world

    @property
    def work(self) -> int:
        return self.count

    @property
    def states(self) -> NDArray[Any]:
        return self.packing.states[self.envs.slot[: self.count]]

    @property
    def ended(self) -> NDArray[np.bool_]:
        return _has_ended(self.envs, self.envs.slot, self.envs.age.astype(np.uint32))[: self.count]

    def restore(self, states: NDArray[Any], age: NDArray[Any], ended: NDArray[np.bool_]) -> None:
        self.envs.slot[: self.count] = 2 * batch.rows(self.model, states) + batch.terminal(self.model, states)
        self.envs.age[: self.count] = age

    def part(self, own: slice) -> "Packed":
        """Some of the environments, in whole vectors and in the same memory."""
        envs = self.envs._replace(slot=self.envs.slot[own], age=self.envs.age[own])
        return Packed(self.model, self.packing, len(range(self.count)[own]), envs)

    def take_back(self) -> None:
        """An attempt moves nothing."""

    def compile(self, kernel: Any, *arguments: Any, hold_gil: bool = False) -> Any:
        return backend.specialise(kernel, self.world, *arguments, hold_gil=hold_gil)

    @staticmethod
    def attempt(world: World, frame: Frame, envs: Envs, out: Any) -> int:
        return NEEDS_RESET if frame.mode == DISABLED and _any_ended(envs, len(out.rewards)) else STEPPED

    @staticmethod
    def finish(world: World, frame: Frame, envs: Envs, out: Any) -> None:
        """In stages, since one loop would need more registers than there are."""
        _move(world, frame, envs, out)
        for group in range(len(envs.slot) // _BYTES):
            at = span(group, _BYTES)
            store_within(out.terminated, at, envs.slot[at] & 1 != 0)
            store_within(out.truncated, at, envs.age[at] >= envs.limit)
        frame.keep_final(world, frame, envs, out)
        _show(world, frame, envs, out)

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
            _restart(world, frame, envs, at, _has_ended(envs, envs.slot[at], envs.age[at]))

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
    slot, low = convert(envs.slot[at], np.uint32), frame.low[at]
    frame.low[at] = low = where(chosen, random.later_episode(low, 1), low)
    source = where(chosen, world.reset_source, slot & 0)  # a reset may have many outcomes to search
    first = world.sampler.pick(world.sampler, source, random.draw(low, frame.high[at], 0, random.OUTCOME))[0]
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
