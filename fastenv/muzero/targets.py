"""What the networks should have said, from a position of the replay and the steps after it.

Positions are numbered in the order played. The games advance together, so a game's next position is `lanes` later.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# What follows a move. The networks predict the first three.
ENDS, SAME_PLAYER, OTHER_PLAYER, CUT = range(4)
NOT_LEARNED = -1


class Steps(NamedTuple):
    """A ring: position p is at p % capacity. Values and rewards are the mover's."""

    action: NDArray[np.int32]
    reward: NDArray[np.float32]
    sequel: NDArray[np.int8]
    explored: NDArray[np.bool_]  # the action was random, so what came of it is not the position's value
    policy: NDArray[np.float32]  # (capacity, actions), of the latest search
    value: NDArray[np.float32]


class Targets(NamedTuple):
    """Row k is for k steps after the sampled positions. Action, reward and sequel are of the step that leads there."""

    action: NDArray[np.int64]  # (unroll + 1, n)
    reward: NDArray[np.float32]
    has_reward: NDArray[np.float32]  # 1 or 0
    sequel: NDArray[np.int64]  # or NOT_LEARNED
    policy: NDArray[np.float32]  # (unroll + 1, n, actions)
    value: NDArray[np.float32]
    has_value: NDArray[np.float32]  # and a policy

    @classmethod
    def zeros(cls, unroll: int, count: int, actions: int) -> "Targets":
        shape = unroll + 1, count
        reward, has_reward, value, has_value = np.zeros((4, *shape), np.float32)
        policy, sequel = np.zeros((*shape, actions), np.float32), np.full(shape, NOT_LEARNED)
        return cls(np.zeros(shape, np.int64), reward, has_reward, sequel, policy, value, has_value)


def write_targets(
    steps: Steps, played: int, lanes: int, positions: NDArray[np.int64], td_steps: int, gamma: float, out: Targets
) -> None:
    """Into zeroed targets. Nothing is learned past the end of an episode, or of what has been played."""
    unroll = len(out.value) - 1
    for sample in range(len(positions)):
        position = positions[sample]
        for ahead in range(unroll + 1):
            at = position % len(steps.value)
            out.value[ahead, sample] = n_step_return(steps, played, lanes, position, td_steps, gamma)
            out.has_value[ahead, sample] = 1
            for action in range(steps.policy.shape[1]):
                out.policy[ahead, sample, action] = steps.policy[at, action]
            if ahead == unroll:
                break
            out.action[ahead + 1, sample] = steps.action[at]
            out.reward[ahead + 1, sample], out.has_reward[ahead + 1, sample] = steps.reward[at], 1
            if steps.sequel[at] != CUT:
                out.sequel[ahead + 1, sample] = steps.sequel[at]
            position += lanes
            if steps.sequel[at] == ENDS or steps.sequel[at] == CUT or position >= played:
                break


def n_step_return(steps: Steps, played: int, lanes: int, position: int, td_steps: int, gamma: float) -> Any:
    """z = r₀ + d₀ r₁ + … + d₀ … dₙ₋₁ vₙ, where d is γ, or −γ where the other player moves next, and v the search's.

    It takes v early at a random action, and at the last position of an episode that was cut short or goes on.
    """
    total, weight = 0.0, 1.0
    for _ in range(td_steps):
        at = position % len(steps.value)
        sequel = steps.sequel[at]
        if steps.explored[at] or sequel == CUT or (sequel != ENDS and position + lanes >= played):
            break
        total += weight * steps.reward[at]
        if sequel == ENDS:
            return total
        weight *= gamma if sequel == SAME_PLAYER else -gamma
        position += lanes
    return total + weight * steps.value[position % len(steps.value)]
