"""Rollouts of a finite model. With the policy folded in, it is a Markov chain, and a step is one draw.

State 0 of the chain is "between episodes": its outcomes are the first states, and every ending leads to
it. So a reset is a step like any other, and the SIMD loops have no branch.
"""

import weakref
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv import backend
from fastenv.backend.simd import WIDTH, Lanes, convert, lane_bits, lowest_bit, record, span, where
from fastenv.backend.threads import Task, budgets
from fastenv.model import Model, random
from fastenv.model.rules import copy_row
from fastenv.rollouts.results import Share
from fastenv.tables import Sampler, Transitions, make_sampler, policy_probabilities, searchable, tabulate
from fastenv.tables.sampler import Searchable, search

LANES = 256  # lane i plays episodes i, i + LANES, ...
_SPAN = 2 * WIDTH  # two vectors at a time hide the latency of the search
_GROUPS = LANES // _SPAN
_BURST = 256  # ticks over which rewards add up in float32


class _Chain(NamedTuple):
    transitions: Transitions
    action: NDArray[np.int32]  # (outcomes,)
    slot: NDArray[np.uint32]  # (outcomes,): the successor in the model's tabulation
    sampler: Sampler


class _Paths(NamedTuple):
    sampler: Searchable
    action: NDArray[np.int32]
    slot: NDArray[np.uint32]
    states: NDArray[Any]


_uniform_chains: "weakref.WeakKeyDictionary[Model, _Chain]" = weakref.WeakKeyDictionary()


class ChainPlayer:
    def __init__(self, model: Model, policy: Any) -> None:
        if policy is None and model not in _uniform_chains:
            _uniform_chains[model] = _fold(model, None)
        self.model = model
        self.chain = _uniform_chains[model] if policy is None else _fold(model, policy)
        self.paths: _Paths | None = None

    def share_size(self, episodes: int) -> int:
        """Large, as lanes idle at the end of a share; and a power of two of them, to spread evenly."""
        shares = 1 << (max(min(episodes >> 16, 2), episodes >> 20, 1).bit_length() - 1)
        return min(-(-episodes // shares), 2**21) if episodes < 2**32 else 2**26

    def play(self, share: Share) -> Task:
        return self._play_paths(share) if len(share.final_states) else self._play_lanes(share)

    def _play_lanes(self, share: Share) -> Task:
        words, wide = (np.uint32, LANES), (np.float64, LANES)
        pool = record(
            source=words, clock=words, low=words, bits=words, end_low=words, ticks=words, last_clock=words,
            recent=(np.float32, LANES), earned=wide, last_earned=wide, episode=words,
        )  # fmt: skip
        lanes = np.arange(LANES)
        pool.episode[:] = lanes
        pool.low[:] = random.later_episode(share.low, lanes)
        pool.end_low[:] = random.later_episode(share.low, lanes + (share.count - lanes + LANES - 1) // LANES * LANES)
        arguments = self.chain.sampler, share, pool
        kernel, left = backend.specialise(_keep_each if len(share.returns) else _keep_totals, *arguments, 0), share.count
        for budget in budgets(2**16):
            before, left = left, kernel(*arguments, budget)
            yield before - left
            if not left:
                return

    def _play_paths(self, share: Share) -> Task:
        if self.paths is None:
            sampler, kept = searchable(self.chain.transitions)
            self.paths = _Paths(sampler, self.chain.action[kept], self.chain.slot[kept], tabulate(self.model).states)
        kernel, done = backend.specialise(_keep_paths, self.paths, share, 0, 0), 0
        for budget in budgets(2**16):
            before, done = done, kernel(self.paths, share, done, budget)
            yield done - before
            if done == share.count:
                return


def _fold(model: Model, policy: Any) -> _Chain:
    table = tabulate(model)
    _, probability, slot, reward = table.transitions
    source = table.transitions.source
    probability = probability * np.append(policy_probabilities(table, policy), 1)[source]
    number = np.append(np.cumsum(table.live) * table.live, 0)  # of each row, and of the reset
    origin, successor = number[source // model.num_actions], np.where(slot & 1, 0, number[slot >> 1])
    # Sorting puts side by side the outcomes that differ only in their action, so that the sampler merges them.
    order = np.lexsort((reward, successor, origin))
    order = order[probability[order] > 0]
    first = np.searchsorted(origin[order], np.arange(table.live.sum() + 2))
    transitions = Transitions(first, probability[order], successor[order].astype(np.uint32), reward[order])
    action = (source[order] % model.num_actions).astype(np.int32)
    return _Chain(transitions, action, slot[order], make_sampler(transitions))


def _draw(share: Share, pool: Any, at: Lanes) -> Lanes:
    return random.draw(pool.low[at], share.high, pool.clock[at], random.OUTCOME)


def _tick(sampler: Sampler, share: Share, pool: Any, at: Lanes, bits: Lanes) -> tuple[Lanes, Lanes]:
    """Step or reset each lane of a span. Returns the rewards, and where an episode ended."""
    low, clock = pool.low[at], pool.clock[at]
    successor, reward = sampler.pick(sampler, pool.source[at], bits)  # type: ignore[arg-type]
    successor = where(clock == random.clock_at(share.limit), 0, successor)
    ended = successor == 0
    pool.source[at] = successor
    pool.clock[at] = where(ended, 0, clock + random.TICK)
    pool.low[at] = where(ended, random.later_episode(low, LANES), low)
    return reward, ended


def _keep_totals(sampler: Sampler, share: Share, pool: Any, ticks: int) -> int:
    """Go on for about so many ticks. Returns the number of episodes left."""
    while True:
        fewest, left = _episodes_left(pool)
        if left == 0:
            share.total_steps[0] -= share.count  # the ticks that were resets
            for lane in range(LANES):
                share.total_return[0] += pool.earned[lane]
        if left == 0 or ticks <= 0:
            return left
        # While no lane can run out of episodes, nothing needs to check for that.
        if fewest >= 16:
            burst = min(fewest, _BURST)
            _burst(sampler, share, pool, burst)
        else:
            burst = 32
            _careful_burst(sampler, share, pool, burst)
        ticks -= burst
        counted = 0
        for lane in range(LANES):
            pool.earned[lane] += pool.recent[lane]
            counted += int(pool.ticks[lane])
            pool.recent[lane], pool.ticks[lane] = 0, 0
        share.total_steps[0] += counted


def _episodes_left(pool: Any) -> tuple[int, int]:
    fewest, total = random.WORD, 0
    for lane in range(LANES):
        left = random.episodes_between(int(pool.low[lane]), int(pool.end_low[lane])) // LANES
        fewest, total = min(fewest, left), total + left
    return fewest, total


def _burst(sampler: Sampler, share: Share, pool: Any, ticks: int) -> None:
    for group in range(_GROUPS):
        at = span(group, _SPAN)
        pool.bits[at], pool.ticks[at] = _draw(share, pool, at), ticks
    for _ in range(ticks):
        for group in range(_GROUPS):
            at = span(group, _SPAN)
            reward, _ended = _tick(sampler, share, pool, at, pool.bits[at])
            pool.recent[at] = pool.recent[at] + reward
            # Drawing for lanes half a round away gives the processor independent work for its multipliers.
            ahead = span((group + _GROUPS // 2) % _GROUPS, _SPAN)
            pool.bits[ahead] = _draw(share, pool, ahead)


def _careful_burst(sampler: Sampler, share: Share, pool: Any, ticks: int) -> None:
    groups = min(_GROUPS, (share.count + _SPAN - 1) // _SPAN)
    for _ in range(ticks):
        for group in range(groups):
            at = span(group, _SPAN)
            low = pool.low[at]
            playing = low != pool.end_low[at]
            reward, _ended = _tick(sampler, share, pool, at, _draw(share, pool, at))
            pool.low[at] = where(playing, pool.low[at], low)
            pool.recent[at] = pool.recent[at] + where(playing, reward, 0)
            pool.ticks[at] = pool.ticks[at] + convert(playing, np.uint32)


def _keep_each(sampler: Sampler, share: Share, pool: Any, ticks: int) -> int:
    """Go on for so many ticks. Returns the number of episodes left. A lane that has run out plays on, unseen."""
    left = share.count
    for lane in range(LANES):
        left -= int(pool.episode[lane]) // LANES
    groups = min(_GROUPS, (share.count + _SPAN - 1) // _SPAN)
    total, steps = 0.0, 0
    while left and ticks:
        ticks -= 1
        for group in range(groups):
            at = span(group, _SPAN)
            pool.last_clock[at] = pool.clock[at]
            reward, ended = _tick(sampler, share, pool, at, _draw(share, pool, at))
            earned = pool.earned[at] + convert(reward, np.float64)
            pool.last_earned[at], pool.earned[at] = earned, where(ended, 0, earned)
            pool.bits[group] = lane_bits(ended)
        for group in range(groups):
            endings = int(pool.bits[group])
            while endings:
                lane = group * _SPAN + lowest_bit(endings)
                endings &= endings - 1
                episode = pool.episode[lane]
                if episode < share.count:
                    length = random.step_at(int(pool.last_clock[lane]))
                    share.returns[episode], share.lengths[episode] = pool.last_earned[lane], length
                    total, steps, left = total + pool.last_earned[lane], steps + length, left - 1
                    pool.episode[lane] = episode + LANES
    share.total_return[0] += total
    share.total_steps[0] += steps
    return left


def _keep_paths(paths: _Paths, share: Share, episode: int, budget: int) -> int:
    """Play again whole episodes of known length, for about `budget` steps. Returns the next episode."""
    while episode < share.count and budget > 0:
        low, start = random.later_episode(share.low, episode), share.offsets[episode]
        outcome = search(paths.sampler, 0, random.draw(low, share.high, 0, random.OUTCOME))
        for step in range(share.lengths[episode]):
            copy_row(paths.states[paths.slot[outcome]], share.states[start + step])
            bits = random.draw(low, share.high, random.clock_at(step + 1), random.OUTCOME)
            outcome = search(paths.sampler, paths.sampler.outcomes[outcome]["successor"], bits)
            share.actions[start + step] = paths.action[outcome]
            share.rewards[start + step] = paths.sampler.outcomes[outcome]["reward"]
        copy_row(paths.states[paths.slot[outcome]], share.final_states[episode])
        episode, budget = episode + 1, budget - int(share.lengths[episode]) - 1
    return episode
