"""`train`: set up the tables, deal the agents out to threads, and gather the results."""

import itertools
import math
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastenv import backend, checks
from fastenv.backend import Constant
from fastenv.backend.simd import ROW_SLACK, WIDTH, aligned_zeros, record
from fastenv.backend.threads import Interrupt, Task, budgets, deferred_interrupt, run_tasks, thread_count
from fastenv.model import Model, random
from fastenv.progress import progress_bar
from fastenv.tabular import exact, kernel, traces, updates
from fastenv.tabular.algorithms import ALGORITHMS
from fastenv.tabular.pool import LANES, LEARNER, LOGGED_STEP, Job, Method, make_pools
from fastenv.tabular.results import Interrupted, Run, StepLog
from fastenv.tabular.settings import DEFAULTS, Settings

_MOST_CELLS = 2**31  # in the tables of one job, whose lanes address them with 32 bits
_ROUND_SECONDS = 0.2
_GRACE_SECONDS = 0.6  # that a round gets to finish after Ctrl-C
_LOG_ROOM = 2**14
_MOST_SCALAR_LEARNERS = 2


def train(
    model: Model,
    algorithm: str = "q_learning",
    *,
    agents: int | None = None,
    episodes: int | None = None,
    seed: int | ArrayLike | None = None,
    epsilon: ArrayLike | None = None,
    alpha: ArrayLike | None = None,
    gamma: ArrayLike | None = None,
    lam: ArrayLike | None = None,
    epsilon_decay: ArrayLike | None = None,
    epsilon_min: ArrayLike | None = None,
    alpha_decay: ArrayLike | None = None,
    alpha_min: ArrayLike | None = None,
    envs: int = 1,
    q: ArrayLike | None = None,
    first_episode: int = 0,
    max_episode_steps: int | None = None,
    record_every: int = 1,
    watch: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Run:
    """Train independent agents, each with a table of its own that learns from `envs` environments.

    The seed and each hyperparameter is one number, or one for each agent; None is the model's default.
    After each episode, ε ← max(ε × epsilon_decay, epsilon_min), and likewise α. `q` is the table to start
    from, and `first_episode` the number of episodes behind it. `record_every` thins the history, and
    `watch` logs every step of that agent. Ctrl-C raises `Interrupted`, which holds the run so far.
    """
    table = exact.single_player_table(model)
    settings = Settings.of(
        model,
        algorithm,
        agents=agents,
        envs=envs,
        episodes=episodes,
        first_episode=first_episode,
        max_episode_steps=max_episode_steps,
        record_every=record_every,
        seed=seed,
        epsilon=epsilon,
        alpha=alpha,
        gamma=gamma,
        lam=lam,
        epsilon_decay=epsilon_decay,
        epsilon_min=epsilon_min,
        alpha_decay=alpha_decay,
        alpha_min=alpha_min,
    )
    if watch is not None:
        watch = checks.whole_number("watch", watch, 0, settings.agents - 1)
    first_q = exact.checked_q(table, 0.0 if q is None else q, settings.agents)
    training = _Training(model, settings, first_q, watch, thread_count(threads))
    total = settings.agents * settings.envs * settings.episodes
    with deferred_interrupt() as interrupt, progress_bar(f"{model.name}: {algorithm}", total, progress) as report:
        started = time.perf_counter()
        (training.run_shared if settings.envs > 1 else training.run_independent)(report, interrupt)
        run = training.result(time.perf_counter() - started)
    if interrupt.waited():
        raise Interrupted(run)
    return run


class _Training:
    def __init__(self, model: Model, settings: Settings, q: NDArray[Any], watch: int | None, threads: int) -> None:
        self.model, self.settings, self.watch, self.threads = model, settings, watch, threads
        self.table, self.algorithm = exact.single_player_table(model), ALGORITHMS[settings.algorithm]
        self.cells = checks.whole_number("rows × actions", self.table.legal.size, 1, _MOST_CELLS)
        self.dense = bool(self.algorithm.has_traces) and settings.envs == 1 and self.cells <= traces.MOST_DENSE_CELLS
        self.stride = -(-self.cells // WIDTH) * WIDTH if self.dense else self.cells
        self.most_traces = self.stride if self.dense else min(self.cells, settings.max_episode_steps)
        self.most_traces *= self.algorithm.has_traces
        self.thinned = settings.record_every > 1 or settings.envs > 1
        history = settings.agents, -(-settings.episodes // settings.record_every)
        self._require_memory(history[1])
        self.flat_q = aligned_zeros(settings.agents * self.stride, np.float32, ROW_SLACK)
        self.q = self.flat_q.reshape(-1, self.stride)[:, : self.cells].reshape(-1, *self.table.legal.shape)
        if q.any():
            self.q[:] = q
        self.returns = np.zeros(history, np.float64 if self.thinned else np.float32)
        self.lengths = np.zeros(history, np.float64 if self.thinned else np.int32)
        self.learners = _learners(settings)
        self.steps: list[int] = []  # threads only append
        self.logged: list[NDArray[np.void]] = []
        self.watched_traces = np.zeros(self.cells if watch is not None else 0, np.float32)
        self.method = self._method()
        self.kernel = backend.specialise(kernel.learn, *self._job(0, 1, 0), 0)

    def run_independent(self, report: Callable[[float], None], interrupt: Interrupt) -> None:
        """Rounds of whole episodes keep the agents level, so a run stopped after one is simply a shorter run."""
        agents, episodes, done = self.settings.agents, self.settings.episodes, 0
        longest = min(self.settings.max_episode_steps, 10_000) * (4 if self.algorithm.has_traces else 1)
        threads = min(self.threads, -(-agents // self.method.width), max(1, agents * episodes // 2000))
        parts = max(threads * min(4, max(1, agents // (threads << 12))), -(-agents // (_MOST_CELLS // self.stride)))
        bounds = [agents * part // parts for part in range(parts + 1)]
        for budget in budgets(max(1, 2**28 // (max(agents, LANES) * longest)), _ROUND_SECONDS):
            done = min(done + budget, episodes)
            tasks = (self._task(first, last, done) for first, last in itertools.pairwise(bounds))
            run_tasks(tasks, threads, report, lambda: interrupt.waited(_GRACE_SECONDS))
            if done == episodes or interrupt.waited():
                return

    def run_shared(self, report: Callable[[float], None], interrupt: Interrupt) -> None:
        """Waiting for each other would change what the environments learn, so here a round is a stretch of time."""
        settings = self.settings
        tasks = [self._task(agent, agent + 1, settings.episodes) for agent in range(settings.agents)]
        while not interrupt.waited() and self.learners["episodes"].min() < settings.episodes:
            stretches = (itertools.islice(task, 16) for task in tasks)
            run_tasks(stretches, min(self.threads, settings.agents), report, interrupt.waited)

    def result(self, seconds: float) -> Run:
        settings, episodes = self.settings, int(self.learners["episodes"].min())
        if episodes < settings.episodes and self.learners["episodes"].max() > episodes:
            episodes -= episodes % settings.record_every  # the last entry would mix in later episodes
        entries = -(-episodes // settings.record_every)
        returns, lengths = self.returns[:, :entries], self.lengths[:, :entries]
        if self.thinned:
            counts = np.minimum(settings.record_every, episodes - np.arange(entries) * settings.record_every)
            returns /= counts * settings.envs
            lengths /= counts * settings.envs
        self._warn_of_divergence()
        steps = sum(self.steps)
        return Run(self.model, settings, self.q, returns, lengths, episodes, steps, seconds, self._log(episodes))

    def _task(self, first: int, last: int, until: int) -> Task:
        job, pools = self._job(first, last, until)
        for budget in budgets(max(1, 2**17 // (len(pools) * self.model.num_actions) >> 4)):
            busy = self.kernel(job, pools, budget)
            if job.tally.logged:
                self.logged.append(job.log[: job.tally.logged].copy())
            self.steps.append(int(job.tally.steps))
            finished = job.tally.episodes
            job.tally.episodes = job.tally.steps = job.tally.logged = 0
            yield finished
            if not busy:
                return

    def _job(self, first: int, last: int, until: int) -> tuple[Job, NDArray[np.void]]:
        settings, envs = self.settings, self.settings.envs
        pools = make_pools(-(-envs // LANES), self.model.num_actions, self.dense * self.stride // WIDTH)
        watched = (self.watch - first) * envs if self.watch is not None and first <= self.watch < last else -1
        job = Job(
            method=self.method,
            sampler=self.table.sampler,
            reset_source=self.table.reset_source,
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
            traces=traces.make_traces(len(pools) * LANES, self.most_traces, self.dense),
            tally=record(seated=np.int64, busy=np.int64, episodes=np.int64, steps=np.int64, logged=np.int64),
            watched=watched,
            log=np.empty(_LOG_ROOM if watched >= 0 else 1, LOGGED_STEP),
            watched_traces=self.watched_traces,
        )
        return job, pools

    def _method(self) -> Method:
        settings, shared = self.settings, self.settings.envs > 1
        learners = settings.envs if shared else settings.agents
        in_turn = shared or self.algorithm.has_traces
        return Method(
            width=Constant(1 if learners <= _MOST_SCALAR_LEARNERS else 2 * WIDTH),
            shared=Constant(shared),
            thinned=Constant(self.thinned),
            decays=Constant(bool(np.any(settings.epsilon_decay != 1) or np.any(settings.alpha_decay != 1))),
            algorithm=self.algorithm,
            update=updates.with_dense_traces if self.dense else updates.in_turn if in_turn else updates.one_step,
        )

    def _require_memory(self, entries: int) -> None:
        agents, envs = self.settings.agents, self.settings.envs
        history = agents * entries * (16 if self.thinned else 8)
        lanes = agents * math.ceil(envs / LANES) * LANES if envs > 1 else min(agents, self.threads) * LANES
        lane = 160 + 4 * self.model.num_actions + 8 * self.most_traces
        tables = agents * (4 * self.stride + envs * LEARNER.itemsize) + lanes * lane
        what = f"{agents:,} agents ({tables / 1e9:,.1f} GB) and their history ({history / 1e9:,.1f} GB)"
        checks.require_memory(tables + history, what, "train fewer agents, or thin the history with record_every")

    def _warn_of_divergence(self) -> None:
        if (diverged := np.flatnonzero(exact.diverged(self.table, self.q))).size:
            message = (
                f"{len(diverged):,} Q tables overflowed, first agent {diverged[0]}'s: lower alpha, lam or the rewards"
            )
            warnings.warn(message, RuntimeWarning, stacklevel=4)

    def _log(self, episodes: int) -> StepLog | None:
        if self.watch is None:
            return None
        steps = np.concatenate([np.empty(0, LOGGED_STEP), *self.logged])
        steps = steps[: np.searchsorted(steps["episode"], episodes)]
        row, action = np.divmod(steps["source"].astype(np.int32), self.model.num_actions)
        next_row, terminated = np.divmod(steps["successor"].astype(np.int32), 2)
        final = self.watched_traces.reshape(self.table.legal.shape) if self.algorithm.has_traces else None
        episode, reward = steps["episode"].astype(np.int64), steps["reward"].copy()
        return StepLog(self.watch, episode, row, action, next_row, reward, terminated == 1, final)


def _learners(settings: Settings) -> NDArray[np.void]:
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
