"""One episode of a policy, in the model's own words."""

import dataclasses
from typing import NamedTuple

from fastenv.rollouts import rollout
from fastenv.runs.policy import Policy

MOST_STEPS = 10_000  # a policy can be stuck in a model with no time limit


class Step(NamedTuple):
    state: str
    action: str
    to: str
    reward: float


@dataclasses.dataclass(frozen=True)
class Episode:
    steps: list[Step]
    last_state: str
    total: float
    terminated: bool


def play(policy: Policy, seed: int | None = None, max_episode_steps: int | None = None) -> Episode:
    model = policy.named.model
    limit = min(model.time_limit(max_episode_steps), MOST_STEPS)
    played = rollout(model, policy.probabilities, episodes=1, seed=seed, max_episode_steps=limit, trajectories=True)
    path, names = played.trajectories, model.row_names
    assert path is not None and model.finite is not None
    states = [names[model.finite.row(model.params, state)] for state in (*path.states, *path.final_states)]
    actions = [model.action_names[action] for action in path.actions]
    steps = list(map(Step, states, actions, states[1:], path.rewards.tolist()))
    return Episode(steps, states[-1], played.mean_return, bool(model.terminal(model.params, path.final_states[0])))
