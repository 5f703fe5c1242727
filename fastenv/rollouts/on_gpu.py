"""Rollouts on a GPU. Each thread plays its part of a share with the CPU players' own functions."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv.backend import Constant
from fastenv.backend.registers import copy_record, private
from fastenv.backend.simd import record
from fastenv.backend.threads import Task, budgets
from fastenv.cuda import block, memory
from fastenv.cuda.block import Tally
from fastenv.cuda.launch import Kernel, Report, rules_on_gpu
from fastenv.model import random
from fastenv.model.rules import Rules
from fastenv.rollouts import choosing, walking
from fastenv.rollouts.chain_player import LANES, ChainPlayer, Game, Paths, keep_paths, play_lane
from fastenv.rollouts.choosing import Chooser
from fastenv.rollouts.direct import DirectPlayer
from fastenv.rollouts.results import Share
from fastenv.tables.on_gpu import shared_bytes, staged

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
    desk: Any
    shown_mask: NDArray[np.int8]


class _Sampled(NamedTuple):
    sampler: Any


class GpuPlayer:
    def __init__(self, player: ChainPlayer | DirectPlayer, per_episode: bool) -> None:
        self.player, self.per_episode, self.report = player, per_episode, Report()

    def share_size(self, episodes: int, threads: int) -> int:
        return _MOST_KEPT if self.per_episode else 2**32

    def play(self, share: Share) -> Task:
        if recording := share.recording:  # the share's own stretch of the trajectories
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
                walk = walks.read()[news.thread]
                raise self.player.error(news.fault, share.first + news.thread * each, walk, walk["mask"])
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
            mask = np.int8, (model.num_actions,)
            walk = record(**walking.walk_fields(model), begun=np.int64, observation=seen, mask=mask, **counts)
            chooser = choosing.chooser(model, player.policy, player.arguments)._replace(desk=None)
            return _play_directly, walk, (self._rules, memory.map_leaves(_read_only, memory.upload(chooser))), 0
        if share.recording:
            return _record_chain, record(done=(np.int64, (1,)), **counts), (memory.upload(player.paths),), 0
        walk, sampler = player.new_walk(**counts), player.chain.scalar_sampler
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
    thread, walk = block.thread_number(), private(walks)
    copy_record(walks[thread], walk)
    share, before = _part(whole, thread * each, each, walk.steps), walk.episode
    if before < share.episodes:
        walk.steps[0] = 0
        own = block.replaced(chooser, _Sight(walk.observation, walk, walk.mask))
        block.note_fault(report, _walk_on(rules, own, share, walk, budget))
        copy_record(walk, walks[thread])
        block.count(report, walk.episode - before, walk.steps[0])


def _walk_on(rules: Rules, chooser: Chooser, share: Share, walk: Any, budget: int) -> int:
    """One episode after another. Returns a fault, or 0."""
    while budget and walk.episode < share.episodes:
        if walk.begun:
            fault = walking.take_step(rules, chooser, share, walk)
        else:
            fault = walking.begin(rules, share, walk, walk.episode)
        over = not fault and walking.is_over(rules, share, walk)
        fault = walking.finish(rules, share, walk) if over else fault
        if fault:
            return fault
        walk.begun, walk.episode, budget = not over, walk.episode + int(over), budget - 1
    return 0


def _record_chain(report: Tally, paths: Paths, whole: Share, each: int, walks: Any, budget: int) -> None:
    walk = walks[block.thread_number()]
    share, before = _part(whole, block.thread_number() * each, each, walk.steps), walk.done[0]
    keep_paths(paths, share, walk.done, budget)
    block.count(report, walk.done[0] - before, 0)


def _play_chain(report: Tally, game: Game, fits: int, whole: Share, each: int, walks: Any, budget: int) -> None:
    """A block is what a pool of lanes is on the CPU, so neighbouring threads write neighbouring episodes."""
    near = block.replaced(game, _Sampled(staged(game.sampler, fits)))  # type: ignore[arg-type]
    thread, lane = block.thread_number(), block.lane_number()
    walk = walks[thread]
    share, before = _part(whole, (thread - lane) * each, each * LANES, walk.steps), walk.played
    steps = play_lane(near, share, walk, lane, LANES, budget)
    block.count(report, walk.played - before, steps)
