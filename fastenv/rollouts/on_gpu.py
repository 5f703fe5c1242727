"""Rollouts on a GPU. Each thread plays its part of a share with the CPU players' own functions."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv.backend import Constant
from fastenv.backend.simd import record, span
from fastenv.backend.threads import Task, budgets
from fastenv.cuda import block, memory
from fastenv.cuda.block import Tally
from fastenv.cuda.launch import Kernel, Report, rules_on_gpu
from fastenv.model import random
from fastenv.model.rules import Rules
from fastenv.rollouts import choosing, totals
from fastenv.rollouts.chain_player import LANES, ChainPlayer, Game, Paths, draw, gather, keep_paths, move_lanes
from fastenv.rollouts.choosing import Chooser
from fastenv.rollouts.direct import DirectPlayer, play_on
from fastenv.rollouts.results import Share
from fastenv.tables.on_gpu import shared_bytes, staged
from fastenv.tables.sampler import merged

MOST_THREADS = 2**18  # about what the largest GPUs run at once
_MOST_KEPT = 2**26  # episodes whose returns are on the GPU at a time
_TOTALS = 256  # rows of digits, so that blocks seldom add to the same one
_FIRST_BUDGET, _SECONDS = 64, 0.1


class _Part(NamedTuple):
    """A thread's part of a share."""

    episodes: int
    low: int
    total_return: NDArray[np.int64]
    total_steps: NDArray[np.int64]
    returns: NDArray[np.float32]
    lengths: NDArray[np.int32]
    offsets: NDArray[np.int64]
    final_states: NDArray[Any]


class _Sight(NamedTuple):
    observation: NDArray[Any]
    mask: NDArray[np.int8]


class _Sampled(NamedTuple):
    sampler: Any


class GpuPlayer:
    def __init__(self, player: ChainPlayer | DirectPlayer, per_episode: bool) -> None:
        self.player, self.per_episode, self.report = player, per_episode, Report()

    def share_size(self, episodes: int, threads: int) -> int:
        return _MOST_KEPT if self.per_episode else 2**32

    def play(self, share: Share) -> Task:
        if recording := len(share.final_states):  # the share's own stretch of the trajectories
            steps = slice(share.offsets[0], share.offsets[-1] + share.lengths[-1])
            paths = {name: getattr(share, name)[steps] for name in ("states", "actions", "rewards")}
            share = share._replace(offsets=share.offsets - steps.start, **paths)
        each = -(-share.episodes // MOST_THREADS)
        threads = -(-share.episodes // (each * LANES)) * LANES
        function, walk, arguments, room = self._method(share)
        outputs = ["returns", "lengths", "states", "actions", "rewards", "final_states"]
        size = threads * walk.itemsize + share.offsets.nbytes + sum(getattr(share, name).nbytes for name in outputs)
        memory.require_memory(size, f"a rollout of {share.episodes:,} episodes", "ask for fewer at a time")
        blank = {name: memory.empty(getattr(share, name).shape, getattr(share, name).dtype) for name in outputs}
        if recording:
            blank["lengths"].write(share.lengths)
        digits, walks = memory.zeros((_TOTALS, len(share.total_return)), np.int64), memory.zeros(threads, walk.dtype)
        arguments = (*arguments, memory.upload(share._replace(total_return=digits, **blank)), each, walks)  # type: ignore[arg-type]
        kernel, left = Kernel(function, self.report, *arguments, 0, subject=self._subject), share.episodes
        for budget in budgets(_FIRST_BUDGET, _SECONDS):
            kernel.launch(threads, *arguments, budget, block_size=LANES, shared_bytes=room)
            news = self.report.read()
            if news.fault:
                assert isinstance(self.player, DirectPlayer)
                raise self.player.error(news.fault, share.first + news.thread * each, walks.read()[news.thread])
            share.total_steps[0] += news.steps
            yield news.done
            if not (left := left - news.done):
                break
        share.total_return[:] = digits.read().sum(axis=0)
        for name in outputs[2:] if recording else outputs[:2]:
            blank[name].read(getattr(share, name))

    @property
    def _subject(self) -> str:
        return self.player.model.name + " or the policy" * (getattr(self.player, "policy", None) is not None)

    @functools.cached_property
    def _rules(self) -> Rules:
        return rules_on_gpu(self.player.model)

    def _method(self, share: Share) -> tuple[Callable[..., None], Any, tuple[Any, ...], int]:
        """The kernel, a thread's record, the first arguments, and the shared memory of a block."""
        player, model, counts = self.player, self.player.model, {"steps": (np.int64, (1,))}
        if isinstance(player, DirectPlayer):
            seen = model.observation_space.dtype, (1 if player.policy is None else model.observation_size,)
            walk = player.new_walk(observation=seen, **counts)
            chooser = choosing.chooser(model, player.policy, player.arguments, walk)
            return _play_directly, walk, (self._rules, memory.map_leaves(_read_only, memory.upload(chooser))), 0
        if len(share.final_states):
            return _record_chain, record(done=(np.int64, (1,)), **counts), (memory.upload(player.paths),), 0
        word, money = (np.uint32, (1,)), (np.float32 if player.narrow else np.float64, (1,))
        walk = record(source=word, clock=word, low=word, earned=money, played=np.int64, **counts)
        sampler = merged(player.chain.transitions)
        game, room = player.game(share)._replace(sampler=sampler), shared_bytes(sampler)
        return _play_chain, walk, (memory.upload(game), Constant(room > 0)), room


def _read_only(value: Any) -> Any:
    """What a policy wrote to its arguments would stay on the GPU, so it must not compile."""
    return dataclasses.replace(value, writeable=False) if isinstance(value, memory.Array) else value


def _part(whole: Share, first: int, count: int, steps: NDArray[np.int64]) -> Share:
    own = slice(first, first + count)
    episodes, low = min(count, whole.episodes - first), random.later_episode(whole.low, first)
    digits = whole.total_return[block.thread_number() // LANES % _TOTALS]
    kept = whole.returns[own], whole.lengths[own], whole.offsets[own], whole.final_states[own]
    return block.replaced(whole, _Part(episodes, low, digits, steps, *kept))


def _play_directly(
    report: Tally, rules: Rules, chooser: Chooser, whole: Share, each: int, walks: Any, budget: int
) -> None:
    thread, walk = block.thread_number(), block.private(walks)
    block.copy_record(walks[thread], walk)
    share, before = _part(whole, thread * each, each, walk.steps), walk.episode
    if before < share.episodes:
        walk.steps[0] = 0
        fault = play_on(rules, block.replaced(chooser, _Sight(walk.observation, walk.mask)), share, walk, budget)
        block.note_fault(report, fault)
        block.copy_record(walk, walks[thread])
        block.count(report, walk.episode - before, walk.steps[0])


def _record_chain(report: Tally, paths: Paths, whole: Share, each: int, walks: Any, budget: int) -> None:
    walk = walks[block.thread_number()]
    share, before = _part(whole, block.thread_number() * each, each, walk.steps), walk.done[0]
    keep_paths(paths, share, walk.done, budget)
    block.count(report, walk.done[0] - before, 0)


def _play_chain(report: Tally, game: Game, fits: int, whole: Share, each: int, walks: Any, budget: int) -> None:
    """A block is what a pool of lanes is on the CPU, so neighbouring threads write neighbouring episodes."""
    near = block.replaced(game, _Sampled(staged(game.sampler, fits)))  # type: ignore[arg-type]
    thread, lane, walk = block.thread_number(), block.lane_number(), block.private(walks)
    block.copy_record(walks[thread], walk)
    share, at = _part(whole, (thread - lane) * each, each * LANES, walk.steps), span(0, 1)
    episode, steps, earned = lane + walk.played * LANES, 0, 0.0
    walk.low[0] = random.later_episode(share.low, episode)
    while budget and episode < share.episodes:
        clock = np.int64(walk.clock[0])
        walk.earned[at] = walk.earned[at] + move_lanes(near, walk, at, draw(near, walk, at))[0]
        if walk.source[0] == 0:
            length = random.step_at(clock) + 1 - game.idle_moves
            if len(share.returns):
                share.returns[episode], share.lengths[episode] = walk.earned[0], length
            episode, steps, earned = episode + LANES, steps + length, gather(game, share, earned, walk.earned[0])
            walk.earned[0] = 0
        budget -= 1
    totals.add(share.total_return, earned)
    block.count(report, episode // LANES - walk.played, steps)
    walk.played = episode // LANES
    block.copy_record(walk, walks[thread])
