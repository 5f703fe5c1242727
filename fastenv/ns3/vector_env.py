"""Many simulations as a Gymnasium VectorEnv, in lockstep or as each is ready."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self, Unpack

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from fastenv import checks, conventions
from fastenv.ns3 import actions as action_records
from fastenv.ns3 import fields
from fastenv.ns3.bridge import Bridge
from fastenv.ns3.building import Source
from fastenv.ns3.episodes import Episodes, Keywords, checked_options

Seed = int | Sequence[int | None] | None
Results = tuple[Any, NDArray[np.float32], NDArray[np.bool_], NDArray[np.bool_], dict[str, Any]]


class VectorEnv(gymnasium.vector.VectorEnv):
    """`num_envs` processes of `program`: an executable, or anything that `build` takes.

    With `copy=False`, `reset` and `step` return the shared batch itself, which the simulations overwrite.
    `batch_size` is how many results `recv` returns; by default, all that are ready. docs/ns3.md lists the rest.
    """

    _avoids_uint64 = False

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
        settings, seed = keywords.pop("settings", None), keywords.pop("seed", None)
        options = checked_options(program, num_envs, False, **keywords)  # type: ignore[misc]
        options = dataclasses.replace(options, autoreset_mode=mode, avoids_uint64=self._avoids_uint64)
        self.num_envs, self.max_episode_steps = options.count, options.max_episode_steps
        self.batch_size = (
            None if batch_size is None else checks.whole_number("batch_size", batch_size, 1, self.num_envs)
        )
        self._episodes = Episodes(options, settings, seed)
        self.single_observation_space = self._episodes.observation_space
        self.single_action_space = self._episodes.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._all = np.arange(self.num_envs)
        self._no_texts, self._everyone = np.full(self.num_envs, "", object), np.ones(self.num_envs, np.bool_)
        self._finals: dict[int, tuple[Any, dict[str, Any]]] = {}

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
        return bridge.phases == bridge.lib.FE_FAILED if bridge else ~self._everyone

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
            self._begin(seed, options, chosen)
            bridge = self._started()
            received = bridge.ids[: self._receive(bridge, bridge.pending, self.num_envs)].tolist()
            bridge.warn_of_spoiled_endings()
            finished = np.isin(
                self._all, [lane for lane in received if bridge.has_stepped(lane) or lane in self._finals]
            )
            info = self._info(bridge, self._all)
            if finished.any():
                outcomes = {"reward": bridge.rewards, "terminated": bridge.terminated, "truncated": bridge.truncated}
                for name, values in outcomes.items():
                    info[name], info[f"_{name}"] = np.where(finished, values, values.dtype.type(0)), finished.copy()
            return self._observations(bridge), info

    def step(self, actions: Any) -> Results:
        with self._episodes.lock:
            bridge = self._send(actions, self._all)
            self._receive(bridge, self.num_envs, self.num_envs)
            outcomes = bridge.rewards.copy(), bridge.terminated.copy(), bridge.truncated.copy()
            return self._observations(bridge), *outcomes, self._info(bridge, self._all)

    def async_reset(self, *, seed: Seed = None, options: dict[str, Any] | None = None) -> None:
        """Start the episodes as `reset` does, and leave their first observations to `recv`."""
        with self._episodes.lock:
            self._begin(seed, options, conventions.chosen(options, self.num_envs))

    def send(self, actions: Any, env_ids: Any = None) -> None:
        """Give these simulations (by default, all) their actions, and return at once."""
        if env_ids is None:
            env_ids = self._all
        elif type(env_ids) is not np.ndarray or env_ids.dtype != np.int64 or env_ids.ndim != 1:
            env_ids = checks.numbers("env_ids", env_ids)
            if env_ids.ndim != 1 or (env_ids.size and env_ids.dtype.kind == "f"):
                raise ValueError(f"env_ids must be a list of integers, such as info['env_id'], not {env_ids!r}")
        with self._episodes.lock:
            self._send(actions, env_ids)

    def recv(self, count: int | None = None) -> Results:
        """The results of the first `count` simulations to be ready, which `info["env_id"]` names."""
        wanted = self.batch_size if count is None else checks.whole_number("count", count, 1, self.num_envs)
        with self._episodes.lock:
            bridge = self._started()
            ids = bridge.ids[: self._receive(bridge, wanted or 1, wanted or self.num_envs)].copy()
            info = self._info(bridge, ids)
            info["env_id"], info["_env_id"] = ids, self._everyone[: len(ids)].copy()
            batch = bridge.observations
            seen = batch.take(ids, 0) if type(batch) is np.ndarray else fields.mapped(lambda rows: rows[ids], batch)
            return seen, bridge.rewards[ids], bridge.terminated[ids], bridge.truncated[ids], info

    def close_extras(self, **kwargs: Any) -> None:
        self._episodes.close()

    def _started(self) -> Bridge:
        if not self._episodes.started:
            raise self._episodes.refusal(0)
        return self._episodes.bridge  # type: ignore[return-value]

    def _begin(self, seed: Seed, options: dict[str, Any] | None, chosen: NDArray[np.bool_]) -> None:
        seeded, seeds = conventions.seeds(seed, self.num_envs)
        self._episodes.require_open()
        if not self._episodes.started and not chosen.all():
            raise ResetNeeded("the first reset must reset every environment")
        lanes = np.flatnonzero(chosen).tolist()
        self._episodes.restart({lane: int(seeds[lane]) if seeded[lane] else None for lane in lanes}, options)
        if seeded[0] and chosen[0]:
            super().reset(seed=int(seeds[0]))
        for lane in lanes:
            self._finals.pop(lane, None)

    def _send(self, actions: Any, ids: NDArray[Any]) -> Bridge:
        bridge, count = self._started(), len(ids)
        if count > self.num_envs:
            raise ValueError(f"there are {count:,} env_ids for {self.num_envs:,} environments")
        action_records.store(bridge.action_tree, bridge.actions, actions, count, "actions")
        bridge.ids[:count] = ids
        if ended := bridge.lib.fe_send(bridge.agent, count):
            if ended == bridge.lib.FE_REFUSED:
                lane = int(ids[bridge.agent.refused])
                if not 0 <= lane < self.num_envs or lane in ids[: bridge.agent.refused]:
                    raise ValueError(
                        f"env_ids holds {lane}, but each must be from 0 to {self.num_envs - 1}, and differ"
                    )
                raise self._episodes.refusal(lane)
            for lane in ids[bridge.phases[ids] == bridge.lib.FE_ENDED].tolist():
                self._episodes.autoreset(lane, keep_outcome=False)
        return bridge

    def _receive(self, bridge: Bridge, least: int, most: int) -> int:
        while (count := bridge.lib.fe_receive(bridge.agent, least, most)) < 0:
            for lane in self._episodes.attend(bridge):
                self._finals[lane] = (
                    fields.reader(bridge.observation_tree, bridge.observations, lane, True)(),
                    bridge.info(lane),
                )
                self._episodes.autoreset(lane, keep_outcome=True)
            if bridge.pending < least:
                raise ResetNeeded(
                    f"recv() waits for {least} results, but {bridge.pending} are due: send() or async_reset() first"
                )
        return count

    def _observations(self, bridge: Bridge) -> Any:
        return fields.mapped(np.ndarray.copy if self.copy else _itself, bridge.observations)

    def _info(self, bridge: Bridge, ids: NDArray[Any]) -> dict[str, Any]:
        count = len(ids)
        if bridge.agent.wordy:
            info = _columns({place: bridge.info(lane) for place, lane in enumerate(ids.tolist())}, count)
        else:
            info = {"info": self._no_texts[:count].copy(), "_info": self._everyone[:count].copy()}
        if self._finals:
            finals = {place: self._finals.pop(lane) for place, lane in enumerate(ids.tolist()) if lane in self._finals}
            if finals:
                info |= _columns({place: {"final_obs": final[0]} for place, final in finals.items()}, count)
                info["final_info"] = _columns({place: final[1] for place, final in finals.items()}, count)
                info["_final_info"] = info["_final_obs"].copy()
        return info


def _itself(array: NDArray[Any]) -> NDArray[Any]:
    return array


def _columns(infos: dict[int, dict[str, Any]], count: int) -> dict[str, Any]:
    """Gymnasium's form: an array of objects for each key, beside its mask."""
    columns: dict[str, Any] = {}
    for place, info in infos.items():
        for key, value in info.items():
            if key not in columns:
                columns[key], columns[f"_{key}"] = np.empty(count, object), np.zeros(count, np.bool_)
            columns[key][place], columns[f"_{key}"][place] = value, True
    return columns
