"""One simulation as a Gymnasium Env."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Unpack

import gymnasium
from gymnasium.vector import AutoresetMode

from fastenv import checks
from fastenv.ns3 import overlap
from fastenv.ns3.bridge import Bridge
from fastenv.ns3.building import Source
from fastenv.ns3.episodes import Episodes
from fastenv.ns3.options import Keywords, checked_options

Result = tuple[Any, float, bool, bool, dict[str, Any]]


class _Stepper(NamedTuple):
    """All that a step needs, looked up once."""

    bridge: Bridge
    exchange: Callable[[Any], int]
    observe: Callable[[], Any]
    rewards: Any

    @classmethod
    def over(cls, bridge: Bridge, copy: bool) -> "_Stepper":
        exchange, observe = bridge.lib.fe_step, bridge.reader(0, copy)
        if copy and overlap.is_worthwhile(bridge):
            overlapped = overlap.Overlap(bridge, observe)
            exchange, observe = overlapped.exchange, overlapped.observe
        return cls(bridge, exchange, observe, bridge.rewards.data)

    def result(self) -> Result:
        bridge = self.bridge
        return self.observe(), self.rewards[0], bridge.terminated.item(), bridge.truncated.item(), bridge.info(0)


class Env(gymnasium.Env[Any, Any]):
    """Each episode is a new process of `program`: an executable, or anything that `build` takes.

    With `copy=False`, an observation is a view of the shared memory, which the next step overwrites.
    With `attach`, you start each episode's process yourself. docs/ns3.md lists the other keywords.
    """

    _widens_integers = False

    def __init__(
        self,
        program: Source | Sequence[Source] | None = None,
        *,
        copy: bool = True,
        attach: str | bool = False,
        **keywords: Unpack[Keywords],
    ) -> None:
        options = checked_options(program, 1, attach, AutoresetMode.DISABLED, self._widens_integers, **keywords)
        self._episodes = Episodes(options)
        self.observation_space, self.action_space = self._episodes.observation_space, self._episodes.action_space
        self.copy = copy
        self._stepper: _Stepper | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_stepper": None}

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
        with self._episodes.lock:
            bridge = self._episodes.restart({0: seed}, options)
            super().reset(seed=seed)
            if (stepper := self._stepper) is None or stepper.bridge is not bridge:
                stepper = self._stepper = _Stepper.over(bridge, self.copy)
            self._episodes.receive(bridge, 1, 1)
            bridge.warn_of_spoiled_endings()
            return stepper.observe(), bridge.info(0)

    def step(self, action: Any) -> Result:
        with self._episodes.lock:
            if (stepper := self._stepper) is None:
                raise self._episodes.refusal(0)
            bridge = stepper.bridge
            bridge.actions.store(action, None)
            if not (status := stepper.exchange(bridge.agent)):
                return stepper.observe(), stepper.rewards[0], False, False, {"info": ""}
            if status < 0:
                if status == bridge.lib.FE_REFUSED:
                    raise self._episodes.refusal(0)
                self._episodes.receive(bridge, 1, 1, status)
            return stepper.result()

    def close(self) -> None:
        """Returns once the simulation has stopped, and has closed its files."""
        self._stepper = None
        self._episodes.close()
