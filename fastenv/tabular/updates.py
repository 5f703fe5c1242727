"""Three ways to write a tick's updates to the tables. Where more than one applies, they agree bit for bit."""

from typing import Any

from fastenv.backend.simd import WIDTH, Lanes, append_lanes, load_rows, maximum, span, where
from fastenv.tabular import traces
from fastenv.tabular.algorithms import best_value, td_change, td_target
from fastenv.tabular.pool import IDLE, Job, has_ended

_VECTOR_BITS = WIDTH.bit_length() - 1


def read_rows(job: Job, pool: Any) -> None:
    for group in range(pool.groups):
        load_rows(job.q, pool.row, span(group, job.method.width), pool.values)


def one_step(job: Job, pool: Any, first_trace: int) -> None:
    """Each lane has a table to itself, so Q(S, A) is still as the lane last saw it."""
    for group in range(pool.groups):
        at = span(group, job.method.width)
        value, source, row = pool.value[at], pool.source[at], pool.row[at]
        value = value + td_change(value, target_of(job, pool, at), pool.alpha[at])
        # A lane that is resetting writes back what it has just read, which is cheaper than a branch.
        resetting = source == job.reset_source
        cell, value = (where(resetting, row, pool.table[at] + source), where(resetting, pool.values[0][at], value))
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


def with_dense_traces(job: Job, pool: Any, first_trace: int) -> None:
    """Each lane has a small table to itself, and sweeps it as far as the episode has reached."""
    width = job.method.width
    for group in range(pool.groups):
        at = span(group, width)
        learning, source = _is_learning(job, pool, at), pool.source[at]
        pool.cell[at] = pool.table[at] + where(learning, source, 0)
        pool.reach[at] = where(learning, maximum(pool.reach[at], (source >> _VECTOR_BITS) + 1), 0)
    # Sorted by reach, the lanes run loops whose lengths the processor can predict.
    count = 0
    for reach in range(1, job.traces.vectors + 1):
        for group in range(pool.groups):
            count = append_lanes(pool.queue, count, pool.reach[span(group, width)] == reach, group * width)
        pool.queued[reach] = count
    for group in range(pool.groups):
        at = span(group, width)
        load_rows(job.q, pool.cell, at, pool.current)
        pool.change[at] = td_change(pool.current[0][at], target_of(job, pool, at), pool.alpha[at])
        pool.decay[at] = trace_decay_of(job, pool, at)
    for reach in range(1, job.traces.vectors + 1):
        _sweep_tables(job, pool, reach)
    _keep_watched_traces(job, pool, first_trace)


def _sweep_tables(job: Job, pool: Any, reach: int) -> None:
    strength, cells = job.traces.strength, job.traces.cell[span(0, WIDTH)]
    for position in range(pool.queued[reach - 1], pool.queued[reach]):
        lane = pool.queue[position]
        first, change, decay = pool.table[lane] >> _VECTOR_BITS, pool.change[lane], pool.decay[lane]
        to_visited = pool.source[lane] - cells
        for vector in range(job.traces.vectors):  # a constant bound, so that it unrolls
            if vector == reach:
                break
            at, own = span(first + vector, WIDTH), span(lane * job.traces.vectors + vector, WIDTH)
            job.q[at], strength[own] = traces.sweep(
                job.q[at], strength[own], to_visited == vector * WIDTH, change, decay
            )


def in_turn(job: Job, pool: Any, first_trace: int) -> None:
    """Lane after lane, each from the table as the one before left it."""
    algorithm, count = job.method.algorithm, 0
    for group in range(pool.groups):
        at = span(group, job.method.width)
        pool.target[at] = target_of(job, pool, at)
        if algorithm.has_traces:
            pool.decay[at] = trace_decay_of(job, pool, at)
        count = append_lanes(pool.queue, count, _is_learning(job, pool, at), group * job.method.width)
    for lane in pool.queue[:count]:
        update_lane(job, pool, lane, first_trace, job.q[pool.table[lane] :])
    if algorithm.has_traces:
        _keep_watched_traces(job, pool, first_trace)
    if not algorithm.chooses_first:
        read_rows(job, pool)


def update_lane(job: Job, pool: Any, lane: int, first_trace: int, table: Any) -> None:
    """Once the lane's target is set, and the decay of its traces."""
    cell = pool.source[lane]
    change = td_change(table[cell], pool.target[lane], pool.alpha[lane])
    if job.method.algorithm.has_traces:
        traces.follow_list(job.traces, first_trace + lane, table, cell, change, pool.decay[lane])
    else:
        table[cell] += change


def _is_learning(job: Job, pool: Any, at: Lanes) -> Lanes:
    return (pool.source[at] != job.reset_source) & (pool.learner[at] != IDLE)


def target_of(job: Job, pool: Any, at: Lanes) -> Lanes:
    outlook = job.method.algorithm.outlook(pool.values, at, pool.next_value[at], pool.epsilon[at])
    return td_target(pool.reward[at], pool.gamma[at], outlook, pool.successor[at] & 1 != 0)


def trace_decay_of(job: Job, pool: Any, at: Lanes) -> Lanes:
    """γ λ; or 0, which clears the traces, at the end of an episode and where Watkins's rule cuts them."""
    clears = has_ended(job, pool, at) & (pool.learner[at] != job.watched & IDLE)
    if job.method.algorithm.cuts_traces:
        clears = clears | (pool.successor[at] & 1 == 0) & (pool.next_value[at] != best_value(pool.values, at))
    return where(clears, 0, pool.trace_decay[at])


def _keep_watched_traces(job: Job, pool: Any, first_trace: int) -> None:
    if pool.watched and has_ended(job, pool, pool.watched - 1):
        traces.move_out(job.traces, first_trace + pool.watched - 1, job.watched_traces)
