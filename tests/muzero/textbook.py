"""Targets and losses in plain Python, over episodes kept as lists. Values here are first taken for player 0."""

import math
from typing import NamedTuple


class Move(NamedTuple):
    player: int
    action: int
    reward: float
    explored: bool
    policy: list
    value: float


class Episode(NamedTuple):
    moves: list
    ending: str  # "terminated", "truncated" or "unfinished"
    next_player: int  # after the last move


def side(player):
    return 1 - 2 * player


def value_target(episode, start, td_steps, gamma):
    moves = episode.moves
    last = len(moves) if episode.ending == "terminated" else len(moves) - 1
    random_moves = [time for time in range(start, len(moves)) if moves[time].explored]
    horizon = min(start + td_steps, last, *random_moves)
    total = sum(gamma ** (t - start) * side(moves[t].player) * moves[t].reward for t in range(start, horizon))
    if horizon < len(moves):
        total += gamma ** (horizon - start) * side(moves[horizon].player) * moves[horizon].value
    return side(moves[start].player) * total


def sequel(episode, time):
    """0 for an end, 1 for the same player, 2 for the other, and None where it is unknown."""
    if time + 1 == len(episode.moves) and episode.ending != "unfinished":
        return 0 if episode.ending == "terminated" else None
    following = episode.moves[time + 1].player if time + 1 < len(episode.moves) else episode.next_player
    return 1 if following == episode.moves[time].player else 2


def targets(episode, start, unroll, td_steps, gamma):
    """For each step of the unroll, what is known of it."""
    rows = []
    for time in range(start, start + unroll + 1):
        row = {}
        if time < len(episode.moves):
            row |= {"policy": episode.moves[time].policy, "value": value_target(episode, time, td_steps, gamma)}
        if start < time <= len(episode.moves):
            before = episode.moves[time - 1]
            row |= {"action": before.action, "reward": before.reward}
            if (following := sequel(episode, time - 1)) is not None:
                row["sequel"] = following
        rows.append(row)
    return rows


def two_hot(bins, value):
    value, odds = min(max(value, bins[0]), bins[-1]), [0.0] * len(bins)
    low = max(index for index in range(len(bins) - 1) if bins[index] <= value)
    odds[low + 1] = (value - bins[low]) / (bins[low + 1] - bins[low])
    odds[low] = 1 - odds[low + 1]
    return odds


def cross_entropy(logits, odds):
    total = math.log(sum(map(math.exp, logits)))
    return sum(odd * (total - logit) for odd, logit in zip(odds, logits, strict=True))


def losses(outputs, rows, bins, actions):
    """The policy, value and reward losses of one position. `outputs` is the prediction at each step of its unroll."""
    policy = value = reward = 0.0
    for step, (output, row) in enumerate(zip(outputs, rows, strict=True)):
        share, values, rewards = 1 / (len(rows) - 1) if step else 1, actions + len(bins), actions + 2 * len(bins)
        if "value" in row:
            policy += share * cross_entropy(output[:actions], row["policy"])
            value += share * cross_entropy(output[actions:values], two_hot(bins, row["value"]))
        if "reward" in row:
            reward += share * cross_entropy(output[values:rewards], two_hot(bins, row["reward"]))
        if "sequel" in row:
            reward += share * cross_entropy(output[rewards:], [float(row["sequel"] == each) for each in range(3)])
    return policy, value, reward
