"""Simulations over a model's own rules, with leaves valued by random rollouts or by the user's evaluator."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv.mcts import opening
from fastenv.mcts.forest import (
    ACTION,
    CHILD,
    FIELDS,
    LOGIT,
    NONE,
    Forest,
    add_edges,
    attach,
    back_up,
    cell,
    has_room,
    node_at,
)
from fastenv.mcts.playout import play_out
from fastenv.mcts.results import Summary, summarise
from fastenv.mcts.rules import Rule, choose, set_priors, start_edges
from fastenv.model import random
from fastenv.model import rules as contract
from fastenv.model.rules import Rules

FULL = -100  # in place of a fault
MOST_OUTCOMES = 256  # kept for one edge; further ones are valued and forgotten
_ONE = np.float32(1)

TREE = np.dtype(
    [
        ("root", np.int32),  # NONE before it is planted
        ("done", np.int32),  # simulations of this search; −1 before the root is ready
        ("leaf", np.int32),
        ("low", np.uint32),  # the key of its next simulation
        ("high", np.uint32),
        ("lowest", np.float32),  # of the returns so far
        ("highest", np.float32),
    ],
    align=True,
)


class Job(NamedTuple):
    outcomes_vary: Any  # a constant, true or false
    two_players: Any
    rule: Rule
    gamma: float
    rollout_steps: int
    max_depth: int
    simulations: int
    recycles: bool  # each tree takes the place of the one before
    trees: NDArray[np.void]
    states: NDArray[Any]  # (trees, width), of the roots
    gumbel: NDArray[np.float32]  # (trees, actions), or empty
    summary: Summary
    scratch: Any  # a record: a `state`, a `mask`, and the number of the `tree` in hand


def share_of(job: Job, roots: slice) -> Job:
    summary = Summary._make(array[roots] for array in job.summary)
    return job._replace(trees=job.trees[roots], states=job.states[roots], gumbel=job.gumbel[roots], summary=summary)


def with_rollouts(rules: Rules, job: Job, forest: Forest, budget: int) -> int:
    """Go on for `budget` simulations, one tree after another. Returns a fault, FULL or 0."""
    while job.scratch.tree < len(job.trees):
        index = job.scratch.tree
        tree = job.trees[index]
        while tree["done"] < job.simulations:
            if budget == 0:
                return 0
            if not has_room(forest, 1, FIELDS * len(job.scratch.mask)):
                return FULL
            fault = _simulate(rules, job, forest, tree, index)
            if fault:
                return fault
            budget -= 1
        summarise(job.rule, forest, tree["root"], job.summary, index)
        job.scratch.tree = index + 1
        if job.recycles:
            forest.used[0] = forest.used[1] = 0
    return 0


def find_leaves(rules: Rules, job: Job, forest: Forest, leaves: NDArray[Any]) -> int:
    """Descend every tree, and write the states to evaluate: at first, the roots'."""
    if not has_room(forest, len(job.trees), FIELDS * len(job.trees) * len(job.scratch.mask)):
        return FULL
    for index in range(len(job.trees)):
        tree, job.scratch.tree = job.trees[index], index
        fault = _find_leaf(rules, job, forest, tree, index)
        if fault:
            return fault
        contract.copy_row(forest.states[tree["leaf"]], leaves[index])
    return 0


def take_evaluations(
    rules: Rules, job: Job, forest: Forest, logits: NDArray[np.float32], values: NDArray[np.float32]
) -> None:
    for index in range(len(job.trees)):
        tree = job.trees[index]
        leaf = node_at(forest, tree["leaf"])
        if leaf["edges"] == NONE:
            _open(rules, job, forest, tree, tree["leaf"])
        if job.rule.uses_priors and (leaf["visits"] == 0 or tree["done"] < 0):
            opening.copy_logits(forest, leaf, logits[index])
            set_priors(job.rule, forest, leaf, tree["low"])
        _finish(job, forest, tree, index, values[index] if leaf["edges"] else 0.0)
        if tree["done"] == job.simulations:
            summarise(job.rule, forest, tree["root"], job.summary, index)


def _simulate(rules: Rules, job: Job, forest: Forest, tree: Any, index: int) -> int:
    fault, value = _find_leaf(rules, job, forest, tree, index), 0.0
    leaf = node_at(forest, tree["leaf"])
    if tree["done"] < 0 and leaf["edges"] == NONE:
        _open(rules, job, forest, tree, tree["leaf"])
    if leaf["edges"] and not fault:
        value, fault = play_out(rules, job, forest.states[tree["leaf"]], tree)
    if not fault:
        _finish(job, forest, tree, index, value)
    return fault


def _find_leaf(rules: Rules, job: Job, forest: Forest, tree: Any, index: int) -> int:
    if tree["root"] == NONE:
        tree["root"] = forest.used[0]
        forest.used[0] += 1
        contract.copy_row(job.states[index], forest.states[tree["root"]])
        attach(forest, tree["root"], NONE, 0.0, 1.0)
        tree["lowest"], tree["highest"] = np.inf, -np.inf
    number: Any = np.int64(tree["root"])
    depth = 0
    while tree["done"] >= 0 and depth < job.max_depth:
        node = node_at(forest, number)
        if node["edges"] == NONE and node["visits"]:  # most leaves are never visited again, and never need edges
            _open(rules, job, forest, tree, number)
            if node["edges"]:
                choose(job.rule, forest, node, _spread(tree))
        if node["edges"] <= 0:
            break
        depth += 1
        if job.outcomes_vary or node["next"] == NONE:
            number, fault = _step(rules, job, forest, tree, number, depth)
            if fault:
                tree["leaf"] = number
                return fault
        else:
            number = np.int64(node["next"])
    tree["leaf"] = number
    return 0


def _step(rules: Rules, job: Job, forest: Forest, tree: Any, parent: int, depth: int) -> tuple[Any, int]:
    """Take the parent's chosen action afresh. Returns the child with the state that comes of it."""
    above, number = node_at(forest, parent), forest.used[0]
    before, state = forest.states[np.uint32(parent)], forest.states[np.uint32(number)]
    contract.copy_row(before, state)
    action = forest.integers[cell(above, ACTION, above["choice"])]
    reward, fault = contract.advance(rules, state, action, tree["low"], tree["high"], depth)
    if fault:
        return np.int64(parent), fault
    child: Any = np.int64(above["next"])
    known = 0
    while job.outcomes_vary and child != NONE:
        if contract.same_row(forest.states[child], state):
            node_at(forest, child)["reward"] = reward
            return child, 0
        child, known = np.int64(node_at(forest, child)["sibling"]), known + 1
    same_side = not job.two_players or rules.player(rules.params, before) == rules.player(rules.params, state)
    attach(forest, number, parent, reward, job.gamma if same_side else -job.gamma)
    node = node_at(forest, number)
    if known >= MOST_OUTCOMES:
        forest.integers[cell(above, CHILD, above["choice"])] = above["next"] = node["sibling"]
    if rules.terminal(rules.params, state):
        node["edges"] = 0
    forest.used[0] = number + 1
    return number, 0


def _open(rules: Rules, job: Job, forest: Forest, tree: Any, number: int) -> None:
    """With equal priors."""
    node = node_at(forest, number)
    contract.write_mask(rules, forest.states[np.uint32(number)], job.scratch.mask)
    add_edges(forest, node, job.scratch.mask)
    start_edges(job.rule, forest, node, tree["low"] ^ tree["high"])
    if job.rule.uses_priors:
        for edge in range(node["edges"]):
            forest.reals[cell(node, LOGIT, edge)] = 0
        set_priors(job.rule, forest, node, tree["low"])


def _finish(job: Job, forest: Forest, tree: Any, index: int, value: Any) -> None:
    number = tree["leaf"]
    leaf = node_at(forest, number)
    if tree["done"] >= 0 or leaf["visits"] == 0:  # a kept root has its value already
        if leaf["visits"] and leaf["edges"]:
            lowest, highest = _back_up_again(forest, number, value)
        else:
            lowest, highest = back_up(forest, number, value, job.outcomes_vary)
        tree["lowest"], tree["highest"] = min(tree["lowest"], lowest), max(tree["highest"], highest)
    if tree["done"] < 0 and len(job.gumbel):
        opening.add_noise(forest, leaf, job.gumbel[index])
    spread = _spread(tree)
    while number != NONE:
        node = node_at(forest, number)
        if node["edges"] > 0:
            choose(job.rule, forest, node, spread)
        number = node["parent"]
    tree["done"] = job.simulations if leaf["edges"] == 0 and leaf["parent"] == NONE else tree["done"] + 1
    tree["low"] = random.later_episode(tree["low"], 1)


def _back_up_again(forest: Forest, number: int, value: Any) -> tuple[Any, Any]:
    """A leaf at the depth limit is valued on every visit, and is worth the mean of those values."""
    leaf = node_at(forest, number)
    mean = leaf["value"] + (np.float32(value) - leaf["value"]) / np.float32(leaf["visits"] + 1)
    extremes = back_up(forest, number, value, True)
    leaf["value"] = leaf["estimate"] = mean
    return extremes


def _spread(tree: Any) -> Any:
    return tree["highest"] - tree["lowest"] if tree["highest"] > tree["lowest"] else _ONE
