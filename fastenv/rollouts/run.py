"""`rollout`: check the request, share the episodes among threads, and gather the results."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastenv import backend, checks
from fastenv.backend.threads import Task, run_tasks, thread_count
from fastenv.model import Model, random
from fastenv.progress import progress_bar
from fastenv.rollouts.chain_player import ChainPlayer
from fastenv.rollouts.direct import DirectPlayer
from fastenv.rollouts.results import Rollout, Share, Trajectories

MOST_EPISODES = 10**13


def rollout(
    model: Model,
    policy: Any = None,
    *,
    episodes: int = 1000,
    seed: int | None = None,
    max_episode_steps: int | None = None,
    per_episode: bool = True,
    trajectories: bool = False,
    threads: int | None = None,
    progress: bool | None = None,
) -> Rollout:
    """Play episodes under a policy. Episode i depends only on the model, the policy, the seed and i.

    `policy` is None (uniform over the legal actions) or, for a finite model, a table: (rows,) actions or
    (rows, actions) probabilities. `per_episode=False` keeps only totals, and `trajectories=True` every step.
    """
    backend.rules(model)
    episodes = checks.whole_number("episodes", episodes, 1, MOST_EPISODES)
    seed, limit, threads = (checks.seed_or_entropy(seed), model.time_limit(max_episode_steps), thread_count(threads))
    if trajectories and not per_episode:
        raise ValueError("trajectories=True keeps every episode, so it cannot go with per_episode=False")
    if policy is not None and (model.outcomes is None or model.num_players > 1):
        raise ValueError(f"a table policy needs a finite model with one player, which {model.name} is not")
    tabular = policy is not None or (model.finite is not None and model.num_players == 1)
    kept = episodes if per_episode else 0
    checks.require_memory(8 * kept, f"the returns and lengths of {episodes:,} episodes", "pass per_episode=False")
    player = ChainPlayer(model, policy, limit) if tabular else DirectPlayer(model)
    returns, lengths = np.empty(kept, np.float32), np.empty(kept, np.int32)
    size = player.share_size(episodes, threads)

    def play(paths: Trajectories) -> tuple[float, int]:
        shares: list[Share] = []

        def tasks() -> Iterator[Task]:
            for own in _ranges(episodes, size):
                shares.append(_share(own, seed, limit, returns, lengths, paths))
                yield player.play(shares[-1])

        with progress_bar(f"{model.name}: {episodes:,} episodes", episodes, progress) as report:
            run_tasks(tasks(), min(threads, -(-episodes // size)), report)
        return math.fsum(share.total_return[0] for share in shares), sum(share.total_steps.item() for share in shares)

    total, steps = play(_room_for(model, lengths[:0]))
    result = Rollout(episodes, steps, total / episodes, seed, returns if kept else None, lengths if kept else None)
    if trajectories:
        # The lengths are known now, so the same episodes can be played again into arrays of the exact size.
        paths = _room_for(model, lengths)
        play(paths)
        return dataclasses.replace(result, trajectories=paths)
    return result


def _ranges(episodes: int, size: int) -> Iterator[slice]:
    first = 0
    while first < episodes:
        last = min(first + size, episodes, (first | random.WORD) + 1)  # a key covers 2**32 episodes
        yield slice(first, last)
        first = last


def _share(own: slice, seed: int, limit: int, returns: Any, lengths: Any, paths: Trajectories) -> Share:
    low, high = random.episode_key(seed, own.start)
    return Share(
        first=own.start,
        episodes=own.stop - own.start,
        low=low,
        high=high,
        limit=limit,
        total_return=np.zeros(1),
        total_steps=np.zeros(1, np.int64),
        returns=returns[own],
        lengths=lengths[own],
        offsets=paths.offsets[own],
        states=paths.states,
        actions=paths.actions,
        rewards=paths.rewards,
        final_states=paths.final_states[own],
    )


def _room_for(model: Model, lengths: Any) -> Trajectories:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    steps, width = int(offsets[-1]), model.state_width
    size = (steps + len(lengths)) * (8 + width * np.dtype(model.state_dtype).itemsize)
    checks.require_memory(size, f"trajectories of {steps:,} steps", "ask for fewer episodes")
    states, final_states = (np.empty((count, width), model.state_dtype) for count in (steps, len(lengths)))
    return Trajectories(model, offsets, states, np.empty(steps, np.int32), np.empty(steps, np.float32), final_states)
