"""What a search returns."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv import checks
from fastenv.backend import variants
from fastenv.mcts.forest import ACTION, CHILD, LOGIT, NONE, VISITS, Forest, Q, cell, node_at
from fastenv.mcts.noise import SAMPLING, Noise, key_of, softmax
from fastenv.mcts.rules import Rule, scale_of
from fastenv.model import random

NO_ACTION = -1
LINE = 16  # the most moves of a principal line


@dataclasses.dataclass(frozen=True, eq=False)
class Node:
    """A view of one node of a kept tree."""

    _forest: Forest = dataclasses.field(repr=False)
    _number: int = dataclasses.field(repr=False)
    action: int  # that leads here; −1 at a root
    visits: int
    value: float  # for whoever moves here
    q: float  # of the action, over all its outcomes, for whoever took it
    reward: float

    @classmethod
    def of(cls, forest: Forest, number: int) -> "Node":
        node = forest.nodes[number]
        action, q = NO_ACTION, float(node["value"])
        if node["parent"] != NONE:
            above = forest.nodes[node["parent"]]
            action, q = (
                int(forest.integers[cell(above, ACTION, node["edge"])]),
                float(forest.reals[cell(above, Q, node["edge"])]),
            )
        return cls(forest, number, action, int(node["visits"]), float(node["value"]), q, float(node["reward"]))

    @property
    def state(self) -> NDArray[Any]:
        """(width,); empty in a search over a network."""
        return self._forest.states[self._number].copy()

    @property
    def children(self) -> list["Node"]:
        """The most visited first. An action with several outcomes has a child for each."""
        forest, found = self._forest, []
        node = forest.nodes[self._number]
        latest = forest.integers[cell(node, CHILD, 0) :][: node["edges"]] if node["edges"] > 0 else forest.integers[:0]
        for child in latest[latest != NONE].tolist():
            while child != NONE:
                found.append(Node.of(forest, child))
                child = int(forest.nodes[child]["sibling"])
        return sorted(found, key=lambda each: -each.visits)


@dataclasses.dataclass(frozen=True, eq=False)
class Found:
    """Values are for whoever moves at the root."""

    action: NDArray[np.int32]  # (n,); −1 where no action is legal
    visits: NDArray[np.int32]  # (n, actions)
    q: NDArray[np.float32]  # (n, actions); −inf for an action that was never tried
    value: NDArray[np.float32]  # (n,)
    policy: NDArray[np.float32]  # (n, actions): the share of visits or, for Gumbel, the improved policy
    line: NDArray[np.int32]  # (n, 16): the best action and the most visited ones after it, padded with −1
    trees: Sequence[Node] | None  # with keep_trees=True

    @property
    def has_action(self) -> NDArray[np.bool_]:
        return self.action != NO_ACTION


class Summary(NamedTuple):
    """The roots' edges as dense rows."""

    visits: NDArray[np.int32]
    q: NDArray[np.float32]
    policy: NDArray[np.float32]  # at first, the logit plus the transformed Q; −inf for an illegal action
    value: NDArray[np.float32]
    line: NDArray[np.int32]

    @classmethod
    def empty(cls, roots: int, actions: int) -> "Summary":
        checks.require_memory(24 * roots * (actions + LINE), "the results for so many roots", "search fewer at a time")
        shape = roots, actions
        return cls(
            np.empty(shape, np.int32),
            np.empty(shape, np.float32),
            np.empty(shape, np.float32),
            np.empty(roots, np.float32),
            np.empty((roots, LINE), np.int32),
        )


def summarise(rule: Rule, forest: Forest, root: int, summary: Summary, row: int) -> None:
    node = node_at(forest, root)
    summary.value[row] = node["value"]
    for action in range(summary.q.shape[1]):
        summary.visits[row, action], summary.q[row, action], summary.policy[row, action] = 0, -np.inf, -np.inf
    for move in range(LINE):
        summary.line[row, move] = NO_ACTION
    if node["edges"] <= 0:
        return
    fill, low, spread, gain = scale_of(rule, forest, node)
    chosen, most, best = 0, -1.0, -np.inf
    for edge in range(node["edges"]):
        action, visits = forest.integers[cell(node, ACTION, edge)], forest.reals[cell(node, VISITS, edge)]
        q = forest.reals[cell(node, Q, edge)] if visits > 0 else fill
        improved = (q - low) / spread * gain + forest.reals[cell(node, LOGIT, edge)] if rule.uses_logits else q
        summary.visits[row, action], summary.policy[row, action] = visits, improved
        if visits > 0:
            summary.q[row, action] = q
        if visits > most or (visits == most and improved > best):
            chosen, most, best = edge, visits, improved
    _follow(forest, node, chosen, summary.line[row])


def _follow(forest: Forest, node: Any, edge: int, line: NDArray[np.int32]) -> None:
    for move in range(len(line)):
        line[move] = forest.integers[cell(node, ACTION, edge)]
        child = likeliest = forest.integers[cell(node, CHILD, edge)]
        while child != NONE:
            likeliest = child if node_at(forest, child)["visits"] > node_at(forest, likeliest)["visits"] else likeliest
            child = node_at(forest, child)["sibling"]
        if likeliest == NONE or node_at(forest, likeliest)["edges"] <= 0:
            return
        node, edge = node_at(forest, likeliest), 0
        for other in range(node["edges"]):
            edge = other if forest.reals[cell(node, VISITS, other)] > forest.reals[cell(node, VISITS, edge)] else edge
        if forest.reals[cell(node, VISITS, edge)] == 0:
            return


def found(summary: Summary, gumbel: NDArray[np.float32], temperature: float, noise: Noise, trees: Any) -> Found:
    """`gumbel` is the noise at the roots, for that rule. Otherwise a temperature above 0 samples by visits."""
    action = np.empty(len(summary.value), np.int32)
    if (root := variants.call(_conclude, None, summary, gumbel, temperature, noise, action)) != NONE:
        raise ValueError(f"the returns from root {root} overflow a float32: rewards or discounts are too large")
    return Found(action, summary.visits, summary.q, summary.value, summary.policy, summary.line, trees)


def _conclude(summary: Summary, gumbel: Any, temperature: float, noise: Noise, action: NDArray[np.int32]) -> int:
    """Write the actions and the policy. Returns a root whose value is not finite, or NONE."""
    for root in range(len(action)):
        if not abs(summary.value[root]) < np.inf:
            return root
        visits, policy, action[root] = summary.visits[root], summary.policy[root], summary.line[root, 0]
        if len(gumbel) and action[root] != NO_ACTION:
            for each in range(len(policy)):
                policy[each] -= gumbel[root, each]
            softmax(policy)
        else:
            _share_out(visits, policy)
            if temperature and action[root] != NO_ACTION:
                chance = random.uniform(key_of(noise, SAMPLING, root))
                action[root] = _sampled(visits, visits[action[root]], temperature, chance)
    return NONE


def _share_out(visits: NDArray[np.int32], policy: NDArray[np.float32]) -> None:
    total = 0
    for each in range(len(visits)):
        total += visits[each]
    for each in range(len(visits)):
        policy[each] = visits[each] / max(total, 1)


def _sampled(visits: NDArray[np.int32], most: int, temperature: float, chance: float) -> int:
    total, passed, chosen = 0.0, 0.0, 0
    for count in visits:
        total += (count / most) ** (1 / temperature) if count else 0.0
    for each in range(len(visits)):
        if visits[each] and passed <= chance * total:
            chosen, passed = each, passed + (visits[each] / most) ** (1 / temperature)
    return chosen
