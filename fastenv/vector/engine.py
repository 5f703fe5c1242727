"""A batch of environments, apart from Gymnasium's conventions: seeds, result arrays and errors."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from numpy.typing import NDArray

from fastenv import backend, checks, conventions
from fastenv.backend import Constant, actions
from fastenv.backend.arguments import Unchecked
from fastenv.backend.forking import make_lock
from fastenv.backend.simd import aligned_zeros
from fastenv.backend.threads import thread_count
from fastenv.model import Model, random
from fastenv.vector import frame
from fastenv.vector.direct import Direct
from fastenv.vector.packed import Packed
from fastenv.vector.sharing import SharedStep

MOST_ENVS = 2**30
_MOST_WORK_WITH_GIL = 2**13  # for a shorter step, winning the GIL back can take far longer than the step
_LEAST_ALIGNED_ENVS = 2**10
Seeding = tuple[NDArray[np.bool_], NDArray[np.uint64]]  # which environments have a seed, and the seeds


class Engine:
    """Results are new arrays, as far as the caller can tell.

    Allocating them would take longer than a small step. So two sets take turns, and the kernel writes to
    a set only if nothing else refers to it any more. With `copy=False` there is one set, and no check.
    """

    _spare: tuple[NDArray[Any], ...]
    _handed_out: tuple[NDArray[Any], ...]
    _step: Callable[..., int]
    _stages: int

    def __init__(self, model: Model, count: int, limit: int, mode: int, copy: bool, threads: int | None = None) -> None:
        backend.rules(model)
        self.model, self.limit, self.mode, self.copy, self.threads = model, limit, mode, copy, threads
        self.count = checks.whole_number("num_envs", count, 1, MOST_ENVS)
        checks.require_memory(size_of(model, self.count, mode), f"{self.count:,} environments", "use fewer")
        self._layout = results_layout(model, self.count, mode)
        self.stepper = Packed.of(model, self.count, limit, mode) or Direct.of(model, self.count, limit)
        padded = -(-self.count // frame.SPAN) * frame.SPAN
        self.low, self.high = aligned_zeros(padded, np.uint32), aligned_zeros(padded, np.uint32)
        self.started, self._everyone = False, np.ones(padded, np.bool_)
        self._connect()

    def __reduce__(self) -> tuple[Any, ...]:
        """The padding and the choice of stepper depend on the processor, so neither is saved."""
        with self._without_steps():
            parts = self.low, self.high, self.stepper.states, self.stepper.envs.age, self.stepper.ended
            saved = [part[: self.count].copy() for part in parts] if self.started else None
        return Engine, (self.model, self.count, self.limit, self.mode, self.copy, self.threads), saved

    def __setstate__(self, saved: list[NDArray[Any]]) -> None:
        self.low[: self.count], self.high[: self.count], *episodes = saved
        self.stepper.restore(*episodes)
        self.started, self._step = True, self._compiled_step

    @property
    def states(self) -> NDArray[Any]:
        with self._without_steps():
            if not self.started:
                raise ResetNeeded("there are no states yet: call reset() first")
            return self.stepper.states

    def step(self, given: Any) -> list[Any]:
        """The arrays of a `Results` or `SameStepResults`."""
        results = self._spare
        held = [*results]  # from here on, a step on another thread finds these arrays in use
        status = self._step(self._world, self._frame, self._envs, results, self._stages, given)
        if status:
            results = self._retry(status, results, given)
            held = [*results]
        self._spare, self._handed_out = self._handed_out, results
        return held

    def reset(self, seeding: Seeding | None, chosen: NDArray[np.bool_] | None) -> Any:
        """Start the next episode of each chosen environment, or the first of its seed if it has one. None is all."""
        with self._without_steps() if seeding else self.lock:
            if seeding or not self.started:
                set_keys(self.low[: self.count], self.high[: self.count], self.started, seeding, chosen)
            results = self._frame.results_template._make(self._allocate() if self.copy else self._spare)
            padded = self._everyone if chosen is None else np.concatenate((chosen, self._everyone[self.count :]))
            if self._reset(self._world, self._frame, self._envs, results, padded):
                raise self.stepper.error(None)  # type: ignore[union-attr]
            self.started, self._step = True, self._compiled_step
            return results

    @contextlib.contextmanager
    def _without_steps(self) -> Iterator[None]:
        """For work that takes more than one call. A step that holds the GIL takes no lock, unless it is made to."""

        def wait(*arguments: Any) -> int:
            with self.lock:
                return (self._compiled_step if self.started else _refuse_to_step)(*arguments)

        with self.lock:
            self._step = wait
            yield
            if self.started:
                self._step = self._compiled_step

    def _connect(self) -> None:
        """Compile the kernels, and make their arguments."""
        stepper = self.stepper
        template = self._layout._make(self._allocate())
        self._world, self._envs = stepper.world, stepper.envs
        self._frame = frame.Frame(
            mode=Constant(self.mode),
            num_actions=Constant(self.model.num_actions),
            actions=aligned_zeros(len(self.low), np.uint8 if self.model.num_actions <= 256 else np.int32),
            low=self.low,
            high=self.high,
            addresses=actions.addresses(holds_gil=False),
            results_template=template,
            attempt=stepper.attempt,
            finish=stepper.finish,
            keep_final=stepper.keep_final if self.mode == frame.SAME_STEP else stepper.keep_nothing,
        )
        arguments, hold_gil = (self._frame, self._envs), stepper.work <= _MOST_WORK_WITH_GIL
        self._reset = stepper.compile(stepper.reset, *arguments, template, np.zeros(0, np.bool_), hold_gil=hold_gil)
        kernel = stepper.compile(frame.step, *arguments, Unchecked(), 0, Unchecked(), hold_gil=hold_gil)
        self.lock, threads, plain = make_lock(), thread_count(self.threads), hasattr(kernel, "__wrapped__")
        if hold_gil and not plain:  # plain Python lets go of the GIL too
            self._compiled_step, self._frame.addresses[:] = kernel, actions.addresses(holds_gil=True)
        else:
            self._compiled_step = SharedStep(kernel, stepper, self.lock, 1 if plain else threads)
        self._step = _refuse_to_step
        self._stages, self._spare = frame.UNCLAIMED | frame.CLAIM * self.copy, self._allocate()
        self._handed_out = self._allocate() if self.copy else self._spare

    def _allocate(self) -> Any:
        new: Any = np.empty if self.count < _LEAST_ALIGNED_ENVS else aligned_zeros
        return tuple([new(shape, dtype) for shape, dtype in self._layout])

    def _retry(self, status: int, results: Any, given: Any) -> Any:
        if status == frame.RESULTS_IN_USE:
            results = self._allocate()
            status = self._step(self._world, self._frame, self._envs, results, frame.UNCLAIMED, given)
        if status == frame.UNUSUAL_ACTIONS:
            given = actions.checked("actions", given, self.count, self.model.num_actions, self._frame.actions.dtype)
            status = self._step(self._world, self._frame, self._envs, results, frame.UNCLAIMED, given)
        if status == frame.NEEDS_RESET:
            raise conventions.reset_needed(self.stepper.ended)
        if status:
            raise self.stepper.error(given)  # type: ignore[union-attr]
        return results


def size_of(model: Model, count: int, mode: int) -> int:
    state = model.state_width * np.dtype(model.state_dtype).itemsize
    seen = model.observation_size * np.dtype(model.observation_space.dtype).itemsize + model.num_actions
    return count * (64 + 2 * state + seen * (4 if mode == frame.SAME_STEP else 2))


def results_layout(model: Model, count: int, mode: int) -> Any:
    """The shape and dtype of each array of the results."""
    seen = (count, *model.observation_shape), model.observation_space.dtype
    masks, flags = ((count, model.num_actions), np.int8), ((count,), np.bool_)
    arrays: Any = seen, ((count,), np.float32), flags, flags, masks, flags
    if mode != frame.SAME_STEP:
        return frame.Results._make(arrays)
    return frame.SameStepResults._make((*arrays, seen, masks, flags, flags, flags))


def set_keys(low: Any, high: Any, started: bool, seeding: Seeding | None, chosen: NDArray[np.bool_] | None) -> None:
    """Give a chosen environment that has a seed the key just before its first, since a reset moves each key on."""
    if not started and chosen is not None and not chosen.all():
        raise ResetNeeded("the first reset must reset every environment")
    if not started and not (seeding and seeding[0].all()):
        low[:], high[:] = random.lane_keys(checks.seed_or_entropy(None), np.arange(len(low)))
    if seeding:
        anew = seeding[0] if chosen is None else seeding[0] & chosen
        first, high[anew] = random.lane_keys(seeding[1][anew], 0)
        low[anew] = random.later_episode(first, -1)


def _refuse_to_step(*_: Any) -> int:
    raise ResetNeeded("call reset() before step()")
