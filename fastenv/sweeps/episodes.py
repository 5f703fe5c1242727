"""`rollout` over a Ray cluster."""

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastenv import checks, rollouts
from fastenv.model import Model
from fastenv.progress import progress_bar
from fastenv.rollouts import Rollout
from fastenv.rollouts.run import MOST_EPISODES
from fastenv.sweeps import workers
from fastenv.sweeps.connection import connected

_SMALLEST, _LARGEST, _ENOUGH_SHARDS = 2**14, 2**24, 256


def rollout(
    model: Model,
    policy: Any = None,
    *,
    ray: str,
    episodes: int = 1000,
    seed: int | None = None,
    max_episode_steps: int | None = None,
    per_episode: bool = True,
    progress: bool | None = None,
) -> Rollout:
    """The episodes of `fastenv.rollout`, played on the cluster at the address `ray`."""
    episodes, seed = checks.whole_number("episodes", episodes, 1, MOST_EPISODES), checks.seed_or_entropy(seed)
    kept = episodes if per_episode else 0
    checks.require_memory(8 * kept, f"the returns and lengths of {episodes:,} episodes", "pass per_episode=False")
    options = {"seed": seed, "max_episode_steps": max_episode_steps, "per_episode": per_episode}
    play = functools.partial(_play, model, policy, options)
    play(range(1))  # what is wrong with the request is said here, and not by every worker
    returns, lengths = np.empty(kept, np.float32), np.empty(kept, np.int32)
    totals, steps = [], 0
    with connected(ray) as cluster, progress_bar(f"{model.name}: {episodes:,} episodes", episodes, progress) as report:
        parts = workers.distribute(cluster, play, _shards(episodes), workers.users_modules(model, policy))
        with contextlib.closing(parts):
            for own, part in parts:
                totals.append(part.mean_return * len(own))
                steps += part.steps
                if kept:
                    returns[own.start : own.stop], lengths[own.start : own.stop] = part.returns, part.lengths
                report(len(own))
    mean = math.fsum(totals) / episodes
    return Rollout(episodes, steps, mean, seed, returns if kept else None, lengths if kept else None)


def _shards(episodes: int) -> Iterator[range]:
    """The same on any cluster. Each size is a power of two, so a shard's mean gives back its total unrounded."""
    first, most = 0, min(max(episodes // _ENOUGH_SHARDS, _SMALLEST), _LARGEST)
    while first < episodes:
        size = 1 << min(most, episodes - first).bit_length() - 1
        yield range(first, first := first + size)


def _play(model: Model, policy: Any, options: dict[str, Any], own: range) -> Rollout:
    return rollouts.rollout(
        model, policy, episodes=len(own), first_episode=own.start, threads=1, progress=False, **options
    )
