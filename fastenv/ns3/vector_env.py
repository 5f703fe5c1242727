"""Many simulations as a Gymnasium VectorEnv, in lockstep or as each is ready."""

from collections.abc import Sequence
from typing import Any, Self, Unpack

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from fastenv import checks, conventions
from fastenv.ns3.bridge import Bridge
from fastenv.ns3.building import Source
from fastenv.ns3.episodes import Episodes
from fastenv.ns3.options import Keywords, checked_options
from fastenv.ns3.results import Batch, Results

Seed = int | Sequence[int | None] | None


class VectorEnv(gymnasium.vector.VectorEnv):
    """`num_envs` processes of `program`: an executable, or anything that `build` takes.

    With `copy=False`, `reset` and `step` return the shared batch itself, which the simulations overwrite.
    `batch_size` is how many results `recv` returns; by default, all that are ready. docs/ns3.md lists the rest.
    """

    _widens_integers = False

    def __init__(
        self,
        program: Source | Sequence[Source],
        num_envs: int = 1,
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        copy: bool = True,
        batch_size: int | None = None,
        **keywords: Unpack[Keywords],
    ) -> None:
        self.autoreset_mode = mode = conventions.autoreset_mode(autoreset_mode)
        self.metadata, self.copy = {"autoreset_mode": mode}, copy
        options = checked_options(program, num_envs, False, mode, self._widens_integers, **keywords)
        self.num_envs, self.max_episode_steps = options.count, options.max_episode_steps
        self.batch_size = (
            None if batch_size is None else checks.whole_number("batch_size", batch_size, 1, self.num_envs)
        )
        self._episodes = Episodes(options)
        self.single_observation_space = self._episodes.observation_space
        self.single_action_space = self._episodes.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._results: Results | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_results": None}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def settings(self) -> list[dict[str, Any]]:
        return [dict(each) for each in self._episodes.settings]

    @property
    def run_numbers(self) -> list[int | None]:
        """ns-3's run number in each simulation's episode."""
        return self._episodes.bridge.run_numbers if self._episodes.bridge else [None] * self.num_envs

    @property
    def failed(self) -> NDArray[np.bool_]:
        """Which simulations have raised an error, and need a reset."""
        bridge = self._episodes.bridge
        return bridge.phases == bridge.lib.FE_FAILED if bridge else np.zeros(self.num_envs, np.bool_)

    @property
    def pids(self) -> list[int | None]:
        """Of each simulation's process, while it runs."""
        return self._episodes.bridge.pids if self._episodes.bridge else [None] * self.num_envs

    @property
    def observations(self) -> Any:
        """The shared batch itself. A row is valid from its simulation's result until its next action."""
        return self._started().observations

    def reset(self, *, seed: Seed = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """An integer seeds simulation i with `seed + i`. Options other than "reset_mask" are settings.

        A simulation that is not reset finishes any step that it has begun. The info then holds that step's
        "reward", "terminated" and "truncated".
        """
        with self._episodes.lock:
            chosen = conventions.chosen(options, self.num_envs)
            if (left_out := self.failed & ~chosen).any():
                raise ResetNeeded(f"simulation {left_out.argmax()} has failed too: add `envs.failed` to the reset_mask")
            results = self._begin(seed, options, chosen)
            bridge = results.bridge
            finished = np.zeros(self.num_envs, np.bool_)
            for lane in bridge.ids[: self._episodes.receive(bridge, bridge.pending, self.num_envs)].tolist():
                finished[lane] = bridge.has_stepped(lane) or lane in bridge.finals
            bridge.warn_of_spoiled_endings()
            observations, *outcomes, info = results.of_all(self.copy, eventful=True)
            if finished.any():
                for name, values in zip(("reward", "terminated", "truncated"), outcomes, strict=True):
                    info[name], info[f"_{name}"] = np.where(finished, values, values.dtype.type(0)), finished.copy()
            return observations, info

    def step(self, actions: Any) -> Batch:
        with self._episodes.lock:
            results, count = self._started(), self.num_envs
            bridge = results.bridge
            bridge.actions.store(actions, count)
            if (status := bridge.lib.fe_step(bridge.agent)) < 0:
                if status in (bridge.lib.FE_REFUSED, bridge.lib.FE_RESTARTS):
                    self._finish_sending(bridge, status, results.lanes)
                    status = None
                self._episodes.receive(bridge, count, count, status)
            return results.of_all(self.copy, status != 0)

    def async_reset(self, *, seed: Seed = None, options: dict[str, Any] | None = None) -> None:
        """Start the episodes as `reset` does, and leave their first observations to `recv`."""
        with self._episodes.lock:
            self._begin(seed, options, conventions.chosen(options, self.num_envs))

    def send(self, actions: Any, env_ids: Any = None) -> None:
        """Give these simulations (by default, all) their actions, and return at once."""
        if env_ids is not None and (type(env_ids) is not np.ndarray or env_ids.dtype != np.int64 or env_ids.ndim != 1):
            env_ids = checks.numbers("env_ids", env_ids)
            if env_ids.ndim != 1 or (env_ids.size and env_ids.dtype.kind == "f"):
                raise ValueError(f"env_ids must be a list of integers, such as info['env_id'], not {env_ids!r}")
        with self._episodes.lock:
            results = self._started()
            bridge, ids = results.bridge, results.lanes if env_ids is None else env_ids
            if (count := len(ids)) > self.num_envs:
                raise ValueError(f"there are {count:,} env_ids for {self.num_envs:,} environments")
            bridge.actions.store(actions, count)
            bridge.ids[:count] = ids
            if status := bridge.lib.fe_send(bridge.agent, count):
                self._finish_sending(bridge, status, ids)

    def recv(self, count: int | None = None) -> Batch:
        """The results of the first `count` simulations to be ready, which `info["env_id"]` names."""
        wanted = self.batch_size if count is None else checks.whole_number("count", count, 1, self.num_envs)
        with self._episodes.lock:
            results = self._started()
            return results.of_received(self._episodes.receive(results.bridge, wanted or 1, wanted or self.num_envs))

    def close_extras(self, **kwargs: Any) -> None:
        self._results = None
        self._episodes.close()

    def _started(self) -> Results:
        if (results := self._results) is None or not results.bridge.is_open:
            raise self._episodes.refusal(0)
        return results

    def _begin(self, seed: Seed, options: dict[str, Any] | None, chosen: NDArray[np.bool_]) -> Results:
        seeded, seeds = conventions.seeds(seed, self.num_envs)
        self._episodes.require_open()
        if not self._episodes.started and not chosen.all():
            raise ResetNeeded("the first reset must reset every environment")
        lanes = np.flatnonzero(chosen).tolist()
        bridge = self._episodes.restart({lane: int(seeds[lane]) if seeded[lane] else None for lane in lanes}, options)
        if seeded[0] and chosen[0]:
            super().reset(seed=int(seeds[0]))
        if (results := self._results) is None or results.bridge is not bridge:
            results = self._results = Results(bridge)
        return results

    def _finish_sending(self, bridge: Bridge, status: int, ids: NDArray[Any]) -> None:
        """Say why a send was refused, or else restart the lanes that had ended."""
        if status == bridge.lib.FE_REFUSED:
            lane = int(ids[bridge.agent.refused])
            if not 0 <= lane < self.num_envs or lane in ids[: bridge.agent.refused]:
                raise ValueError(f"env_ids holds {lane}, but each must be from 0 to {self.num_envs - 1}, and differ")
            raise self._episodes.refusal(lane)
        for lane in ids[bridge.phases[ids] == bridge.lib.FE_ENDED].tolist():
            self._episodes.autoreset(lane, keep_outcome=False)
