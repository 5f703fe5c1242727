"""The learning kernel: environment and update, fused, for a pool of lanes at a time.

A tick is a few short loops over the pool, not one long one. Each is a chain of dependent instructions,
and the processor can only overlap the chains of different vectors when they are short.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastenv.backend.simd import Lanes, append_lanes, convert, span, where
from fastenv.model import random
from fastenv.tabular import seating
from fastenv.tabular.algorithms import epsilon_greedy
from fastenv.tabular.pool import IDLE, LANES, Job, has_ended
from fastenv.tabular.updates import read_rows


def learn(job: Job, pools: NDArray[np.void], ticks: int) -> int:
    """Go on for so many ticks, or until the log is full. Returns the number of lanes still busy."""
    if job.tally.seated == 0:
        for index in range(len(pools)):
            seating.fill(job, pools[index])
    while job.tally.busy and ticks and job.tally.logged < len(job.log):
        ticks -= 1
        for index in range(len(pools)):
            _tick(job, pools[index], index * LANES)
    for index in range(len(pools)):
        seating.note_progress(job, pools[index])
    return job.tally.busy


def _tick(job: Job, pool: Any, first_trace: int) -> None:
    _step_environments(job, pool)
    read_rows(job, pool)
    if job.method.algorithm.chooses_first:
        choose(job, pool)
    job.method.update(job, pool, first_trace)
    if not job.method.algorithm.chooses_first:
        choose(job, pool)
    if pool.watched:
        log_step(job, pool, pool.watched - 1)
    seating.end_episodes(job, pool, _move_on(job, pool))


def _step_environments(job: Job, pool: Any) -> None:
    for group in range(pool.groups):
        step_span(job, pool, span(group, job.method.width))


def step_span(job: Job, pool: Any, at: Lanes) -> None:
    mixed = random.mix(pool.low[at], pool.high[at], pool.clock[at])
    successor, reward = job.sampler.pick(job.sampler, pool.source[at], random.bits_for(mixed, random.OUTCOME))
    pool.mixed[at], pool.successor[at], pool.reward[at] = mixed, successor, reward
    pool.row[at] = pool.table[at] + (successor >> 1) * len(pool.values)


def choose(job: Job, pool: Any) -> None:
    for group in range(pool.groups):
        at = span(group, job.method.width)
        choose_in_span(pool, at, explores(pool, at))


def explores(pool: Any, at: Any) -> Any:
    """For a span or one lane."""
    return random.bits_for(pool.mixed[at], random.EXPLORATION) >> 1 < pool.explore_below[at]


def choose_in_span(pool: Any, at: Lanes, explore: Any) -> None:
    action, value = epsilon_greedy(pool.values, at, explore, random.bits_for(pool.mixed[at], random.ACTION))
    pool.next_source[at], pool.next_value[at] = pool.row[at] - pool.table[at] + action, value


def log_step(job: Job, pool: Any, lane: int) -> None:
    if pool.source[lane] != job.reset_source:
        entry = job.log[job.tally.logged]
        entry["episode"], entry["source"] = pool.episode[lane], pool.source[lane]
        entry["successor"], entry["reward"] = pool.successor[lane], pool.reward[lane]
        job.tally.logged += 1


def _move_on(job: Job, pool: Any) -> int:
    """Queues the lanes whose episode has ended, and returns how many."""
    count = 0
    for group in range(pool.groups):
        at = span(group, job.method.width)
        ended = move_span_on(job, pool, at)
        count = append_lanes(pool.queue, count, ended & (pool.learner[at] != IDLE), group * job.method.width)
    return count


def move_span_on(job: Job, pool: Any, at: Lanes) -> Lanes:
    """S, A ← S', A'. Returns where an episode has ended."""
    low, clock = pool.low[at], pool.clock[at]
    ended = has_ended(job, pool, at)
    pool.source[at], pool.value[at] = (where(ended, job.reset_source, pool.next_source[at]), pool.next_value[at])
    pool.last_clock[at], pool.clock[at] = clock, where(ended, 0, clock + random.TICK)
    pool.low[at] = where(ended, random.later_episode(low, 1), low)
    earned = pool.earned[at] + convert(pool.reward[at], np.float64)
    pool.last_earned[at], pool.earned[at] = earned, where(ended, 0, earned)
    return ended
