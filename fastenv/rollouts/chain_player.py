"""Playing a chain: many episodes at a time in SIMD lanes, or one at a time to record its steps."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv import backend
from fastenv.backend.registers import copy_record, private
from fastenv.backend.simd import WIDTH, Lanes, append_lanes, convert, record, span, where
from fastenv.backend.threads import Task, budgets
from fastenv.model import Model, random
from fastenv.model.rules import copy_row
from fastenv.rollouts import totals
from fastenv.rollouts.chain import chain_of
from fastenv.rollouts.results import Share
from fastenv.tables import Sampler, searchable, tabulate
from fastenv.tables.sampler import Searchable, search

LANES = 256  # lane i plays episodes i, i + LANES, ... of a share, one move a tick
_SPAN = 2 * WIDTH  # two vectors at a time hide the latency of the search
_GROUPS = LANES // _SPAN
_MOST_ALONE = 8  # episodes, if the sampler is in registers; if not, any that leave lanes idle
_LONG_BURST, _SHORT_BURST, _RECORDED_BURST = 2048, 32, 8


class Game(NamedTuple):
    sampler: Sampler
    high: int
    last_clock: int  # of the move that reaches the time limit
    idle_moves: int
    narrow: Any  # a Constant: whether float32 holds a lane's sum, so that float64 holds that of all lanes


class Paths(NamedTuple):
    sampler: Searchable
    moves: NDArray[np.void]
    states: NDArray[Any]
    idle_moves: int


class ChainPlayer:
    def __init__(self, model: Model, policy: Any, limit: int) -> None:
        self.model, self.chain = model, chain_of(model, policy)
        self.narrow = self.chain.reward_range * max(limit, _LONG_BURST) <= 2**24
        self.exact_bursts = self.chain.reward_range * _LONG_BURST <= 2**53

    def share_size(self, episodes: int, threads: int) -> int:
        """Large, since lanes idle at the end of a share."""
        parts = threads * -(-episodes // (threads << 23))
        return max(-(-episodes // parts), 2**14)

    def play(self, share: Share) -> Task:
        arguments: tuple[Any, ...]
        if share.recording:
            function, arguments = keep_paths, (self.paths, share, np.zeros(1, np.int64))
        elif share.episodes <= (LANES // 2 if self.chain.sampler is self.chain.scalar_sampler else _MOST_ALONE):
            function = _play_alone  # type: ignore[assignment]
            arguments = self.game(share)._replace(sampler=self.chain.scalar_sampler), share, self.new_walk()
        else:
            in_bursts = self.exact_bursts and not len(share.returns)
            function = _keep_totals if in_bursts else _keep_each  # type: ignore[assignment]
            arguments = self.game(share), share, self._pool(share)
        kernel, left = backend.specialise(function, *arguments, 0), share.episodes
        for budget in budgets(2**14):
            before, left = left, kernel(*arguments, budget)
            yield before - left
            if not left:
                return

    def game(self, share: Share) -> Game:
        idle = self.chain.idle_moves
        last_clock = random.clock_at(share.limit - 1 + idle)
        return Game(self.chain.sampler, share.high, last_clock, idle, backend.Constant(self.narrow))

    @functools.cached_property
    def paths(self) -> Paths:
        sampler, kept = searchable(self.chain.transitions)
        return Paths(sampler, self.chain.moves[kept], tabulate(self.model).states, self.chain.idle_moves)

    def new_walk(self, **more: Any) -> Any:
        """A pool of one lane."""
        word, money = (np.uint32, (1,)), (np.float32 if self.narrow else np.float64, (1,))
        return record(source=word, clock=word, low=word, earned=money, played=np.int64, **more)

    def _pool(self, share: Share) -> Any:
        words, money = (np.uint32, LANES), np.float32 if self.narrow else np.float64
        pool = record(
            source=words,
            clock=words,
            low=words,
            bits=words,
            earned=(money, LANES),
            end_low=words,  # the key of the first episode that the lane must not play
            moves=words,  # made in this burst
            episode=words,
            began=words,  # the tick at which the episode did
            now=np.uint32,
            history=(money, _RECORDED_BURST * LANES),  # `earned` at each tick of the burst
            endings=(np.uint32, _RECORDED_BURST * LANES),  # positions in the history
        )
        lanes = np.arange(LANES)
        pool.episode[:] = lanes
        pool.low[:] = random.later_episode(share.low, lanes)
        pool.end_low[:] = random.later_episode(share.low, lanes + (share.episodes - lanes + LANES - 1) // LANES * LANES)
        return pool


def draw(game: Game, pool: Any, at: Lanes) -> Lanes:
    return random.draw(pool.low[at], game.high, pool.clock[at], random.OUTCOME)


def move_lanes(game: Game, pool: Any, at: Lanes, bits: Lanes) -> tuple[Lanes, Lanes]:
    """One move in each lane of a span. Returns the rewards, and where an episode ended."""
    low, clock = pool.low[at], pool.clock[at]
    successor, reward = game.sampler.pick(game.sampler, pool.source[at], bits)
    successor = where(clock == game.last_clock, 0, successor)
    ended = successor == 0
    pool.source[at] = successor
    pool.clock[at] = where(ended, 0, clock + random.TICK)
    pool.low[at] = where(ended, random.later_episode(low, LANES), low)
    return convert(reward, pool.earned.dtype), ended


def _burst(game: Game, pool: Any, ticks: int, keep: Callable[..., int]) -> int:
    """Move every lane so many times. Returns the count that `keep` hands on."""
    for group in range(_GROUPS // 2):
        pool.bits[span(group, _SPAN)] = draw(game, pool, span(group, _SPAN))
    count = 0
    for tick in range(ticks):
        for group in range(_GROUPS):
            at = span(group, _SPAN)
            reward, ended = move_lanes(game, pool, at, pool.bits[at])
            count = keep(pool, tick, group, reward, ended, count)
            # Drawing for the lanes half a round ahead keeps the multipliers busy during the search.
            ahead = span((group + _GROUPS // 2) % _GROUPS, _SPAN)
            pool.bits[ahead] = draw(game, pool, ahead)
    return count


def _add_up(pool: Any, tick: int, group: int, reward: Lanes, ended: Lanes, count: int) -> int:
    at = span(group, _SPAN)
    pool.earned[at] = pool.earned[at] + reward
    return count


def _note_endings(pool: Any, tick: int, group: int, reward: Lanes, ended: Lanes, count: int) -> int:
    at, entry = span(group, _SPAN), tick * _GROUPS + group
    earned = pool.earned[at] + reward
    pool.history[span(entry, _SPAN)] = earned
    pool.earned[at] = where(ended, 0, earned)
    return append_lanes(pool.endings, count, ended, entry * _SPAN)


def _last_burst(game: Game, pool: Any, ticks: int, groups: int) -> None:
    """A burst in which lanes may run out of episodes, and then count for nothing."""
    for _ in range(ticks):
        for group in range(groups):
            at = span(group, _SPAN)
            low = pool.low[at]
            playing = low != pool.end_low[at]
            reward, _ended = move_lanes(game, pool, at, draw(game, pool, at))
            pool.low[at] = where(playing, pool.low[at], low)
            pool.earned[at] = pool.earned[at] + where(playing, reward, 0)
            pool.moves[at] = pool.moves[at] + convert(playing, np.uint32)


def _episodes_left(pool: Any) -> tuple[int, int]:
    """The fewest that a lane has, and the total."""
    fewest, total = random.WORD, 0
    for lane in range(LANES):
        left = random.episodes_between(np.int64(pool.low[lane]), np.int64(pool.end_low[lane])) // LANES
        fewest, total = min(fewest, left), total + left
    return fewest, total


def gather(game: Game, share: Share, earned: float, amount: float) -> float:
    """Add to a burst's sum if that cannot round, and else to the share's, which is slower."""
    if game.narrow:
        return earned + np.float64(amount)
    totals.add(share.total_return, amount)
    return earned


def _keep_totals(game: Game, share: Share, pool: Any, budget: int) -> int:
    """Go on for about `budget` ticks. Returns the number of episodes left."""
    fewest, left = _episodes_left(pool)
    while left and budget > 0:
        ticks, moves, earned = max(_SHORT_BURST, min(fewest, _LONG_BURST)), 0, 0.0
        if ticks <= fewest:
            _burst(game, pool, ticks, _add_up)
            moves = ticks * LANES
        else:
            _last_burst(game, pool, ticks, min(_GROUPS, (share.episodes + _SPAN - 1) // _SPAN))
        for lane in range(LANES):
            moves, earned = moves + pool.moves[lane], gather(game, share, earned, pool.earned[lane])
            pool.moves[lane], pool.earned[lane] = 0, 0
        budget, before = budget - ticks, left
        fewest, left = _episodes_left(pool)
        totals.add(share.total_return, earned)
        share.total_steps[0] += moves - (before - left) * game.idle_moves
    return left


def _keep_each(game: Game, share: Share, pool: Any, budget: int) -> int:
    """As `_keep_totals`. A lane that has run out of episodes plays on, and nothing of it is kept."""
    left, steps = share.episodes, 0
    for lane in range(LANES):
        left -= pool.episode[lane] // LANES
    while left and budget > 0:
        now, earned = np.int64(pool.now), 0.0
        for ending in range(_burst(game, pool, _RECORDED_BURST, _note_endings)):
            entry = pool.endings[ending]
            lane, end = entry % np.uint32(LANES), now + np.int64(entry) // LANES + 1
            episode = pool.episode[lane]
            if episode < share.episodes:
                length, paid = (end - pool.began[lane] & random.WORD) - game.idle_moves, pool.history[entry]
                if game.narrow or len(share.returns):  # narrow totals alone go by `_keep_totals`
                    share.returns[episode], share.lengths[episode] = paid, length
                pool.episode[lane], pool.began[lane] = episode + LANES, end & random.WORD
                left, earned, steps = left - 1, gather(game, share, earned, paid), steps + length
        totals.add(share.total_return, earned)
        pool.now, budget = now + _RECORDED_BURST & random.WORD, budget - _RECORDED_BURST
    share.total_steps[0] += steps
    return left


def _play_alone(game: Game, share: Share, walk: Any, budget: int) -> int:
    """As `_keep_totals`, one episode after another."""
    share.total_steps[0] += play_lane(game, share, walk, 0, 1, budget * _MOST_ALONE)
    return share.episodes - walk.played


def play_lane(game: Game, share: Share, kept: Any, first: int, stride: int, moves: int) -> int:
    """Go on with episodes `first`, `first + stride`, ... for so many moves. Returns the steps of those that end."""
    walk, at, steps, earned = private(kept), span(0, 1), 0, 0.0
    copy_record(kept, walk)
    episode = first + walk.played * stride
    while moves and episode < share.episodes:
        walk.low[0], clock = random.later_episode(share.low, episode), np.int64(walk.clock[0])
        walk.earned[at] = walk.earned[at] + move_lanes(game, walk, at, draw(game, walk, at))[0]
        if walk.source[0] == 0:
            length = random.step_at(clock) + 1 - game.idle_moves
            if len(share.returns):
                share.returns[episode], share.lengths[episode] = walk.earned[0], length
            episode, steps, earned = episode + stride, steps + length, gather(game, share, earned, walk.earned[0])
            walk.earned[0], walk.played = 0, walk.played + 1
        moves -= 1
    totals.add(share.total_return, earned)
    copy_record(walk, kept)
    return steps


def keep_paths(paths: Paths, share: Share, done: NDArray[np.int64], budget: int) -> int:
    """Play again whole episodes of known length, for about `budget` moves. Returns the number left."""
    while done[0] < share.episodes and budget > 0:
        episode, source = done[0], 0
        low, start = random.later_episode(share.low, episode), share.offsets[episode] - paths.idle_moves
        moves = share.lengths[episode] + paths.idle_moves
        for tick in range(moves):
            bits = random.draw(low, share.high, random.clock_at(tick), random.OUTCOME)
            move = paths.moves[search(paths.sampler, source, bits)]
            source = move["successor"]
            if tick >= paths.idle_moves:
                copy_row(paths.states[move["from_slot"]], share.states[start + tick])
                share.actions[start + tick], share.rewards[start + tick] = move["action"], move["reward"]
            if tick == moves - 1:
                copy_row(paths.states[move["to_slot"]], share.final_states[episode])
        done[0], budget = episode + 1, budget - moves
    return share.episodes - done[0]
