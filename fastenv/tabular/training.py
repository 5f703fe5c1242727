"""`train`: set up the tables, deal the agents out to threads, and gather the results."""

import itertools
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv
from numpy.typing import ArrayLike, NDArray

from fastenv import backend, cuda
from fastenv.backend.simd import WIDTH
from fastenv.backend.threads import Interrupt, Task, budgets, deferred_interrupt, run_tasks, shares, thread_count
from fastenv.model import Model
from fastenv.progress import progress_bar
from fastenv.tabular import alone, environments, exact, kernel, traces, updates
from fastenv.tabular.agents import GRACE_SECONDS, MOST_CELLS, ROUND_SECONDS, Agents, warn_of_divergence
from fastenv.tabular.algorithms import ALGORITHMS
from fastenv.tabular.pool import LANES, Job, Method, make_pools
from fastenv.tabular.results import Interrupted, Run
from fastenv.tabular.settings import Settings
from fastenv.tabular.watching import Watch

_MOST_SEATED = 3 * LANES // 2
_MOST_ALONE, _MOST_SCALAR_SHARERS = 5, 2  # for a thread; more are faster in a vector, however empty


def train(
    model: Model | VectorEnv,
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
    envs: int | None = None,
    q: ArrayLike | None = None,
    first_episode: int = 0,
    max_episode_steps: int | None = None,
    record_every: int = 1,
    watch: int | None = None,
    watch_steps: int | None = None,
    device: str = "cpu",
    threads: int | None = None,
    progress: bool | None = None,
) -> Run:
    """Train independent agents, each with a table of its own that learns from `envs` environments.

    The seed and each hyperparameter is one number, or one for each agent; None is the model's default.
    After each episode, ε ← max(ε × epsilon_decay, epsilon_min), and likewise α. `q` is the table to start
    from, and `first_episode` the number of episodes behind it. `record_every` thins the history, and
    `watch` logs that agent's steps: all, or the whole episodes within `watch_steps` or the free memory.
    Ctrl-C raises `Interrupted`, which holds the run so far.
    `device="cuda"` gives each agent a thread of the GPU, and needs a model and `envs=1`.

    In place of a model, a Gymnasium `VectorEnv` with `Discrete` spaces is dealt out among the agents.
    """
    options: dict[str, Any] = {
        "agents": agents,
        "episodes": episodes,
        "first_episode": first_episode,
        "max_episode_steps": max_episode_steps,
        "record_every": record_every,
        "seed": seed,
        "epsilon": epsilon,
        "alpha": alpha,
        "gamma": gamma,
        "lam": lam,
        "epsilon_decay": epsilon_decay,
        "epsilon_min": epsilon_min,
        "alpha_decay": alpha_decay,
        "alpha_min": alpha_min,
    }
    if (on_gpu := cuda.uses_gpu(device)) and not (isinstance(model, Model) and envs in (None, 1)):
        raise ValueError("on the device cuda each agent learns from one environment of a model: use the device cpu")
    watching = None if watch is None else Watch(watch, watch_steps)
    if not isinstance(model, Model):
        return environments.train(model, algorithm, envs, options, q, watching, progress)
    table = exact.single_player_table(model)
    settings = Settings.of(model, algorithm, envs=1 if envs is None else envs, **options)
    first_q = exact.checked_q(table, 0.0 if q is None else q, settings.agents)
    training: Any
    if on_gpu:
        from fastenv.tabular.on_gpu import GpuTraining

        training = GpuTraining(table, settings, first_q, watching)
    else:
        training = _Training(model, settings, first_q, watching, thread_count(threads))
    total = settings.agents * settings.envs * settings.episodes
    with deferred_interrupt() as interrupt, progress_bar(f"{model.name}: {algorithm}", total, progress) as report:
        started = time.perf_counter()
        (training.run_shared if settings.envs > 1 else training.run_independent)(report, interrupt)
        run = _finish(model, training, time.perf_counter() - started)
    if interrupt.waited():
        raise Interrupted(run)
    return run


def _finish(model: Model, agents: Agents, seconds: float) -> Run:
    warn_of_divergence(exact.diverged(exact.single_player_table(model), agents.q))
    return agents.result(model, seconds)


class _Training(Agents):
    def __init__(self, model: Model, settings: Settings, q: NDArray[Any], watch: Watch | None, threads: int) -> None:
        self.model, self.table = model, exact.single_player_table(model)
        agents, envs, has_traces = settings.agents, settings.envs, bool(ALGORITHMS[settings.algorithm].has_traces)
        self.threads = threads if envs > 1 else min(threads, max(1, agents * settings.episodes // 2000))
        self.alone = envs == 1 and agents <= _MOST_ALONE * self.threads
        pools = agents * -(-envs // LANES) if envs > 1 else min(agents, 2 * threads)
        dense = has_traces and envs == 1 and not self.alone and self.table.legal.size <= traces.MOST_DENSE_CELLS
        super().__init__(settings, self.table.legal.shape, watch, pools * LANES, dense)
        if q.any():
            self.q[:] = q
        self.method = self._method()
        self.kernel = backend.specialise(alone.learn if self.alone else kernel.learn, *self._job(range(1), 0), 0)

    def run_independent(self, report: Callable[[float], None], interrupt: Interrupt) -> None:
        """Rounds of whole episodes keep the agents level, so a run stopped after one is simply a shorter run."""
        agents, episodes, done = self.settings.agents, self.settings.episodes, 0
        longest = min(self.settings.max_episode_steps, 10_000) * (4 if self.algorithm.has_traces else 1)
        threads = min(self.threads, -(-agents // self.method.width))
        parts = max(threads * min(4, max(1, agents // (threads << 12))), -(-agents // (MOST_CELLS // self.stride)))
        for budget in budgets(max(1, 2**28 // (max(agents, LANES) * longest)), ROUND_SECONDS):
            done = min(done + budget, episodes)
            tasks = (self._task(share, done) for share in shares(agents, parts))
            run_tasks(tasks, threads, report, lambda: interrupt.waited(GRACE_SECONDS))
            if done == episodes or interrupt.waited():
                return

    def run_shared(self, report: Callable[[float], None], interrupt: Interrupt) -> None:
        """Waiting for each other would change what the environments learn, so here a round is a stretch of time."""
        settings = self.settings
        tasks = [self._task(range(agent, agent + 1), settings.episodes) for agent in range(settings.agents)]
        while not interrupt.waited() and self.learners["episodes"].min() < settings.episodes:
            stretches = (itertools.islice(task, 16) for task in tasks)
            run_tasks(stretches, min(self.threads, settings.agents), report, interrupt.waited)

    def _task(self, agents: range, until: int) -> Task:
        job, pools = self._job(agents, until)
        lanes = 1 if self.alone else len(pools) * LANES
        for budget in budgets(max(1, 2**20 // (lanes * self.model.num_actions)), most=self.most_ticks):
            busy = self.kernel(job, pools, budget)
            yield self.collect(job)
            if not busy:
                return

    def _job(self, agents: range, until: int) -> tuple[Job, Any]:
        table, actions = self.table, self.model.num_actions
        if self.alone:
            seat = make_pools(0, actions, 0, lanes=1), np.zeros(1, alone.PAUSED)
            return self.job(self.method, table.scalar_sampler, table.reset_source, agents, until, 1), seat
        # A few learners more than a pool holds are better off beside it than after it, in nearly empty vectors.
        # Dense traces are laid out for one pool.
        learners = len(agents) * self.settings.envs
        seated = learners if self.settings.envs > 1 or (learners <= _MOST_SEATED and not self.dense) else LANES
        pools = make_pools(-(-seated // LANES), actions, self.dense * self.stride // WIDTH)
        return self.job(self.method, table.sampler, table.reset_source, agents, until, len(pools) * LANES), pools

    def _method(self) -> Method:
        if self.alone:
            return self.method_of(1, None)
        envs = self.settings.envs
        in_turn = envs > 1 or self.algorithm.has_traces
        update = updates.with_dense_traces if self.dense else updates.in_turn if in_turn else updates.one_step
        return self.method_of(1 if 1 < envs <= _MOST_SCALAR_SHARERS else 2 * WIDTH, update)
