"""What a search returns."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv import checks
from fastenv.mcts import opening
from fastenv.mcts.forest import ACTION, CHILD, LOGIT, NONE, VISITS, Forest, Q, cell, node_at
from fastenv.mcts.rules import Rule, scale_of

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
        for edge in range(node["edges"]):
            child = int(forest.integers[cell(node, CHILD, edge)])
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
    improved: NDArray[np.float32]  # the logit plus the transformed Q; −inf for an illegal action
    value: NDArray[np.float32]
    line: NDArray[np.int32]

    @classmethod
    def empty(cls, roots: int, actions: int) -> "Summary":
        checks.require_memory(
            24 * roots * (actions + LINE), f"the results for {roots:,} roots", "search fewer at a time"
        )
        q, improved = np.full((2, roots, actions), -np.inf, np.float32)
        return cls(
            np.zeros((roots, actions), np.int32),
            q,
            improved,
            np.zeros(roots, np.float32),
            np.full((roots, LINE), NO_ACTION, np.int32),
        )


def summarise(rule: Rule, forest: Forest, root: int, summary: Summary, row: int) -> None:
    node = node_at(forest, root)
    summary.value[row] = node["value"]
    if node["edges"] <= 0:
        return
    fill, low, spread, gain = scale_of(rule, forest, node)
    chosen, most, best = 0, -1.0, -np.inf
    for edge in range(node["edges"]):
        action, visits = forest.integers[cell(node, ACTION, edge)], forest.reals[cell(node, VISITS, edge)]
        q = forest.reals[cell(node, Q, edge)] if visits > 0 else fill
        improved = (q - low) / spread * gain + forest.reals[cell(node, LOGIT, edge)] if rule.uses_priors else q
        summary.visits[row, action], summary.improved[row, action] = visits, improved
        if visits > 0:
            summary.q[row, action] = q
        tiebreak = improved if len(rule.schedule) else q
        if visits > most or (visits == most and tiebreak > best):
            chosen, most, best = edge, visits, tiebreak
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


def found(
    summary: Summary, gumbel: NDArray[np.float32] | None, temperature: float, noise: opening.Noise, trees: Any
) -> Found:
    """`gumbel` is the noise at the roots, for that rule. Otherwise a temperature above 0 samples by visits."""
    action = summary.line[:, 0].copy()
    if gumbel is not None:
        policy = opening.softmax(summary.improved - gumbel) * (summary.improved > -np.inf)
    else:
        policy = (summary.visits / np.maximum(summary.visits.sum(axis=1, keepdims=True), 1)).astype(np.float32)
        if temperature:
            action = np.where(action == NO_ACTION, action, _sampled(summary.visits, temperature, noise))
    return Found(action, summary.visits, summary.q, summary.value, policy, summary.line, trees)


def _sampled(visits: NDArray[np.int32], temperature: float, noise: opening.Noise) -> NDArray[np.int32]:
    """In float64, where no temperature makes the exponent 0 and so gives an unvisited action a chance."""
    odds = np.cumsum((visits / np.maximum(visits.max(axis=1, keepdims=True), 1)) ** (1 / temperature), axis=1)
    return (odds <= odds[:, -1:] * noise.uniform(len(odds))[:, None]).sum(axis=1, dtype=np.int32)
