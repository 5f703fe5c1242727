"""`rollout` over a Ray cluster."""

import contextlib
import functools
from typing import Any

from fastenv import checks, rollouts
from fastenv.model import Model
from fastenv.progress import progress_bar
from fastenv.rollouts import Rollout
from fastenv.rollouts.run import MOST_EPISODES
from fastenv.sweeps import workers
from fastenv.sweeps.connection import connected

_SHARDS_PER_CORE = 16
_FEWEST_IN_A_SHARD = 2**10
_MOST_IN_A_SHARD = {True: 2**23, False: 2**27}  # by whether each episode's result comes back


def rollout(
    model: Model,
    policy: Any = None,
    *,
    ray: str,
    episodes: int = 1000,
    seed: int | None = None,
    policy_args: tuple[Any, ...] = (),
    max_episode_steps: int | None = None,
    per_episode: bool = True,
    progress: bool | None = None,
) -> Rollout:
    """What `fastenv.rollout` returns, bit for bit, from the cluster at the address `ray`."""
    episodes, seed = checks.whole_number("episodes", episodes, 1, MOST_EPISODES), checks.seed_or_entropy(seed)
    held = 2 * 8 * episodes * bool(per_episode)  # in parts, and then joined
    checks.require_memory(held, f"the returns and lengths of {episodes:,} episodes", "pass per_episode=False")
    options = {"policy_args": policy_args, "max_episode_steps": max_episode_steps, "per_episode": per_episode}
    play = functools.partial(_play, model, policy, seed, options)
    play(range(1))  # what is wrong with the request is said here, and not by every worker
    with connected(ray) as cluster, progress_bar(f"{model.name}: {episodes:,} episodes", episodes, progress) as report:
        even = episodes // (_SHARDS_PER_CORE * max(1, workers.cores(cluster)))
        size = min(max(even, _FEWEST_IN_A_SHARD), _MOST_IN_A_SHARD[bool(per_episode)])
        shards = (range(first, min(first + size, episodes)) for first in range(0, episodes, size))
        parts = []
        with contextlib.closing(workers.distribute(cluster, play, shards, model, policy)) as finishing:
            for own, part in finishing:
                parts.append(part)
                report(len(own))
        return Rollout.join(parts)


def _play(model: Model, policy: Any, seed: int, options: dict[str, Any], own: range) -> Rollout:
    return rollouts.rollout(
        model, policy, episodes=len(own), first_episode=own.start, seed=seed, threads=1, progress=False, **options
    )
