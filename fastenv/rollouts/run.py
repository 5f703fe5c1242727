"""`rollout`: check the request, share the episodes among threads, and gather the results."""

import dataclasses
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from fastenv import backend, checks, cuda
from fastenv.backend.threads import Task, run_tasks, thread_count
from fastenv.model import Model, random
from fastenv.progress import progress_bar
from fastenv.rollouts import totals
from fastenv.rollouts.chain_player import ChainPlayer
from fastenv.rollouts.direct import DirectPlayer
from fastenv.rollouts.results import Rollout, Share, Trajectories

MOST_EPISODES = 10**13
LATEST_EPISODE = 10**18


def rollout(
    model: Model,
    policy: Any = None,
    *,
    episodes: int = 1000,
    first_episode: int = 0,
    seed: int | None = None,
    policy_args: tuple[Any, ...] = (),
    max_episode_steps: int | None = None,
    per_episode: bool = True,
    trajectories: bool = False,
    device: str = "cpu",
    threads: int | None = None,
    progress: bool | None = None,
) -> Rollout:
    """Play episodes under a policy. Episode i depends only on the model, the policy, the seed and i.

    `policy` is None (uniform over the legal actions), a function `policy(observation, mask, chance, *policy_args)`
    that returns an action or, for a finite model, a table: (rows,) actions or (rows, actions) probabilities.
    `per_episode=False` keeps only totals, and `trajectories=True` every step. `Rollout.join` puts together the
    results of calls that start at different `first_episode`s. `device="cuda"` plays the same episodes on a GPU.
    """
    backend.rules(model)
    episodes = checks.whole_number("episodes", episodes, 1, MOST_EPISODES)
    first = checks.whole_number("first_episode", first_episode, 0, LATEST_EPISODE)
    seed, limit, threads = (checks.seed_or_entropy(seed), model.time_limit(max_episode_steps), thread_count(threads))
    if trajectories and not per_episode:
        raise ValueError("trajectories=True keeps every episode, so it cannot go with per_episode=False")
    kept = episodes if per_episode else 0
    checks.require_memory(8 * kept, f"the returns and lengths of {episodes:,} episodes", "pass per_episode=False")
    on_gpu = cuda.uses_gpu(device)
    player: Any = _player(model, policy, policy_args, limit)
    if on_gpu:
        from fastenv.rollouts.on_gpu import GpuPlayer

        player, threads = GpuPlayer(player, per_episode), 1
    returns, lengths = np.empty(kept, np.float32), np.empty(kept, np.int32)
    size = player.share_size(episodes, threads)

    def play(paths: Trajectories) -> tuple[Fraction, int]:
        sums: list[tuple[Fraction, int]] = []

        def task(share: Share, playing: Task) -> Task:
            yield from playing
            sums.append((totals.value(share.total_return), share.total_steps.item()))

        shares = (_share(own, first, seed, limit, returns, lengths, paths) for own in _ranges(episodes, size, first))
        tasks = (task(share, player.play(share)) for share in shares)
        with progress_bar(f"{model.name}: {episodes:,} episodes", episodes, progress) as report:
            run_tasks(tasks, min(threads, -(-episodes // size)), report)
        return sum((earned for earned, _ in sums), Fraction(0)), sum(steps for _, steps in sums)

    total, steps = play(_room_for(model, lengths[:0]))
    mean, each = float(total / episodes), (returns, lengths) if kept else (None, None)
    result = Rollout(episodes, steps, mean, seed, each[0], each[1], first_episode=first, total_return=total)
    if trajectories:
        # The lengths are known now, so the same episodes can be played again into arrays of the exact size.
        paths = _room_for(model, lengths)
        play(paths)
        return dataclasses.replace(result, trajectories=paths)
    return result


def _player(model: Model, policy: Any, arguments: tuple[Any, ...], limit: int) -> ChainPlayer | DirectPlayer:
    if callable(policy):
        return DirectPlayer(model, policy, arguments)
    if not isinstance(arguments, tuple) or arguments:
        raise ValueError("policy_args are passed to a policy function, but the policy is not one")
    if policy is not None and (model.outcomes is None or model.num_players > 1):
        raise ValueError(f"a table policy needs a finite model with one player, which {model.name} is not")
    tabular = policy is not None or (model.finite is not None and model.num_players == 1)
    return ChainPlayer(model, policy, limit) if tabular else DirectPlayer(model)


def _ranges(episodes: int, size: int, first: int = 0) -> Iterator[slice]:
    """Of the results, whose item 0 is episode `first`."""
    start = 0
    while start < episodes:
        stop = min(start + size, episodes, (first + start | random.WORD) + 1 - first)  # a key covers 2**32 episodes
        yield slice(start, stop)
        start = stop


def _share(own: slice, first: int, seed: int, limit: int, returns: Any, lengths: Any, paths: Trajectories) -> Share:
    low, high = random.episode_key(seed, first + own.start)
    return Share(
        first=first + own.start,
        episodes=own.stop - own.start,
        low=low,
        high=high,
        limit=limit,
        recording=backend.Constant(len(paths) > 0),
        total_return=totals.zero(),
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
