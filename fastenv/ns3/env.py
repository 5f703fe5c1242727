"""One simulation as a Gymnasium Env."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Unpack

import gymnasium

from fastenv import checks
from fastenv.ns3 import actions, fields, overlap
from fastenv.ns3.bridge import Bridge
from fastenv.ns3.building import Source
from fastenv.ns3.episodes import Episodes, Keywords, checked_options

_BOUND = ("_bridge", "_exchange", "_write", "_observe", "_reward", "_lock")


class Env(gymnasium.Env[Any, Any]):
    """Each episode is a new process of `program`: an executable, or anything that `build` takes.

    With `copy=False`, an observation is a view of the shared memory, which the next step overwrites.
    With `attach`, you start each episode's process yourself. docs/ns3.md lists the other keywords.
    """

    _avoids_uint64 = False
    _bridge: Bridge | None
    _exchange: Any
    _observe: Any

    def __init__(
        self,
        program: Source | Sequence[Source] | None = None,
        *,
        copy: bool = True,
        attach: str | bool = False,
        **keywords: Unpack[Keywords],
    ) -> None:
        settings, seed = keywords.pop("settings", None), keywords.pop("seed", None)
        options = checked_options(program, 1, attach, **keywords)  # type: ignore[misc]
        self._episodes = Episodes(dataclasses.replace(options, avoids_uint64=self._avoids_uint64), settings, seed)
        self.observation_space, self.action_space = self._episodes.observation_space, self._episodes.action_space
        self.copy = copy
        self._unbind()

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in _BOUND}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._unbind()

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self._episodes.settings[0])

    @property
    def run_number(self) -> int | None:
        """ns-3's run number in this episode."""
        return self._episodes.bridge.run_numbers[0] if self._episodes.bridge else None

    @property
    def pid(self) -> int | None:
        """Of this episode's process, while it runs."""
        return self._episodes.bridge.pids[0] if self._episodes.bridge else None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """`options` are settings, which hold from now on unless the scenario fails to start with them."""
        seed = None if seed is None else checks.seed_or_entropy(seed)
        with self._lock:
            self._episodes.restart({0: seed}, options)
            super().reset(seed=seed)
            bridge = self._bind(self._episodes.connected())
            self._finish(bridge, bridge.lib.fe_receive(bridge.agent, 1, 1))
            bridge.warn_of_spoiled_endings()
            return self._observe(), bridge.info(0)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        with self._lock:
            bridge = self._bridge  # keeps the memory alive, should another thread close this
            if bridge is None:
                raise self._episodes.refusal(0)
            self._write(action)
            if status := self._exchange(bridge.agent):
                self._finish(bridge, status)
                return self._result(bridge)
            return self._observe(), self._reward[0], False, False, {"info": ""}

    def close(self) -> None:
        """Returns once the simulation has stopped, and has closed its files."""
        self._episodes.close()
        self._unbind()

    def _result(self, bridge: Bridge) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        return self._observe(), self._reward[0], bridge.terminated.item(), bridge.truncated.item(), bridge.info(0)

    def _finish(self, bridge: Bridge, status: int) -> None:
        if status == bridge.lib.FE_REFUSED:
            raise self._episodes.refusal(0)
        while status < 0:
            self._episodes.attend(bridge)
            status = bridge.lib.fe_receive(bridge.agent, 1, 1)

    def _bind(self, bridge: Bridge) -> Bridge:
        """Look up once all that a step needs."""
        if bridge is not self._bridge:
            self._exchange, self._reward = bridge.lib.fe_step_alone, bridge.rewards.data
            self._write = actions.writer(bridge.action_tree, bridge.actions)
            self._observe = fields.reader(bridge.observation_tree, bridge.observations, 0, self.copy)
            if self.copy and bridge.observation_size >= overlap.LEAST_BYTES:
                overlapped = overlap.Overlap(bridge, self._observe)
                self._exchange, self._observe = overlapped.exchange, overlapped.observe
            self._bridge = bridge
        return bridge

    def _unbind(self) -> None:
        self._bridge = self._exchange = self._observe = None
        self._lock = self._episodes.lock
