"""What happens between episodes, one lane at a time: history, decay, and giving a lane its next learner."""

from typing import Any

import numpy as np

from fastenv.backend.scalars import add_to
from fastenv.model import random
from fastenv.tabular.pool import IDLE, LANES, Job


def fill(job: Job, pool: Any) -> None:
    for lane in range(LANES):
        pool.source[lane] = job.reset_source
        _seat_next(job, pool, lane)
    _count_groups(job, pool)


def end_episodes(job: Job, pool: Any, count: int) -> None:
    """For the first `count` lanes in the pool's queue."""
    steps = 0
    for lane in pool.queue[:count]:
        steps += end_episode(job, pool, lane)
        if pool.episode[lane] == job.until:
            _replace(job, pool, lane)
    job.tally.episodes, job.tally.steps = job.tally.episodes + count, job.tally.steps + steps


def end_episode(job: Job, pool: Any, lane: int) -> int:
    """Returns its length."""
    episode, length = np.int64(pool.episode[lane]), random.step_at(np.int64(pool.last_clock[lane]))
    if job.method.thinned:
        entry = np.uint64(pool.history[lane] + episode // job.every)
        add_to(job.returns, entry, pool.last_earned[lane])
        add_to(job.lengths, entry, length)
    else:
        entry = np.uint64(pool.history[lane] + episode)
        job.returns[entry], job.lengths[entry] = pool.last_earned[lane], length
    pool.episode[lane] = episode + 1
    if job.method.decays:
        _decay(pool, lane, job.learners[pool.learner[lane]])
    return length


def note_progress(job: Job, pool: Any) -> None:
    for lane in range(LANES):
        if pool.learner[lane] != IDLE:
            job.learners[pool.learner[lane]]["episodes"] = pool.episode[lane]


def _decay(pool: Any, lane: int, learner: Any) -> None:
    learner["epsilon"] = max(learner["epsilon"] * learner["epsilon_decay"], learner["epsilon_min"])
    learner["alpha"] = max(learner["alpha"] * learner["alpha_decay"], learner["alpha_min"])
    _set_rates(pool, lane, learner)


def _replace(job: Job, pool: Any, lane: int) -> None:
    job.learners[pool.learner[lane]]["episodes"] = job.until
    job.tally.busy -= 1
    if pool.watched - 1 == lane:
        pool.watched = 0
    _seat_next(job, pool, lane)
    _count_groups(job, pool)


def _seat_next(job: Job, pool: Any, lane: int) -> None:
    """The lane is between episodes. With no learner left, it goes on stepping, and nothing of it is kept."""
    index = job.tally.seated
    if index == len(job.learners):
        pool.learner[lane] = IDLE
        return
    job.tally.seated, job.tally.busy = index + 1, job.tally.busy + 1
    seat(job, pool, lane, index)


def seat(job: Job, pool: Any, lane: int, index: int) -> None:
    learner, agent = job.learners[index], index // job.envs if job.method.shared else index
    pool.learner[lane], pool.episode[lane] = index, learner["episodes"]
    pool.table[lane], pool.history[lane] = agent * job.stride, agent * job.entries
    pool.low[lane], pool.high[lane] = (random.later_episode(int(learner["low"]), learner["episodes"]), learner["high"])
    pool.gamma[lane], pool.trace_decay[lane] = learner["gamma"], learner["gamma"] * learner["lam"]
    _set_rates(pool, lane, learner)
    if index == job.watched:
        pool.watched = lane + 1


def _set_rates(pool: Any, lane: int, learner: Any) -> None:
    pool.epsilon[lane], pool.alpha[lane] = learner["epsilon"], learner["alpha"]
    pool.explore_below[lane] = random.threshold(learner["epsilon"] / 2)


def _count_groups(job: Job, pool: Any) -> None:
    lanes = LANES
    while lanes and pool.learner[lanes - 1] == IDLE:
        lanes -= 1
    pool.groups = (lanes + job.method.width - 1) // job.method.width
