"""The tables, learners and history of a training run, wherever its steps come from."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastenv import checks
from fastenv.backend import Constant
from fastenv.backend.simd import ROW_SLACK, WIDTH, aligned_zeros, record
from fastenv.model import Model, random
from fastenv.tabular import traces
from fastenv.tabular.algorithms import ALGORITHMS
from fastenv.tabular.pool import LEARNER, LOGGED_STEP, Job, Method
from fastenv.tabular.results import Run
from fastenv.tabular.settings import DEFAULTS, Settings
from fastenv.tabular.watching import Watch

MOST_CELLS = 2**31  # in the tables of one job, whose lanes address them with 32 bits
ROUND_SECONDS = 0.2
GRACE_SECONDS = 0.6  # that a round gets to finish after Ctrl-C
_LOG_ROOM = 2**14


class Agents:
    def __init__(
        self, settings: Settings, shape: tuple[int, ...], watch: Watch | None, lanes: int, dense: bool
    ) -> None:
        """`shape` is that of a table, `lanes` the most that are in use at once, and `dense` the kind of traces."""
        self.settings, self.shape, self.dense, self.watch = settings, shape, dense, watch
        if watch:
            checks.whole_number("watch", watch.agent, 0, settings.agents - 1)
        self.algorithm = ALGORITHMS[settings.algorithm]
        cells = checks.whole_number("rows × actions", shape[0] * shape[1], 1, MOST_CELLS)
        self.stride = -(-cells // WIDTH) * WIDTH if dense else cells
        self.most_traces = self.stride if dense else min(cells, settings.max_episode_steps)
        self.most_traces *= self.algorithm.has_traces
        self.thinned = settings.record_every > 1 or settings.envs > 1
        history = settings.agents, -(-settings.episodes // settings.record_every)
        self._require_memory(history[1], lanes)
        self.flat_q = aligned_zeros(settings.agents * self.stride, np.float32, ROW_SLACK)
        self.q = self.flat_q.reshape(-1, self.stride)[:, :cells].reshape(-1, *shape)
        self.returns = np.zeros(history, np.float64 if self.thinned else np.float32)
        self.lengths = np.zeros(history, np.float64 if self.thinned else np.int32)
        self.learners = first_learners(settings)
        self.most_ticks = _LOG_ROOM if watch else None  # a full log ends a call early, which would pass for speed
        self.steps: list[int] = []  # threads only append
        self.watched_traces = np.zeros(cells if watch is not None else 0, np.float32)

    def method_of(self, width: int, update: Any) -> Method:
        settings = self.settings
        return Method(
            width=Constant(width),
            shared=Constant(settings.envs > 1),
            thinned=Constant(self.thinned),
            decays=Constant(bool(np.any(settings.epsilon_decay != 1) or np.any(settings.alpha_decay != 1))),
            algorithm=self.algorithm,
            update=update,
        )

    def job(self, method: Method, sampler: Any, reset_source: int, agents: range, until: int, lanes: int) -> Job:
        settings, envs, first, last = self.settings, self.settings.envs, agents.start, agents.stop
        watched = (self.watch.agent - first) * envs if self.watch and self.watch.agent in agents else -1
        return Job(
            method=method,
            sampler=sampler,
            reset_source=reset_source,
            last_clock=random.clock_at(settings.max_episode_steps),
            until=until,
            envs=envs,
            every=settings.record_every,
            stride=self.stride,
            q=self.flat_q[first * self.stride :],
            learners=self.learners[first * envs : last * envs],
            entries=self.returns.shape[1],
            returns=self.returns[first:last].ravel(),
            lengths=self.lengths[first:last].ravel(),
            traces=traces.make_traces(lanes, self.most_traces, self.dense),
            tally=record(seated=np.int64, busy=np.int64, episodes=np.int64, steps=np.int64, logged=np.int64),
            watched=watched,
            log=np.empty(_LOG_ROOM if watched >= 0 else 1, LOGGED_STEP),
            watched_traces=self.watched_traces,
        )

    def collect(self, job: Job) -> int:
        """Empty a job's log and tally. Returns the episodes that it has finished since the last time."""
        if self.watch and job.tally.logged:
            self.watch.keep(job.log[: job.tally.logged])
        if job.tally.steps:
            self.steps.append(int(job.tally.steps))
        finished = job.tally.episodes
        job.tally.episodes = job.tally.steps = job.tally.logged = 0
        return finished

    def result(self, model: Model | None, seconds: float) -> Run:
        settings, episodes = self.settings, int(self.learners["episodes"].min())
        if episodes < settings.episodes and self.learners["episodes"].max() > episodes:
            episodes -= episodes % settings.record_every  # the last entry would mix in later episodes
        entries = -(-episodes // settings.record_every)
        returns, lengths = self.returns[:, :entries], self.lengths[:, :entries]
        if self.thinned:
            counts = np.minimum(settings.record_every, episodes - np.arange(entries) * settings.record_every)
            returns /= counts * settings.envs
            lengths /= counts * settings.envs
        final_traces = self.watched_traces.reshape(self.shape) if self.watch and self.algorithm.has_traces else None
        log = self.watch.log(episodes, self.shape[1], final_traces) if self.watch else None
        return Run(model, settings, self.q, returns, lengths, episodes, sum(self.steps), seconds, log)

    def _require_memory(self, entries: int, lanes: int) -> None:
        agents, envs = self.settings.agents, self.settings.envs
        history = agents * entries * (16 if self.thinned else 8)
        lane = 160 + 4 * self.shape[1] + 8 * self.most_traces
        tables = agents * (4 * self.stride + envs * LEARNER.itemsize) + lanes * lane
        what = f"{agents:,} agents ({tables / 1e9:,.1f} GB) and their history ({history / 1e9:,.1f} GB)"
        checks.require_memory(tables + history, what, "train fewer agents, or thin the history with record_every")


def warn_of_divergence(diverged: NDArray[np.bool_]) -> None:
    if (agents := np.flatnonzero(diverged)).size:
        message = f"{len(agents):,} Q tables overflowed, first agent {agents[0]}'s: lower alpha, lam or the rewards"
        warnings.warn(message, RuntimeWarning, stacklevel=4)


def first_learners(settings: Settings) -> NDArray[np.void]:
    """Agent i of one seed has lane i of it. An agent with a seed of its own has lane 0 of that."""
    learners = np.zeros((settings.agents, settings.envs), LEARNER)
    lanes = np.arange(settings.envs, dtype=np.uint64) << 32
    if np.ndim(settings.seed) == 0:
        lanes = lanes + np.arange(settings.agents, dtype=np.uint64)[:, None]
    low, learners["high"] = random.lane_keys(np.array(settings.seed, np.uint64).reshape(-1, 1), lanes)
    learners["low"] = random.later_episode(low, settings.first_episode)
    for name in DEFAULTS:
        learners[name] = np.reshape(getattr(settings, name), (-1, 1))
    if settings.first_episode:
        for name in ("epsilon", "alpha"):
            decayed = learners[name] * learners[f"{name}_decay"] ** settings.first_episode
            learners[name] = np.maximum(decayed, learners[f"{name}_min"])
    return learners.ravel()
