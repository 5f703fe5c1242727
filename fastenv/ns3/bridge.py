"""The shared memory of a batch of simulations, and the processes in its lanes."""

import functools
import os
import threading
import warnings
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from fastenv import checks
from fastenv.ns3 import errors, fields, launchers, native, streams
from fastenv.ns3.actions import Actions
from fastenv.ns3.options import Options
from fastenv.ns3.settings import Start

_BUSY_GRACE = 0.05  # seconds for a simulation in mid-step to reach its next Notify(), and stop cleanly there


class Bridge:
    """The arrays are the C side's, with one element for each lane. `ids` names the lanes of a send or a receive.

    `finals` has the last observation and info of each lane that restarted before its result was received.
    """

    def __init__(self, options: Options) -> None:
        self.ffi, self.lib, self.values = native.load()
        self.options, self.is_open, count = options, False, options.count
        self.phases, self.rewards = np.zeros(count, np.uint8), np.zeros(count, np.float32)
        self.terminated, self.truncated = np.zeros(count, np.bool_), np.zeros(count, np.bool_)
        self.ids, self._queue = np.zeros(count, np.int64), np.zeros(count, np.int64)
        self._courses = self.ffi.new("fe_course[]", count)
        self.agent = self.ffi.new("fe_agent *", self._agent_fields())
        weakref.finalize(self, _free, self.lib, self.agent, self._courses).atexit = False
        self.text = functools.partial(self.values.text, int(self.ffi.cast("uintptr_t", self.agent)))
        self.finals: dict[int, tuple[Any, dict[str, Any]]] = {}
        presume_dead = functools.partial(self.lib.fe_presume_dead, self.agent)
        self._launcher: launchers.Launcher
        if options.attach or not options.program:
            self._launcher = launchers.ByHand(presume_dead, options.program, options.attach)
        else:
            self._launcher = launchers.Forks(presume_dead, options.program, options.cwd, options.output)
        # It has no name, so nothing is left once its last user has gone.
        self._file = os.memfd_create("fastenv-ns3")
        self._header: Any = None
        self.copy: Any = None  # keeps alive what `agent.copy` points to
        self.is_open, self._spoiled = True, 0
        _OPEN.add(self)

    def connect(self, start: Start) -> None:
        """Start an episode in lane 0, and learn the spaces from it."""
        count = self.options.count
        os.fchmod(self._file, 0o600)
        os.ftruncate(self._file, size := self.lib.fe_control_size(count))
        self._control = self.agent.control = self._map(size)
        self._header = header = self.ffi.cast("fe_header *", self._control)
        header.lanes, header.roomy = count, count < len(os.sched_getaffinity(0))
        header.widens_integers = self.options.widens_integers
        header.exit_timeout_ns = _nanoseconds(self.options.exit_timeout)
        if not self.lib.fe_open(self.agent):
            raise MemoryError
        self.begin(0, start)
        while not (size := self.lib.fe_await_spaces(self.agent)):
            self.attend()
        needed = 6 * count * (header.observation_size + header.action_size)  # the spaces' bounds take most
        checks.require_memory(needed, f"the observations and actions of {count:,} simulations", "use fewer")
        self.observation_size = header.observation_size
        self._whole = self.agent.file = self._map(size)
        self.lib.fe_connect(self.agent)
        memory = self.ffi.buffer(self._whole, size)
        description = memory[header.json_offset : header.json_offset + header.json_size]
        self.observation_tree, self.action_tree = fields.parse(description)
        self.observations = fields.in_batch(self.observation_tree, memory, header.batch_offset, count)
        self.actions = Actions(self.action_tree, count, header.action_size)
        self.agent.actions = self.ffi.from_buffer(self.actions.records)

    def reader(self, lane: int, copy: bool) -> Callable[[], Any]:
        """A function that returns the lane's observation."""
        return functools.partial(self.values.take, fields.row_of(self.observation_tree, self.observations, lane, copy))

    @property
    def pids(self) -> list[int | None]:
        return [self._lane(lane).pid or None for lane in range(self.options.count)]

    @property
    def run_numbers(self) -> list[int | None]:
        return [self._lane(lane).run if self.has_observed(lane) else None for lane in range(self.options.count)]

    def has_observed(self, lane: int) -> bool:
        return bool(self._courses[lane].ticket) and not self._courses[lane].first

    def has_stepped(self, lane: int) -> bool:
        return self._courses[lane].age > 0

    def warn_of_spoiled_endings(self) -> None:
        if self._header and self._header.spoiled != self._spoiled:
            self._spoiled = self._header.spoiled
            ending = errors.ending(os.waitstatus_to_exitcode(self._header.spoiled_status))
            advice = "its files may be incomplete. If it needs longer to write them, raise exit_timeout"
            warnings.warn(f"a simulation {ending} after its episode, so {advice}", RuntimeWarning, stacklevel=2)

    @property
    def pending(self) -> int:
        """How many results are still to be received."""
        lib, phases = self.lib, self.phases
        return int(np.count_nonzero((phases >= lib.FE_STARTING) & (phases <= lib.FE_ARRIVED) | (phases >= lib.FE_HELD)))

    def begin(self, lane: int, start: Start) -> None:
        grace = self._grace(lane)
        # Until the request is sent, an interrupt leaves a lane that asks for a reset, and not one that waits for ever.
        self.lib.fe_abandon(self.agent, lane, self.lib.FE_UNSTARTED)
        self._launcher.prepare()
        try:
            self._request(lane, self.lib.fe_begin(self.agent, lane), grace, start)
        except BaseException:
            self.lib.fe_abandon(self.agent, lane, self.lib.FE_UNSTARTED)
            raise

    def attend(self) -> list[int]:
        """Between two waits: hand over the streams, raise one failure, or else return the lanes that are held."""
        if not self.is_open:
            raise errors.SimulationError("the environment was closed while it waited")
        self._launcher.check()
        if self.options.on_stream:
            for lane in range(self.options.count):
                self._take_stream(lane)
        lanes = np.flatnonzero(self.phases >= self.lib.FE_HELD).tolist()
        for lane in lanes:
            if self.phases[lane] != self.lib.FE_HELD:
                raise self._failure(lane)
        self.agent.attention = bool(lanes)
        return lanes

    def info(self, lane: int) -> dict[str, Any]:
        stream = self._take_stream(lane)
        info = {"info": self.text(lane)}
        return info if stream is None else info | {"stream": stream}

    def close(self, lock: "threading.RLock") -> None:
        """`lock` is held by any thread that uses the bridge."""
        if not self.is_open:
            return
        self.is_open = False
        # A thread in the C side soon leaves it, and sees this. One that takes longer waits for its user.
        is_held = lock.acquire(timeout=1)
        try:
            for lane in np.flatnonzero([course.ticket for course in self._courses]).tolist():
                self._stop(lane, self._grace(lane), self.lib.FE_UNSTARTED)
            # The spare process keeps the time, and the simulations may have to take turns on one core.
            self._launcher.close(min((self.options.exit_timeout + 1) * (self.options.count + 1), 1e6))
        finally:
            os.close(self._file)
            if is_held:
                lock.release()
        self.warn_of_spoiled_endings()

    def disown(self) -> None:
        if self.is_open:
            self.is_open = False
            self.phases[:] = self.lib.FE_UNSTARTED
            self._launcher.disown()
            os.close(self._file)

    def _agent_fields(self) -> dict[str, Any]:
        options, pointer = self.options, self._pointer
        return {
            "count": options.count,
            "step_limit": options.max_episode_steps or 0,
            "timeout_ns": 0 if options.timeout is None else max(1, _nanoseconds(options.timeout)),
            "truncates_at_end": options.truncate_at_end,
            "holds_endings": options.autoreset_mode is AutoresetMode.SAME_STEP,
            "restarts_on_send": options.autoreset_mode is AutoresetMode.NEXT_STEP,
            "hands_over_streams": options.on_stream is not None,
            "courses": self._courses,
            "phases": pointer("uint8_t", self.phases),
            "rewards": pointer("float", self.rewards),
            "terminated": pointer("bool", self.terminated),
            "truncated": pointer("bool", self.truncated),
            "queue": pointer("int64_t", self._queue),
            "ids": pointer("int64_t", self.ids),
        }

    def _pointer(self, element: str, array: NDArray[Any]) -> Any:
        return self.ffi.cast(f"{element} *", array.ctypes.data)

    def _map(self, size: int) -> Any:
        """Unmapped with the last array over it. Python's `mmap` would hold a descriptor until then."""
        memory = self.lib.fe_map(self._file, size)
        if not memory:
            raise OSError(f"cannot map {size:,} bytes of shared memory: {os.strerror(self.ffi.errno)}")
        unmap = self.lib.fe_unmap
        return self.ffi.gc(self.ffi.cast("char *", memory), lambda start: unmap(start, size))

    def _lane(self, lane: int) -> Any:
        return self.lib.fe_lane_at(self._header, lane)

    def _grace(self, lane: int) -> float:
        busy = self.phases[lane] in (self.lib.FE_STARTING, self.lib.FE_RUNNING)
        return _BUSY_GRACE if busy else self.options.exit_timeout

    def _request(self, lane: int, ticket: int, grace: float, start: Start) -> None:
        request = self.ffi.new("fe_request *", [lane, ticket, start.run, start.run_offset, _nanoseconds(grace)])
        self._launcher.request(self.ffi.buffer(request)[:] + start.arguments, self._file)

    def _stop(self, lane: int, grace: float, phase: int) -> None:
        self.lib.fe_abandon(self.agent, lane, phase)
        if isinstance(self._launcher, launchers.Forks):
            self._request(lane, 0, grace, Start())

    def _take_stream(self, lane: int) -> streams.Stream | None:
        """What the lane has streamed, unless the user's callback takes it."""
        course = self._courses[lane]
        if not course.stream.size:
            return None
        text = self.ffi.unpack(course.text.data, course.streamed_text) if course.streamed_text else b""
        memory = self.ffi.buffer(course.stream.data, course.stream.size)
        stream = streams.parse(lane, self.observation_tree, self.observation_size, memory, text)
        self.lib.fe_forget_stream(self.agent, lane)
        if self.options.on_stream is None:
            return stream
        self.options.on_stream(stream)
        return None

    def _failure(self, lane: int) -> errors.SimulationError:
        lib, shared, phase = self.lib, self._lane(lane), self.phases[lane]
        program = self.options.program.name if self.options.program else "the scenario"
        name = program if self.options.count == 1 else f"simulation {lane} of {program}"
        if phase == lib.FE_STUCK:
            advice = "reset it to go on, or raise `timeout`"
            message = f"{name} gave no observation for {self.options.timeout:g} s, and was stopped: {advice}"
            error: errors.SimulationError = errors.SimulationTimeout(message, lane)
        elif phase == lib.FE_FLOODED:
            message = f"{name} sent more than 2 GB in one step: pass on_stream= to take a stream as it comes"
            error = errors.SimulationError(message, lane)
        else:
            status = None if shared.wait_status == lib.FE_UNKNOWN_STATUS else shared.wait_status
            stderr = self.ffi.buffer(shared.tail)[: shared.tail_size].decode(errors="replace")
            error = errors.death(name, lane, status, stderr, phase == lib.FE_DIED_EARLY, self._launcher.unseen)
        self._stop(lane, 0, lib.FE_FAILED)
        return error


def _nanoseconds(seconds: float) -> int:
    return min(round(seconds * 1e9), 2**62)


def _free(lib: Any, agent: Any, _courses: Any) -> None:
    lib.fe_free(agent)


def _disown_all() -> None:
    for bridge in _OPEN:
        bridge.disown()


_OPEN: "weakref.WeakSet[Bridge]" = weakref.WeakSet()
os.register_at_fork(after_in_child=_disown_all)
