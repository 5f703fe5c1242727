"""Which episode each lane plays next. This outlives the processes, so a copy goes on with the same run numbers."""

import weakref
from collections.abc import Mapping
from typing import Any

from gymnasium.error import ClosedEnvironmentError, ResetNeeded

from fastenv import checks
from fastenv.ns3 import fields, settings
from fastenv.ns3.bridge import Bridge
from fastenv.ns3.errors import SimulationError
from fastenv.ns3.options import Options
from fastenv.ns3.settings import Start
from fastenv.turns import Turn


class Episodes:
    """`bridge` is None in a copy, until its first reset. Whoever uses it holds `lock`."""

    def __init__(self, options: Options) -> None:
        self.options, self.closed = options, False
        self.settings, runs = settings.without_seeds(options.settings)
        self._seeds = runs if options.seed is None else [options.seed + lane for lane in range(options.count)]
        self._entropy, self._played = checks.seed_or_entropy(None), [0] * options.count
        self.__setstate__({})
        bridge = self.connected()
        self.observation_space = fields.space_of(bridge.observation_tree)
        self.action_space = fields.space_of(bridge.action_tree)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in ("bridge", "lock", "_finalizer")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.bridge: Bridge | None = None
        self.lock = Turn()  # re-entrant, as `on_stream` or a signal's handler may close the environment
        self._ahead: Start | None = None
        self._unproven: dict[int, dict[str, Any]] = {}  # what new settings have replaced

    def connected(self) -> Bridge:
        self.require_open()
        if self.bridge is None or not self.bridge.is_open:
            bridge = Bridge(self.options)
            self._finalizer = weakref.finalize(self, bridge.close, self.lock)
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

    def restart(self, seeds: Mapping[int, int | None], options: Mapping[str, Any] | None) -> Bridge:
        """Start an episode in each of these lanes, with a reset's seeds and options."""
        self.require_open()
        changes, runs = settings.without_seeds(settings.changes(options, self.options.count))
        changed = {lane: settings.checked(self.settings[lane] | changes[lane]) for lane in seeds}
        bridge = self.connected()
        self._forget_proven()
        for lane, seed in seeds.items():
            self._unproven.setdefault(lane, self.settings[lane])
            self.settings[lane] = changed[lane]
            if (seed := runs[lane] if seed is None else seed) is not None:
                self._seeds[lane], self._played[lane] = seed, 0
            bridge.finals.pop(lane, None)
            self._begin(lane, keep_outcome=False)
        return bridge

    def autoreset(self, lane: int, keep_outcome: bool) -> None:
        self._unproven.pop(lane, None)
        self._begin(lane, keep_outcome)
        self.connected().warn_of_spoiled_endings()

    def receive(self, bridge: Bridge, least: int, most: int, status: int | None = None) -> int:
        """Wait for `least` results, and return how many came. `status` is that of a wait that has begun."""
        count = bridge.lib.fe_receive(bridge.agent, least, most) if status is None else status
        while count < 0:
            for lane in self._attend(bridge):
                bridge.finals[lane] = bridge.reader(lane, copy=True)(), bridge.info(lane)
                self.autoreset(lane, keep_outcome=True)
            if bridge.pending < least:
                self.require_open()
                raise ResetNeeded(
                    f"recv() waits for {least} results, but {bridge.pending} are due: send() or async_reset() first"
                )
            count = bridge.lib.fe_receive(bridge.agent, least, most)
        return count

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

    def _attend(self, bridge: Bridge) -> list[int]:
        """As the bridge does. If a scenario fails to start, new settings that none started with are taken back."""
        try:
            return bridge.attend()
        except SimulationError as error:
            self._forget_proven()
            if error.env_id in self._unproven:
                refused = self.settings[error.env_id]
                for lane in [lane for lane in self._unproven if self.settings[lane] == refused]:
                    self.settings[lane] = self._unproven.pop(lane)
            raise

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
        seed, episode, arguments = self._seeds[lane], self._played[lane], settings.arguments(self.settings[lane])
        if seed is not None:
            return Start(settings.run_number(seed, episode), -1, arguments)
        # With no seed from Python, one that the scenario sets repeats the whole sequence of episodes.
        return Start(settings.run_number(self._entropy + lane, episode), settings.run_number(lane, episode), arguments)

    def _forget_proven(self) -> None:
        bridge = self.bridge
        self._unproven = {lane: old for lane, old in self._unproven.items() if bridge and not bridge.has_observed(lane)}
