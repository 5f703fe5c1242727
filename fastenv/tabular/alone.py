"""One agent at a time: the kernel's stages on a pool of one lane, which lives in registers.

A thread of a GPU always works so, and one of the CPU does when it has too few agents to fill a vector.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastenv.backend.registers import private
from fastenv.backend.simd import span
from fastenv.tabular import kernel, seating, traces, updates
from fastenv.tabular.pool import Job, has_ended

# What there is to an episode that the end of a call cuts in two.
PAUSED = np.dtype([("clock", np.uint32), ("source", np.uint32), ("earned", np.float64)], align=True)


def learn(job: Job, seat: tuple[NDArray[np.void], NDArray[np.void]], ticks: int) -> bool:
    """Go on with the first agent that has episodes left. `seat` is an empty pool, for its dtype, and a `PAUSED`."""
    agent = job.tally.seated
    episodes, steps = go_on(job, private(seat[0]), agent, seat[1][0], job.q[agent * job.stride :], ticks)
    job.tally.episodes, job.tally.steps = job.tally.episodes + episodes, job.tally.steps + steps
    job.tally.seated = agent + (job.learners[agent]["episodes"] == job.until)
    return job.tally.seated < len(job.learners)


def go_on(job: Job, pool: Any, agent: int, paused: Any, table: NDArray[np.float32], ticks: int) -> tuple[int, int]:
    """For so many ticks, or until the log is full. Returns the episodes finished, and their steps."""
    before, steps = job.learners[agent]["episodes"], 0
    seating.seat(job, pool, 0, agent)
    pool.table[0], pool.clock[0], pool.earned[0] = 0, paused["clock"], paused["earned"]
    pool.source[0] = paused["source"] if paused["clock"] else job.reset_source
    while ticks and pool.episode[0] != job.until and not (pool.watched and job.tally.logged == len(job.log)):
        steps += _tick(job, pool, table)
        ticks -= 1
    paused["clock"], paused["source"], paused["earned"] = pool.clock[0], pool.source[0], pool.earned[0]
    job.learners[agent]["episodes"] = pool.episode[0]
    return pool.episode[0] - before, steps


def _tick(job: Job, pool: Any, table: NDArray[np.float32]) -> int:
    """Returns the length of the episode that it ends, or 0.

    Where the lanes of a vector select, one lane branches. The processor can then run ahead of the update.
    """
    algorithm, at = job.method.algorithm, span(0, 1)
    kernel.step_span(job, pool, at)
    _read_row(pool, table)
    exploring = kernel.explores(pool, 0)
    if exploring:  # which needs only the legal actions, and so need not wait
        kernel.choose_in_span(pool, at, True)
    elif algorithm.chooses_first:
        kernel.choose_in_span(pool, at, False)
    if pool.source[0] != job.reset_source:
        pool.target[at] = updates.target_of(job, pool, at)
        if algorithm.has_traces:
            pool.decay[at] = updates.trace_decay_of(job, pool, at)
        updates.update_lane(job, pool, 0, 0, table)
    if not (exploring or algorithm.chooses_first):
        _read_row(pool, table)
        kernel.choose_in_span(pool, at, False)
    if pool.watched:
        kernel.log_step(job, pool, 0)
        if algorithm.has_traces and has_ended(job, pool, 0):
            traces.move_out(job.traces, 0, job.watched_traces)
    if has_ended(job, pool, 0):
        kernel.move_span_on(job, pool, at)
        return seating.end_episode(job, pool, 0)
    kernel.move_span_on(job, pool, at)
    return 0


def _read_row(pool: Any, table: NDArray[np.float32]) -> None:
    for action in range(len(pool.values)):
        pool.values[action, 0] = table[np.uint32(pool.row[0] + action)]
