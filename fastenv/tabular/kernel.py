"""The learning kernel: environment and update, fused, for a pool of lanes at a time.

A tick is a few short loops over the pool, not one long one. Each is a chain of dependent instructions,
and the processor can only overlap the chains of different vectors when they are short.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastenv.backend.simd import Lanes, append_lanes, convert, load_rows, span, where
from fastenv.model import random
from fastenv.tabular import seating
from fastenv.tabular.algorithms import best_value, epsilon_greedy, td_change, td_target
from fastenv.tabular.pool import IDLE, LANES, Job


def learn(job: Job, pools: NDArray[np.void], ticks: int) -> int:
    """Go on for so many ticks, or until the log is full. Returns the number of lanes still busy."""
    if job.tally.seated == 0:
        for index in range(len(pools)):
            seating.fill(job, pools[index])
    while job.tally.busy and ticks and job.tally.logged < len(job.log):
        ticks -= 1
        for index in range(len(pools)):
            _tick(job, pools[index], index * LANES)
    return job.tally.busy


def _tick(job: Job, pool: Any, first_trace: int) -> None:
    _step_environments(job, pool)
    read_rows(job, pool)
    if job.method.algorithm.chooses_first:
        _choose(job, pool)
    job.method.update(job, pool, first_trace)
    if not job.method.algorithm.chooses_first:
        _choose(job, pool)
    if pool.watched:
        _log(job, pool, pool.watched - 1)
    for ending in range(_move_on(job, pool)):
        seating.end_episode(job, pool, pool.queue[ending], first_trace)


def _step_environments(job: Job, pool: Any) -> None:
    for group in range(pool.groups):
        at = span(group, job.method.width)
        bits = random.draw(pool.low[at], pool.high[at], pool.clock[at], random.OUTCOME)
        successor, reward = job.sampler.pick(job.sampler, pool.source[at], bits)
        pool.successor[at], pool.reward[at] = successor, reward
        pool.row[at] = pool.table[at] + (successor >> 1) * len(pool.values)


def read_rows(job: Job, pool: Any) -> None:
    for group in range(pool.groups):
        load_rows(job.q, pool.row, span(group, job.method.width), pool.values)


def _choose(job: Job, pool: Any) -> None:
    for group in range(pool.groups):
        at = span(group, job.method.width)
        low, high, clock = pool.low[at], pool.high[at], pool.clock[at]
        explore = random.draw(low, high, clock, random.EXPLORATION) >> 1 < pool.explore_below[at]
        action, value = epsilon_greedy(pool.values, at, explore, random.draw(low, high, clock, random.ACTION))
        pool.next_source[at], pool.next_value[at] = pool.row[at] - pool.table[at] + action, value


def _target(job: Job, pool: Any, at: Lanes) -> Lanes:
    outlook = job.method.algorithm.outlook(pool.values, at, pool.next_value[at], pool.epsilon[at])
    return td_target(pool.reward[at], pool.gamma[at], outlook, pool.successor[at] & 1 != 0)


def update_own(job: Job, pool: Any, first_trace: int) -> None:
    """A one-step update where each lane has a table to itself, so that Q(S, A) is still as it last read it."""
    for group in range(pool.groups):
        at = span(group, job.method.width)
        value, source, row = pool.value[at], pool.source[at], pool.row[at]
        value = value + td_change(value, _target(job, pool, at), pool.alpha[at])
        # A lane that is resetting writes back what it has just read, which is cheaper than a branch.
        resetting = source == job.reset_source
        cell, value = where(resetting, row, pool.table[at] + source), where(resetting, pool.values[0][at], value)
        pool.cell[at], pool.value[at] = where(pool.learner[at] == IDLE, IDLE, cell), value
        if job.method.algorithm.chooses_first:
            pool.next_value[at] = where(pool.next_source[at] == source, value, pool.next_value[at])
        else:
            column = cell - row
            for action in range(len(pool.values)):
                pool.values[action][at] = where(column == action, value, pool.values[action][at])
    for lane in range(pool.groups * job.method.width):
        if pool.cell[lane] != IDLE:
            job.q[pool.cell[lane]] = pool.value[lane]


def update_in_turn(job: Job, pool: Any, first_trace: int) -> None:
    """Lane after lane, each from the table as the one before left it."""
    algorithm, traces, count = job.method.algorithm, job.traces, 0
    for group in range(pool.groups):
        at = span(group, job.method.width)
        pool.target[at] = _target(job, pool, at)
        if algorithm.cuts_traces:
            pool.decay[at] = where(pool.next_value[at] == best_value(pool.values, at), pool.trace_decay[at], 0)
        learning = (pool.source[at] != job.reset_source) & (pool.learner[at] != IDLE)
        count = append_lanes(pool.queue, count, learning, group * job.method.width)
    lanes = pool.queue[:count]
    if algorithm.has_traces:
        # Apart from the sweep, whose vector loads would otherwise wait for these stores.
        for lane in lanes:
            traces.visit(traces, first_trace + lane, pool.source[lane])
    for lane in lanes:
        table, cell = job.q[pool.table[lane] :], pool.source[lane]
        change = td_change(table[cell], pool.target[lane], pool.alpha[lane])
        if algorithm.has_traces:
            decay = pool.decay[lane] if algorithm.cuts_traces else pool.trace_decay[lane]
            traces.apply(traces, first_trace + lane, table, change, decay)
        else:
            table[cell] += change
    if not algorithm.chooses_first:
        read_rows(job, pool)


def _log(job: Job, pool: Any, lane: int) -> None:
    if pool.source[lane] != job.reset_source:
        entry = job.log[job.tally.logged]
        entry["episode"], entry["source"] = job.learners[job.watched]["episodes"], pool.source[lane]
        entry["successor"], entry["reward"] = pool.successor[lane], pool.reward[lane]
        job.tally.logged += 1


def _move_on(job: Job, pool: Any) -> int:
    """S, A ← S', A'. Queues the lanes whose episode has ended, and returns how many."""
    count = 0
    for group in range(pool.groups):
        at = span(group, job.method.width)
        low, clock = pool.low[at], pool.clock[at]
        ended = (pool.successor[at] & 1 != 0) | (clock == job.last_clock)
        pool.source[at], pool.value[at] = where(ended, job.reset_source, pool.next_source[at]), pool.next_value[at]
        pool.last_clock[at], pool.clock[at] = clock, where(ended, 0, clock + random.TICK)
        pool.low[at] = where(ended, random.later_episode(low, 1), low)
        earned = pool.earned[at] + convert(pool.reward[at], np.float64)
        pool.last_earned[at], pool.earned[at] = earned, where(ended, 0, earned)
        count = append_lanes(pool.queue, count, ended & (pool.learner[at] != IDLE), group * job.method.width)
    return count
