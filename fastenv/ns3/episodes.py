"""Which episode each lane plays next. This outlives the processes, so a copy goes on with the same run numbers."""

import os
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

from gymnasium.error import ClosedEnvironmentError, ResetNeeded

from fastenv import checks
from fastenv.ns3 import building, fields, settings
from fastenv.ns3.bridge import Bridge, Options
from fastenv.ns3.building import Source
from fastenv.ns3.errors import SimulationError
from fastenv.ns3.settings import Start
from fastenv.ns3.streams import Stream

MOST_ENVS = 1000


class Keywords(TypedDict, total=False):
    """What `Env` and `VectorEnv` both take. docs/ns3.md explains each."""

    settings: settings.Settings | Sequence[settings.Settings] | None
    seed: int | None
    max_episode_steps: int | None
    truncate_at_end: bool
    timeout: float | None
    exit_timeout: float
    output: bool
    cwd: Source | None
    on_stream: Callable[[Stream], object] | None


def checked_options(
    program: Source | Sequence[Source] | None,
    count: int,
    attach: str | bool,
    /,
    *,
    max_episode_steps: int | None = None,
    truncate_at_end: bool = False,
    timeout: float | None = None,
    exit_timeout: float = 10.0,
    output: bool = True,
    cwd: Source | None = None,
    on_stream: Callable[[Stream], object] | None = None,
) -> Options:
    count = checks.whole_number("num_envs", count, 1, MOST_ENVS)
    if program is None and not attach:
        raise TypeError("name the scenario: its program, its source, or a bundled one such as 'a-plus-b'")
    if not (folder := Path(cwd or ".").absolute()).is_dir():
        raise NotADirectoryError(f"cwd is {os.fspath(folder)!r}, which is not a folder")
    if on_stream is not None and not callable(on_stream):
        raise TypeError(f"on_stream must be a function, not {on_stream!r}")
    unlimited = max_episode_steps is None or max_episode_steps == -1
    return Options(
        count=count,
        cwd=folder,
        output=bool(output),
        attach=attach,
        timeout=None if timeout is None else checks.real_number("timeout", timeout, 0.001),
        exit_timeout=min(checks.real_number("exit_timeout", exit_timeout, 0), 1e6),
        max_episode_steps=None if unlimited else checks.whole_number("max_episode_steps", max_episode_steps, 1),
        truncate_at_end=bool(truncate_at_end),
        on_stream=on_stream,
        program=None if program is None else building.program_of(program),
    )


class Episodes:
    """`bridge` is None in a copy, until its first reset."""

    def __init__(self, options: Options, chosen: Any, seed: int | None) -> None:
        self.options, self.closed = options, False
        self.settings = settings.for_each(chosen, options.count)
        seeds = settings.take_seeds(self.settings)
        if seed is not None:
            seeds = [checks.seed_or_entropy(seed) + lane for lane in range(options.count)]
        self._seeds, self._entropy, self._played = seeds, checks.seed_or_entropy(None), [0] * options.count
        self._arguments = [settings.arguments(each) for each in self.settings]
        self.__setstate__({})
        bridge = self.connected()
        self.observation_space = fields.space_of(bridge.observation_tree)
        self.action_space = fields.space_of(bridge.action_tree)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in ("bridge", "lock", "_finalizer")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.bridge: Bridge | None = None
        self.lock = threading.Lock()
        self._ahead: Start | None = None
        self._unproven: dict[int, tuple[dict[str, Any], bytes]] = {}  # what new settings have replaced

    def connected(self) -> Bridge:
        self.require_open()
        if self.bridge is None or not self.bridge.is_open:
            bridge = Bridge(self.options)
            self._finalizer = weakref.finalize(self, bridge.close)
            self._ahead = self._next(0)
            try:
                bridge.connect(self._ahead)
            except BaseException:
                self._finalizer()
                raise
            self.bridge = bridge
        return self.bridge

    def require_open(self) -> None:
        if self.closed:
            raise ClosedEnvironmentError("the environment is closed")

    @property
    def started(self) -> bool:
        return self.bridge is not None and self.bridge.is_open and self._ahead is None

    def restart(self, seeds: Mapping[int, int | None], options: Mapping[str, Any] | None) -> None:
        """Start an episode in each of these lanes, with a reset's seeds and options."""
        self.require_open()
        changes = settings.changes(options, self.options.count)
        runs = settings.take_seeds(changes)
        changed = {lane: self.settings[lane] | changes[lane] for lane in seeds}
        arguments = {lane: settings.arguments(each) for lane, each in changed.items()}
        self.connected()
        self._forget_proven()
        for lane, seed in seeds.items():
            self._unproven.setdefault(lane, (self.settings[lane], self._arguments[lane]))
            self.settings[lane], self._arguments[lane] = changed[lane], arguments[lane]
            if (seed := runs[lane] if seed is None else seed) is not None:
                self._seeds[lane], self._played[lane] = seed, 0
            self._begin(lane, keep_outcome=False)

    def autoreset(self, lane: int, keep_outcome: bool) -> None:
        self._unproven.pop(lane, None)
        self._begin(lane, keep_outcome)
        self.connected().warn_of_spoiled_endings()

    def attend(self, bridge: Bridge) -> list[int]:
        """As the bridge does. If a scenario fails to start, new settings that none started with are taken back."""
        try:
            return bridge.attend()
        except SimulationError as error:
            self._forget_proven()
            if error.env_id in self._unproven:
                refused = self.settings[error.env_id]
                for lane in [lane for lane in self._unproven if self.settings[lane] == refused]:
                    self.settings[lane], self._arguments[lane] = self._unproven.pop(lane)
            raise

    def refusal(self, lane: int) -> Exception:
        """Why this lane takes no action now."""
        self.require_open()
        if self.bridge is None or not self.started:
            return ResetNeeded("call reset() before step()")
        lib, phase = self.bridge.lib, self.bridge.phases[lane]
        if self.options.count == 1:
            name, reset = "the simulation", "call reset()"
        else:
            name, reset = f"simulation {lane}", 'call reset(options={"reset_mask": mask})'
        if phase == lib.FE_ENDED:
            return ResetNeeded(f"the episode of {name} has ended: {reset} first")
        if phase in (lib.FE_FAILED, lib.FE_UNSTARTED):
            return ResetNeeded(f"{name} has failed, or its reset did not finish: {reset} first")
        collect = "" if self.options.count == 1 else "collect it with recv(), or "
        return ResetNeeded(f"the last result of {name} has not been received: {collect}{reset}")

    def close(self) -> None:
        self.closed = True
        if self.bridge:
            self._finalizer()
            self.bridge = None

    def _begin(self, lane: int, keep_outcome: bool) -> None:
        bridge, start = self.connected(), self._next(lane)
        # The episode that told the spaces need not start again.
        if lane or start != self._ahead:
            bridge.begin(lane, start)
        self._ahead = None
        self._played[lane] += 1
        if not keep_outcome:
            bridge.rewards[lane] = bridge.terminated[lane] = bridge.truncated[lane] = 0

    def _next(self, lane: int) -> Start:
        seed, episode, arguments = self._seeds[lane], self._played[lane], self._arguments[lane]
        if seed is not None:
            return Start(settings.run_number(seed, episode), -1, arguments)
        # With no seed from Python, one that the scenario sets repeats the whole sequence of episodes.
        return Start(settings.run_number(self._entropy + lane, episode), settings.run_number(lane, episode), arguments)

    def _forget_proven(self) -> None:
        bridge = self.bridge
        self._unproven = {lane: old for lane, old in self._unproven.items() if bridge and not bridge.has_observed(lane)}
