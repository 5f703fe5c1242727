"""The learning kernel's tick, for steps that were taken outside it. Environment i sits in lane i."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv.model import random
from fastenv.tabular import kernel, seating
from fastenv.tabular.pool import IDLE, LANES, Job
from fastenv.tabular.updates import read_rows

WRONG_OBSERVATION, WRONG_REWARD, EMPTY_MASK = 1, 2, 3
FAULTS = 4
MASKED, OFFERED = 1, 2  # bits: what has been seen of a cell


class Feed(NamedTuple):
    """The latest step of each environment, and the answer to it."""

    first_observation: int
    first_action: int
    rows: int
    observation: NDArray[np.int64]
    reward: NDArray[np.float32]
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]
    has_mask: NDArray[np.bool_]
    mask: NDArray[np.bool_]  # (environments, actions)
    age: NDArray[np.int64]  # of that step in its episode, where the reset is 0
    action: NDArray[np.int64]
    seen: NDArray[np.uint8]  # beside the flat `q`


def absorb(job: Job, pools: NDArray[np.void], feed: Feed, stepped: bool) -> int:
    """Learn from a step and choose the next actions. Unless `stepped`, only those that were due a reset have moved.

    Returns the number of episodes that ended, or −(environment × FAULTS + fault) with nothing changed.
    """
    if job.tally.seated == 0:
        for index in range(len(pools)):
            seating.fill(job, pools[index])
    for env in range(len(feed.action)):
        fault = _fault(feed, env) if stepped or feed.age[env] == 0 else 0
        if fault:
            return -(env * FAULTS + fault)
    ended = 0
    for index in range(len(pools)):
        pool, first = pools[index], index * LANES
        lanes = min(LANES, len(feed.action) - first)
        pool.groups = (lanes + job.method.width - 1) // job.method.width  # an idle lane must still act
        _take_in(job, pool, feed, first, lanes, stepped)
        read_rows(job, pool)
        for learned in range(2):
            _mask(pool, feed, first, lanes)
            if learned != job.method.algorithm.chooses_first:
                kernel.choose(job, pool)
            if stepped and not learned:
                job.method.update(job, pool, first)
        if stepped and pool.watched:
            kernel.log_step(job, pool, pool.watched - 1)
        ended += _move_on(job, pool, feed, first, lanes, stepped)
        seating.note_progress(job, pool)
    return ended


def _fault(feed: Feed, env: int) -> int:
    if not 0 <= feed.observation[env] - feed.first_observation < feed.rows:
        return WRONG_OBSERVATION
    if not np.isfinite(feed.reward[env]):
        return WRONG_REWARD
    if feed.has_mask[env]:
        for legal in feed.mask[env]:
            if legal:
                return 0
        if not (feed.terminated[env] or feed.truncated[env]):
            return EMPTY_MASK
        feed.has_mask[env] = False
    return 0


def _take_in(job: Job, pool: Any, feed: Feed, first: int, lanes: int, stepped: bool) -> None:
    for lane in range(lanes):
        env = first + lane
        if not stepped and feed.age[env]:
            continue
        row = feed.observation[env] - feed.first_observation
        pool.mixed[lane] = random.mix(int(pool.low[lane]), int(pool.high[lane]), random.clock_at(int(feed.age[env])))
        pool.successor[lane], pool.reward[lane] = 2 * row + feed.terminated[env], feed.reward[env]
        pool.row[lane] = pool.table[lane] + row * len(pool.values)
        pool.clock[lane] = job.last_clock if feed.truncated[env] else 0  # how the updates learn of a truncation
        if pool.learner[lane] != IDLE and not feed.terminated[env]:
            for action in range(len(pool.values)):
                masked = feed.has_mask[env] and not feed.mask[env, action]
                feed.seen[pool.row[lane] + action] |= MASKED if masked else OFFERED


def _mask(pool: Any, feed: Feed, first: int, lanes: int) -> None:
    """A mask need not be a function of the observation, so it is kept out of the table."""
    for lane in range(lanes):
        if feed.has_mask[first + lane]:
            for action in range(len(pool.values)):
                if not feed.mask[first + lane, action]:
                    pool.values[action, lane] = -np.inf


def _move_on(job: Job, pool: Any, feed: Feed, first: int, lanes: int, stepped: bool) -> int:
    """S, A ← S', A'. Returns how many episodes have ended."""
    ended = queued = 0
    for lane in range(lanes):
        env = first + lane
        if not stepped and feed.age[env]:
            continue
        pool.earned[lane] += pool.reward[lane] if feed.age[env] else 0
        if feed.terminated[env] or feed.truncated[env]:
            pool.last_clock[lane], pool.last_earned[lane] = random.clock_at(int(feed.age[env])), pool.earned[lane]
            pool.source[lane], pool.low[lane] = job.reset_source, random.later_episode(int(pool.low[lane]), 1)
            pool.earned[lane], feed.age[env], pool.queue[queued] = 0, 0, lane
            ended, queued = ended + 1, queued + int(pool.learner[lane] != IDLE)
        else:
            pool.source[lane], feed.age[env] = pool.next_source[lane], feed.age[env] + 1
            feed.action[env] = np.int64(pool.source[lane]) % len(pool.values) + feed.first_action
    seating.end_episodes(job, pool, queued)
    return ended
