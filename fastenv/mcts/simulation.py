"""Simulations over a model's own rules, with leaves valued by random rollouts or by the user's evaluator."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv.backend.simd import record
from fastenv.mcts import opening, outputs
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
from fastenv.model import Model, random
from fastenv.model import rules as contract
from fastenv.model.rules import Rules

FULL, REFUSED = -100, -101  # in place of a fault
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
    scratch: Any  # a record: a `state`, a `mask`, the `tree` in hand, the `action` at fault, the `work` of this call


class Desk(NamedTuple):
    """What passes between an evaluator and the trees of a job."""

    first: int  # of its roots, among the evaluator's rows
    leaves: NDArray[Any]  # (trees, width): the states to evaluate
    priors: NDArray[np.float32]
    values: NDArray[np.float32]
    templates: outputs.Templates


def make_scratch(model: Model) -> Any:
    state, mask = (model.state_dtype, (model.state_width,)), (np.int8, (model.num_actions,))
    return record(state=state, mask=mask, tree=np.int64, action=np.int64, work=np.int64)


def share_of(job: Job, roots: slice, scratch: Any) -> Job:
    summary = Summary._make(array[roots] for array in job.summary)
    return job._replace(
        trees=job.trees[roots], states=job.states[roots], gumbel=job.gumbel[roots], summary=summary, scratch=scratch
    )


def sow(trees: NDArray[np.void], seed: np.uint64) -> None:
    for index in range(len(trees)):
        tree = trees[index]
        tree["root"], (tree["low"], tree["high"]) = NONE, random.compiled_episode_key(seed, index << 32)


def with_rollouts(rules: Rules, job: Job, forest: Forest, budget: int) -> int:
    """Go on, one tree after another, until `budget` units of work are done. Returns a fault, FULL or 0."""
    job.scratch.work = 0
    while job.scratch.tree < len(job.trees):
        index = job.scratch.tree
        tree = job.trees[index]
        while tree["done"] < job.simulations:
            if job.scratch.work >= budget:
                return 0
            if not _has_room_for_a_simulation(job, forest):
                return FULL
            fault = _simulate(rules, job, forest, tree, index)
            if fault:
                return fault
        summarise(job.rule, forest, tree["root"], job.summary, index)
        job.scratch.tree = index + 1
        if job.recycles:
            forest.used[0] = forest.used[1] = 0
    return 0


def with_evaluator(rules: Rules, job: Job, forest: Forest, desk: Desk, done: int, priors: Any, values: Any) -> int:
    """Take in evaluation number `done`, which may be any objects, and write the next states to evaluate.

    Number 0 is of the roots, and −1 is none. Returns a fault, REFUSED, FULL or 0. After FULL, a call goes on.
    """
    if done >= 0 and not (
        outputs.receive(priors, desk.templates.rows, desk.first, desk.priors, outputs.PRIOR)
        and outputs.receive(values, desk.templates.numbers, desk.first, desk.values, outputs.VALUE)
    ):
        return REFUSED
    for index in range(job.scratch.tree, len(job.trees)):
        tree, job.scratch.tree = job.trees[index], index
        if not _has_room_for_a_simulation(job, forest):
            return FULL
        if done >= 0:
            _take_evaluation(rules, job, forest, desk, tree, index)
        if done == job.simulations:
            summarise(job.rule, forest, tree["root"], job.summary, index)
            continue
        fault = _find_leaf(rules, job, forest, tree, index)
        if fault:
            return fault
        contract.copy_row(forest.states[tree["leaf"]], desk.leaves[index])
    job.scratch.tree = 0
    return 0


def _has_room_for_a_simulation(job: Job, forest: Forest) -> bool:
    return has_room(forest, 1, FIELDS * len(job.scratch.mask))


def _take_evaluation(rules: Rules, job: Job, forest: Forest, desk: Desk, tree: Any, index: int) -> None:
    leaf = node_at(forest, tree["leaf"])
    if leaf["edges"] == NONE:
        _add_legal_edges(rules, job, forest, tree, tree["leaf"])
    if job.rule.uses_priors and (leaf["visits"] == 0 or tree["done"] < 0):
        opening.copy_priors(forest, leaf, desk.priors[index])
        set_priors(job.rule, forest, leaf, tree["low"])
    _finish(job, forest, tree, index, desk.values[index] if leaf["edges"] else 0.0)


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
        job.scratch.action = action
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


def _add_legal_edges(rules: Rules, job: Job, forest: Forest, tree: Any, number: int) -> None:
    node = node_at(forest, number)
    contract.write_mask(rules, forest.states[np.uint32(number)], job.scratch.mask)
    add_edges(forest, node, job.scratch.mask)
    start_edges(job.rule, forest, node, tree["low"] ^ tree["high"])


def _open(rules: Rules, job: Job, forest: Forest, tree: Any, number: int) -> None:
    """With equal priors."""
    _add_legal_edges(rules, job, forest, tree, number)
    if job.rule.uses_priors:
        node = node_at(forest, number)
        for edge in range(node["edges"]):
            forest.reals[cell(node, LOGIT, edge)] = 0
        set_priors(job.rule, forest, node, tree["low"])


def _finish(job: Job, forest: Forest, tree: Any, index: int, value: Any) -> None:
    number = tree["leaf"]
    leaf = node_at(forest, number)
    if tree["done"] >= 0 or leaf["visits"] == 0:  # a kept root has its value already
        lowest, highest = back_up(forest, number, value, job.outcomes_vary)
        tree["lowest"], tree["highest"] = min(tree["lowest"], lowest), max(tree["highest"], highest)
    if tree["done"] < 0 and len(job.gumbel):
        opening.add_noise(forest, leaf, job.gumbel[index])
    spread, passed = _spread(tree), 0
    while number != NONE:
        node = node_at(forest, number)
        if node["edges"] > 0:
            choose(job.rule, forest, node, spread)
        number, passed = node["parent"], passed + 1
    job.scratch.work += passed
    tree["done"] = job.simulations if leaf["edges"] == 0 and leaf["parent"] == NONE else tree["done"] + 1
    tree["low"] = random.later_episode(tree["low"], 1)


def _spread(tree: Any) -> Any:
    return tree["highest"] - tree["lowest"] if tree["highest"] > tree["lowest"] else _ONE
