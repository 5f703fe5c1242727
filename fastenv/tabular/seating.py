"""What happens between episodes, one lane at a time: history, decay, and giving a lane its next learner."""

from typing import Any

from fastenv.model import random
from fastenv.tabular.pool import IDLE, LANES, Job


def fill(job: Job, pool: Any) -> None:
    for lane in range(LANES):
        pool.source[lane] = job.reset_source
        _seat_next(job, pool, lane)
    _count_groups(job, pool)


def end_episode(job: Job, pool: Any, lane: int, first_trace: int) -> None:
    learner, agent = job.learners[pool.learner[lane]], pool.agent[lane]
    episode, length = learner["episodes"], random.step_at(int(pool.last_clock[lane]))
    if job.method.thinned:
        job.returns[agent, episode // job.every] += pool.last_earned[lane]
        job.lengths[agent, episode // job.every] += length
    else:
        job.returns[agent, episode], job.lengths[agent, episode] = pool.last_earned[lane], length
    learner["episodes"], learner["steps"] = episode + 1, learner["steps"] + length
    job.tally.episodes += 1
    if job.method.algorithm.has_traces:
        if pool.watched - 1 == lane:
            for cell in range(len(job.watched_traces)):
                job.watched_traces[cell] = 0
            job.traces.spread(job.traces, first_trace + lane, job.watched_traces)
        job.traces.clear(job.traces, first_trace + lane)
    if job.method.decays:
        learner["epsilon"] = max(learner["epsilon"] * learner["epsilon_decay"], learner["epsilon_min"])
        learner["alpha"] = max(learner["alpha"] * learner["alpha_decay"], learner["alpha_min"])
        _set_rates(pool, lane, learner)
    if episode + 1 == job.until:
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
    learner, agent = job.learners[index], index // job.envs if job.method.shared else index
    pool.learner[lane], pool.agent[lane], pool.table[lane] = index, agent, agent * job.stride
    pool.low[lane], pool.high[lane] = random.later_episode(int(learner["low"]), learner["episodes"]), learner["high"]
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
