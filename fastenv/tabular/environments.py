"""Training on a Gymnasium `VectorEnv`: Python takes the steps, and a kernel learns from each."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from numpy.typing import ArrayLike

from fastenv import backend, checks, conventions
from fastenv.backend import Constant
from fastenv.backend.simd import WIDTH
from fastenv.model.random import MAX_STEPS
from fastenv.progress import progress_bar
from fastenv.tabular import feeding, updates
from fastenv.tabular.agents import MOST_CELLS, Agents, warn_of_divergence
from fastenv.tabular.pool import LANES, Method, make_pools
from fastenv.tabular.results import Interrupted, Run
from fastenv.tabular.settings import Settings
from fastenv.tabular.watching import Watch

_STEPS_BETWEEN_REPORTS = 64


def train(
    env: VectorEnv,
    algorithm: str,
    envs: int | None,
    options: dict[str, Any],
    q: ArrayLike | None,
    watch: Watch | None,
    progress: bool | None,
) -> Run:
    if not isinstance(env, VectorEnv):
        raise TypeError(
            f"train takes a fastenv.Model or a Gymnasium VectorEnv (as gym.make_vec gives), not {type(env).__name__}"
        )
    conventions.require_host_arrays(env, "learning from a VectorEnv")
    settings = _settings(env.num_envs, algorithm, envs, options)
    training = _Training(env, settings, 0.0 if q is None else q, watch)
    with progress_bar(algorithm, env.num_envs * settings.episodes, progress) as report:
        started = time.perf_counter()
        try:
            training.run(report)
        except KeyboardInterrupt:  # not deferred, since the environment may be stuck
            raise Interrupted(training.finish(time.perf_counter() - started)) from None
        return training.finish(time.perf_counter() - started)


def _settings(count: int, algorithm: str, envs: int | None, options: dict[str, Any]) -> Settings:
    if options["max_episode_steps"] not in (None, -1, MAX_STEPS):
        raise ValueError("a VectorEnv keeps its own time limit: give max_episode_steps when you make it, not to train")
    if options["agents"] is not None or any(np.ndim(value) for value in options.values()):
        agents = Settings.of(None, algorithm, **options).agents
    else:
        agents = max(1, count // checks.whole_number("envs", 1 if envs is None else envs, 1))
    envs = max(1, count // agents) if envs is None else envs
    settings = Settings.of(None, algorithm, envs=envs, **options | {"agents": agents})
    if agents * settings.envs != count:
        raise ValueError(f"agents × envs is {agents:,} × {settings.envs:,}, but it must be num_envs, {count:,}")
    return settings


def _discrete(name: str, space: spaces.Space[Any]) -> tuple[int, int]:
    if not isinstance(space, spaces.Discrete):
        raise TypeError(f"tabular methods need a Discrete {name} space, not {space}: wrap the environment to make one")
    return int(space.start), int(space.n)


class _Training(Agents):
    def __init__(self, env: VectorEnv, settings: Settings, q: ArrayLike, watch: Watch | None) -> None:
        first_observation, rows = _discrete("observation", env.single_observation_space)
        first_action, actions = _discrete("action", env.single_action_space)
        checks.whole_number("agents × rows × actions", settings.agents * rows * actions, 1, MOST_CELLS)
        self.env, self.mode = env, conventions.autoreset_mode_of(env)
        count, pools = env.num_envs, -(-env.num_envs // LANES)
        super().__init__(settings, (rows, actions), watch, pools * LANES, dense=False)
        self.feed = feeding.Feed(
            first_observation=first_observation,
            first_action=first_action,
            rows=rows,
            observation=np.zeros(count, np.int64),
            reward=np.zeros(count, np.float32),
            terminated=np.zeros(count, bool),
            truncated=np.zeros(count, bool),
            has_mask=np.zeros(count, bool),
            mask=np.zeros((count, actions), bool),
            age=np.zeros(count, np.int64),
            action=np.full(count, first_action, np.int64),
            seen=np.zeros(self.q.size, np.uint8),
        )
        self._start_from(q)
        yes = Constant(1)
        method = Method(Constant(WIDTH), yes, Constant(self.thinned), yes, self.algorithm, updates.in_turn)
        self.pools = make_pools(pools, actions, 0)
        self.work = self.job(method, None, rows * actions, range(settings.agents), settings.episodes, pools * LANES)
        self.kernel = backend.specialise(feeding.absorb, self.work, self.pools, self.feed, False, hold_gil=True)

    def run(self, report: Callable[[float], None]) -> None:
        self._begin(*self.env.reset(seed=self._seeds()))
        tally = self.work.tally
        while tally["busy"]:
            for _ in range(_STEPS_BETWEEN_REPORTS):
                self._step()
                if not tally["busy"]:
                    break
            report(self.collect(self.work))

    def finish(self, seconds: float) -> Run:
        self.collect(self.work)
        warn_of_divergence(~np.isfinite(self.q).all(axis=(1, 2)))
        self.flat_q[self.feed.seen == feeding.MASKED] = -np.inf
        return self.result(None, seconds)

    def _step(self) -> None:
        env, feed = self.env, self.feed
        actions = feed.action.astype(env.single_action_space.dtype)
        observations, feed.reward[:], feed.terminated[:], feed.truncated[:], info = env.step(actions)
        self._read(observations, info)
        if self.mode is AutoresetMode.SAME_STEP and "final_obs" in info:
            ended, last = feed.terminated | feed.truncated, info.get("final_info", {})
            feed.observation[ended], feed.has_mask[ended] = info["final_obs"][ended], False
            self._read_masks(last, ended)
        if self._absorb(stepped=True):
            if self.mode is AutoresetMode.SAME_STEP:
                self._begin(observations, info)
            elif self.mode is AutoresetMode.DISABLED:
                self._begin(*env.reset(options={"reset_mask": feed.age == 0}))

    def _begin(self, observations: Any, info: dict[str, Any]) -> None:
        self.feed.terminated[:] = self.feed.truncated[:] = False
        self._read(observations, info)
        self._absorb(stepped=False)

    def _read(self, observations: Any, info: dict[str, Any]) -> None:
        if not isinstance(info, dict):
            raise TypeError(f"info must be a dict, not a {type(info).__name__}: leave out the DictInfoToList wrapper")
        self.feed.observation[:], self.feed.has_mask[:] = observations, False
        self._read_masks(info, slice(None))

    def _read_masks(self, info: dict[str, Any], chosen: Any) -> None:
        if "action_mask" not in info:
            return
        feed, masks = self.feed, np.asarray(info["action_mask"])
        if masks.dtype == object and masks.ndim == 1:  # how Gymnasium batches masks that are lists
            masks = np.array([np.ones(self.shape[1]) if mask is None else mask for mask in masks])
        if masks.shape != feed.mask.shape:
            raise ValueError(f'info["action_mask"] must have shape {feed.mask.shape}, not {masks.shape}')
        feed.mask[chosen] = masks[chosen]
        feed.has_mask[chosen] = info["_action_mask"][chosen] if "_action_mask" in info else True

    def _absorb(self, stepped: bool) -> int:
        ended = self.kernel(self.work, self.pools, self.feed, stepped)
        if ended >= 0:
            return ended
        index, fault = divmod(-ended, feeding.FAULTS)
        observation, space = self.feed.observation[index], self.env.single_observation_space
        reasons = {
            feeding.WRONG_OBSERVATION: f"the observation {observation}, which is outside its space, {space}",
            feeding.WRONG_REWARD: f"the reward {self.feed.reward[index]}, but a reward must be a finite float32",
            feeding.EMPTY_MASK: f"an action mask with no legal action, at observation {observation} of a live episode",
        }
        raise ValueError(f"environment {index} gave {reasons[fault]}")

    def _seeds(self) -> Any:
        """One integer where it can be, since not every VectorEnv takes a list. A resumed run gets new seeds."""
        settings = self.settings
        seeds = [(seed + (settings.first_episode << 40)) % checks.SEEDS for seed in np.ravel(settings.seed).tolist()]
        if np.ndim(settings.seed) == 0:
            return seeds[0]
        return [(seed + (env << 20)) % checks.SEEDS for seed in seeds for env in range(settings.envs)]

    def _start_from(self, q: ArrayLike) -> None:
        given = checks.numbers("q", q)
        if given.shape not in ((), self.shape, self.q.shape):
            raise ValueError(f"q must have shape {self.shape} or {self.q.shape}, not {given.shape}")
        with np.errstate(over="ignore"):
            self.q[:] = np.where(given == -np.inf, 0, given)
        checks.refuse_where(~np.isfinite(self.q), "q", self.q, "a value must be a finite float32, or −inf if illegal")
        self.feed.seen.reshape(self.q.shape)[:] = np.where(given == -np.inf, feeding.MASKED, 0)
