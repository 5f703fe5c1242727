"""A batch of environments on a GPU, one to a thread, stepped by the functions of `direct`.

A call first waits for every stream of the GPU, and ends by waiting for its own kernels, whose report it needs.
So the caller's streams cannot race with it, whichever they are.
"""

import dataclasses
import threading
from typing import Any, NamedTuple

import numpy as np
from gymnasium.error import ResetNeeded
from numba import cuda
from numpy.typing import NDArray

from fastenv import checks, conventions
from fastenv.backend import Constant
from fastenv.cuda import block, describe_device, exchange, memory
from fastenv.cuda.block import Tally
from fastenv.cuda.launch import BLOCK, Kernel, Report, rules_on_gpu
from fastenv.model import Model
from fastenv.model.rules import Rules, copy_row
from fastenv.vector import direct, engine
from fastenv.vector.direct import Direct, Envs
from fastenv.vector.frame import DISABLED, SAME_STEP

_BAD_ACTION, _NEEDS_RESET = -101, -102  # in place of a fault


class _Frame(NamedTuple):
    """What `direct` reads of the CPU's frame."""

    mode: int
    actions: Any  # checked, and −1 where out of range; for a reset, its mask
    low: Any
    high: Any
    keep_final: Any
    tiled: int  # whether a block's observations and masks fit in its shared memory


class _Shown(NamedTuple):
    observations: NDArray[Any]
    masks: NDArray[np.int8]
    has_mask: NDArray[np.bool_]


class GpuEngine:
    """As `Engine`. The results are arrays of the `library`, or `DeviceArray`s."""

    def __init__(self, model: Model, count: int, limit: int, mode: int, copy: bool, library: str | None) -> None:
        describe_device()  # one that is unpickled may find none
        self._arguments, self._convert = (model, count, limit, mode, copy, library), exchange.converter(library)
        self.model, self.count = model, checks.whole_number("num_envs", count, 1, engine.MOST_ENVS)
        memory.require_memory(engine.size_of(model, self.count, mode), f"{self.count:,} environments", "use fewer")
        self.started, self._lock, self._gpu, self._report = False, threading.Lock(), cuda.gpus.current, Report()
        self._results = engine.results_layout(model, self.count, mode)
        self._lenders = [exchange.Lender(shape, dtype, reuses=not copy) for shape, dtype in self._results]
        states, earlier = (memory.zeros((self.count, model.state_width), model.state_dtype) for _ in range(2))
        actions, age, low, high, ended = (memory.zeros(self.count, kind) for kind in ("i4", "i4", "u4", "u4", "?"))
        self._envs: Any = Envs(limit, states, earlier, age, ended, None)  # type: ignore[arg-type]
        self._room = BLOCK * (model.observation_size * np.dtype(self._results[0][1]).itemsize + model.num_actions)
        self._room *= self._room <= block.SHARED_BYTES
        keep_final = Direct.keep_final if mode == SAME_STEP else Direct.keep_nothing
        self._frame = _Frame(Constant(mode), actions, low, high, keep_final, Constant(self._room > 0))
        self._world = rules_on_gpu(model), self._frame, self._envs
        out = self._lend()[0]
        self._move = Kernel(_move, self._report, *self._world, out, subject=model.name)
        self._settle = Kernel(_settle, self._report, *self._world, out, subject=model.name)
        self._reset = Kernel(_reset, self._report, *self._world, out, subject=model.name)
        self._takers: dict[Any, Kernel] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        with self._lock, self._gpu:
            return GpuEngine, self._arguments, [array.read() for array in self._kept] if self.started else None

    def __setstate__(self, saved: list[NDArray[Any]]) -> None:
        for array, values in zip(self._kept, saved, strict=True):
            array.write(values)
        self.started = True

    @property
    def states(self) -> NDArray[Any]:
        with self._lock, self._gpu:
            if not self.started:
                raise ResetNeeded("there are no states yet: call reset() first")
            return self._envs.states.read()

    def step(self, actions: Any) -> Any:
        with self._lock, self._gpu:
            if not self.started:
                raise ResetNeeded("call reset() before step()")
            given = exchange.borrowed("actions", actions, self.count)
            if given is None:
                self._frame.actions.write(checks.action_array("actions", actions, self.count, self.model.num_actions))
            elif given.dtype.kind not in "iu":
                raise TypeError(f"actions must be integers, not {given.dtype}")
            out, lent = self._lend()
            if given is not None:
                self._take(given, self._frame.actions, self.model.num_actions)
            self._move.launch(self.count, *self._world, out)
            self._settle.launch(self.count, *self._world, out, shared_bytes=self._room)
            news = self._report.read()
            if news.fault == _NEEDS_RESET:
                raise conventions.reset_needed(self._envs.ended.read())
            if news.fault == _BAD_ACTION and given is not None:
                self._take(given, whole := memory.empty(self.count, given.dtype), 0)
                checks.action_array("actions", whole.read(), self.count, self.model.num_actions)
            if news.fault:
                raise direct.fault_error(self.model, news.fault, news.thread, self._frame.actions.read())
        return self._converted(lent)

    def reset(self, seeding: engine.Seeding | None, chosen: NDArray[np.bool_] | None) -> Any:
        with self._lock, self._gpu:
            low, high = self._frame.low.read(), self._frame.high.read()
            engine.set_keys(low, high, self.started, seeding, chosen)
            chosen = np.ones(self.count, np.bool_) if chosen is None else chosen
            for array, values in ((self._frame.low, low), (self._frame.high, high), (self._frame.actions, chosen)):
                array.write(values)
            out, lent = self._lend()
            self._restart(out)
        return self._converted(lent)

    def reset_in_place(self, mask: Any) -> Any:
        """A reset with no seeds, if the mask is on the GPU. Else None."""
        with self._lock, self._gpu:
            if (given := exchange.borrowed("reset_mask", mask, self.count)) is None:
                return None
            if given.dtype != np.bool_:
                raise TypeError(f"reset_mask must be boolean, not {given.dtype}")
            if not self.started:
                raise ResetNeeded("the first reset must reset every environment, with no reset_mask")
            out, lent = self._lend()
            self._take(dataclasses.replace(given, dtype=np.dtype(np.uint8)), self._frame.actions, 0)
            self._restart(out)
        return self._converted(lent)

    @property
    def _kept(self) -> list[memory.Array]:
        return [self._frame.low, self._frame.high, self._envs.states, self._envs.age, self._envs.ended]

    def _lend(self) -> tuple[Any, Any]:
        """The results as the kernels see them, and as the caller will. What read their memory before has ended."""
        arrays, lent = zip(*(lender.lend() for lender in self._lenders), strict=True)
        cuda.synchronize()
        return self._results._make(arrays), self._results._make(lent)

    def _take(self, source: memory.Array, target: memory.Array, limit: int) -> None:
        if (kinds := (source.dtype, target.dtype)) not in self._takers:
            self._takers[kinds] = Kernel(_take, self._report, source, target, limit)
        self._takers[kinds].launch(self.count, source, target, limit)

    def _restart(self, out: Any) -> None:
        self._reset.launch(self.count, *self._world, out, shared_bytes=self._room)
        if (news := self._report.read()).fault:
            raise direct.fault_error(self.model, news.fault, news.thread, None)
        self.started = True

    def _converted(self, lent: Any) -> Any:
        return lent._make(map(self._convert, lent))


def _take(report: Tally, source: NDArray[Any], target: NDArray[Any], limit: int) -> None:
    """Copy integers. With a limit, −1 stands for any that is not from 0 up to it."""
    index = block.thread_number()
    if index < len(target):
        target[index] = source[index]
        if limit and not 0 <= np.int64(source[index]) < limit:
            target[index] = -1


def _move(report: Tally, rules: Rules, frame: Any, envs: Envs, out: Any) -> None:
    index = block.thread_number()
    if index >= len(envs.states):
        return
    if frame.actions[index] < 0 or (frame.mode == DISABLED and envs.ended[index]):
        copy_row(envs.states[index], envs.earlier[index])
        block.note_fault(report, _BAD_ACTION if frame.actions[index] < 0 else _NEEDS_RESET)
    else:
        block.note_fault(report, direct.move(rules, frame, envs, out, index))


def _settle(report: Tally, rules: Rules, frame: Any, envs: Envs, out: Any) -> None:
    """A kernel of its own, since a fault in any environment takes back the step of all."""
    index = block.thread_number()
    if index < len(envs.states):
        if report[block.FAULT] == block.NO_FAULT:
            direct.settle(rules, frame, envs, out, index)
        else:
            copy_row(envs.earlier[index], envs.states[index])
    _show(rules, frame, envs, out)


def _reset(report: Tally, rules: Rules, frame: Any, envs: Envs, out: Any) -> None:
    index = block.thread_number()
    if index < len(envs.states) and frame.actions[index]:
        block.note_fault(report, direct.restart(rules, frame, envs, index))
    _show(rules, frame, envs, out)


def _show(rules: Rules, frame: Any, envs: Envs, out: Any) -> None:
    """Threads that wrote their rows straight to the results would not coalesce, so a block gathers its rows first."""
    index, lane = block.thread_number(), block.lane_number()
    own = slice(index - lane, index - lane + BLOCK)
    observations, masks = out.observations[own], out.masks[own]
    if frame.tiled:
        masks = block.shared(0, masks.shape, masks)
        observations = block.shared(BLOCK * masks.shape[1], observations.shape, observations)
    if index < len(envs.states):
        direct.show(rules, envs.states[index], _Shown(observations, masks, out.has_mask[own]), lane)
    if frame.tiled:
        block.copy_together(observations, out.observations[own])
        block.copy_together(masks, out.masks[own])
