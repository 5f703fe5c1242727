"""What the learning kernel works on.

A learner is one environment that feeds one table. A pool is the SIMD lanes in which learners take their
steps. Between episodes, all there is to a learner is its record and its table.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv.backend.simd import WIDTH, records
from fastenv.tables import Sampler
from fastenv.tabular.algorithms import Algorithm
from fastenv.tabular.traces import Traces

# Environments that share a table take turns in blocks of this many, so changing it changes their results.
LANES = 128
IDLE = 0xFFFFFFFF

LEARNER = np.dtype(
    [
        ("low", np.uint32),  # the key of its first episode
        ("high", np.uint32),
        ("gamma", np.float32),
        ("lam", np.float32),
        *[(f"{name}{part}", np.float64) for name in ("epsilon", "alpha") for part in ("", "_decay", "_min")],
        ("episodes", np.int64),  # finished
    ],
    align=True,
)
LOGGED_STEP = np.dtype(
    [("episode", np.uint32), ("source", np.uint32), ("successor", np.uint32), ("reward", np.float32)], align=True
)


class Method(NamedTuple):
    """The part of a job that is compiled in."""

    width: int
    shared: int  # whether several learners feed one table
    thinned: int  # whether an entry of the history sums several episodes
    decays: int
    algorithm: Algorithm
    update: Callable[..., None]


class Job(NamedTuple):
    """A run of consecutive agents, to be trained until each learner has finished `until` episodes."""

    method: Method
    sampler: Sampler
    reset_source: int
    last_clock: int
    until: int
    envs: int
    every: int
    stride: int  # from one table to the next
    q: NDArray[np.float32]  # flat
    learners: NDArray[np.void]
    entries: int  # in an agent's history
    returns: NDArray[Any]  # flat
    lengths: NDArray[Any]
    traces: Traces
    tally: Any  # a record: learners `seated`, `busy` lanes, `episodes` and `steps` done, steps `logged`
    watched: int  # the learner whose steps are logged, or −1
    log: NDArray[np.void]
    watched_traces: NDArray[np.float32]  # flat; as they stood at the end of its latest episode


def make_pools(count: int, actions: int, vectors: int, lanes: int = LANES) -> NDArray[np.void]:
    words, reals = (np.uint32, (lanes,)), (np.float32, (lanes,))
    return records(
        count,
        groups=np.int64,  # the vectors that hold a busy lane
        watched=np.int64,  # 1 + the lane of the watched learner, or 0
        learner=words,  # or IDLE
        episode=words,
        history=(np.int64, (lanes,)),  # where the agent's entries start
        table=words,  # where the agent's table starts in `q`
        low=words,
        high=words,
        clock=words,
        mixed=words,  # this tick's random numbers
        earned=(np.float64, (lanes,)),
        epsilon=reals,
        explore_below=words,  # ε × 2**31
        alpha=reals,
        gamma=reals,
        trace_decay=reals,
        source=words,  # the cell of (S, A) in the table; or the reset, which takes a tick of its own
        value=reals,  # Q(S, A)
        successor=words,  # the slot of S'
        reward=reals,
        row=words,  # where Q(S', ·) starts in `q`
        values=(np.float32, (actions, lanes)),
        next_source=words,
        next_value=reals,
        target=reals,
        current=(np.float32, (1, lanes)),  # Q(S, A), read again
        change=reals,
        reach=words,  # the leading vectors of the table that may hold a trace
        decay=reals,  # of the traces, in this step
        cell=words,  # the place in `q` to write
        last_clock=words,  # before this tick
        last_earned=(np.float64, (lanes,)),  # after it
        queue=(np.uint32, lanes + WIDTH),  # of lanes
        queued=(np.uint32, vectors + 1),  # lanes in the queue, up to each reach
    )


def has_ended(job: Job, pool: Any, at: Any) -> Any:
    """Whether this tick's step terminates or reaches the time limit, for a span or one lane."""
    return (pool.successor[at] & 1 != 0) | (pool.clock[at] == job.last_clock)
