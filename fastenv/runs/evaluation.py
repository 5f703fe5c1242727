"""How good the greedy policy of a saved Q table is."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path

from fastenv import tabular
from fastenv.catalog import Value
from fastenv.rollouts import Rollout, rollout
from fastenv.runs.episode import MOST_STEPS, Episode, play
from fastenv.runs.intervals import Estimate
from fastenv.runs.layout import DEFAULT_FOLDER
from fastenv.runs.policy import Policy, optimum_of, solution_if_bounded
from fastenv.runs.saved_table import SavedTable


@dataclasses.dataclass(frozen=True, eq=False)
class Evaluation:
    path: Path
    agent: int | None  # whose table it is, in an archive
    policy: Policy
    gamma: float
    value: float  # exact and discounted, of a reset; NaN if unbounded
    optimum: float  # likewise
    episodes: int
    mean_return: Estimate  # undiscounted, over the episodes
    mean_length: float
    episode: Episode  # the first of them


def evaluate(
    run: str | Path,
    model: str | None = None,
    *,
    changes: Mapping[str, Value] | None = None,
    folder: str | Path = DEFAULT_FOLDER,
    agent: int | None = None,
    gamma: float | None = None,
    episodes: int = 10_000,
    max_episode_steps: int | None = None,
    seed: int = 0,
    player: Callable[..., Rollout] = rollout,
) -> Evaluation:
    """`run` is an id, an .npz or a Q file. What is not given is as it was in that run, where that is known.

    `player` plays the episodes as `rollout` does, but perhaps elsewhere.
    """
    saved = SavedTable.find(run, Path(folder))
    named, q = saved.load(model, changes)
    options = saved.recipe.options
    agent, q = saved.of_agent(q, agent)
    policy = Policy.greedy(named, q)
    gamma = float(tabular.Settings.of(named.model, gamma=options.get("gamma") if gamma is None else gamma).gamma)
    limit = options.get("max_episode_steps") if max_episode_steps is None else max_episode_steps
    if limit is None and named.model.max_episode_steps is None:
        limit = MOST_STEPS
    played = player(named.model, policy.probabilities, episodes=episodes, seed=seed, max_episode_steps=limit)
    assert played.returns is not None
    return Evaluation(
        path=saved.path,
        agent=agent,
        policy=policy,
        gamma=gamma,
        value=float(tabular.greedy_values(named.model, q[None], gamma)[0]),
        optimum=optimum_of(solution_if_bounded(named.model, gamma)),
        episodes=played.episodes,
        mean_return=Estimate.of(played.returns),
        mean_length=played.mean_length,
        episode=play(policy, seed, limit),
    )
