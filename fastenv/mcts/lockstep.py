"""One simulation of every root, between two calls of a network. Node `round × roots + i` is root i's of that round.

Going up or down one tree is a chain of dependent loads, of a length that cannot be predicted. So the trees
move a level at a time, through a queue, and where actions are few their choices are made in bundles of nodes.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv.backend.simd import span
from fastenv.mcts import outputs, views
from fastenv.mcts.forest import (
    ACTION,
    FIELDS,
    LOGIT,
    NONE,
    SLACK,
    Forest,
    add_edges,
    attach,
    cell,
    count_legal,
    has_room,
    node_at,
    pass_up,
    start_back_up,
)
from fastenv.mcts.opening import add_noise, copy_logits
from fastenv.mcts.outputs import Reals, Templates
from fastenv.mcts.results import Summary, summarise
from fastenv.mcts.rules import Rule, choose, set_priors, start_edges, take
from fastenv.mcts.views import BUNDLE, View
from fastenv.model import random

FULL, REFUSED = -1, -2
TOGETHER = 128  # trees, whose paths stay in the cache from one stage to the next
_MOST_BUNDLED = SLACK  # actions. A bundle reads that many cells for each node, however few are legal
_ONE = np.float32(1)


class Plan(NamedTuple):
    """What holds for all the roots of a search."""

    rule: Rule
    seed: np.uint64
    simulations: int
    max_depth: int
    gumbel: Reals  # (roots, actions), or empty
    summary: Summary
    templates: Templates


class Walk(NamedTuple):
    """Some roots of a search: the network's outputs for them, where their descents ended, and room to work in."""

    first: int  # root
    reward: Reals
    discount: Reals
    logits: Reals
    value: Reals
    mask: NDArray[np.int8]
    parents: NDArray[np.int32]  # the node to expand
    leaves: NDArray[np.int32]  # the node to back up from; NONE if it is yet to be made
    queue: NDArray[np.int32]
    returns: Reals  # beside the queue
    choose: Callable[..., None]
    across: View
    bundle: Any


def make_walk(first: int, roots: int, actions: int, max_depth: int) -> Walk:
    room, (chooser, across) = min(roots, TOGETHER) * (max_depth + 1) + 1, _way_of_choosing(actions)
    return Walk(
        first,
        np.empty(roots, np.float32),
        np.empty(roots, np.float32),
        np.empty((roots, actions), np.float32),
        np.empty(roots, np.float32),
        np.empty((roots, actions), np.int8),
        np.empty(roots, np.int32),
        np.empty(roots, np.int32),
        np.empty(room, np.int32),
        np.empty(room, np.float32),
        chooser,
        across,
        views.make_bundle(across.actions),
    )


@functools.cache
def _way_of_choosing(actions: int) -> tuple[Callable[..., None], View]:
    """By the number of actions alone, since the two ways round their sums differently."""
    if actions <= _MOST_BUNDLED:
        return _choose_in_bundles, views.across_nodes(actions)
    return _choose_one_by_one, views.across_nodes(1)


def receive(templates: Templates, walk: Walk, given: Any, masked: bool) -> bool:
    """Copy this walk's rows of the outputs, which may be any objects. False if one is unusual or unsound."""
    reward, discount, logits, value, mask = given
    sound = outputs.receive(reward, templates.numbers, walk.first, walk.reward, outputs.VALUE)
    sound &= outputs.receive(discount, templates.numbers, walk.first, walk.discount, outputs.VALUE)
    sound &= outputs.receive(logits, templates.rows, walk.first, walk.logits, outputs.LOGIT)
    sound &= outputs.receive(value, templates.numbers, walk.first, walk.value, outputs.VALUE)
    if masked:
        return sound & outputs.receive(mask, templates.masks, walk.first, walk.mask, outputs.FLAG)
    for index in range(walk.mask.size):
        walk.mask.flat[np.uint64(index)] = 1
    return sound


def advance(plan: Plan, forest: Forest, walk: Walk, done: int) -> int:
    """Take in the walk's outputs, for the roots themselves if `done` is 0, and descend again or sum up.

    Returns the number of nodes on the paths; or FULL, with nothing done.
    """
    if not has_room(forest, 0, FIELDS * count_legal(walk.mask)):
        return FULL
    rule, roots, passed = plan.rule, len(walk.leaves), 0
    for first in range(0, roots, TOGETHER):
        last = min(first + TOGETHER, roots)
        _attach(forest, walk, done, first, last)
        _open(plan, forest, walk, done, first, last)
        count = _back_up(forest, walk, first, last)
        walk.choose(rule, forest, walk, count, first, last)
        _descend(forest, walk, plan.max_depth, first, last)
        passed += count + last - first
    forest.used[0] = (done + 1) * roots
    if done == plan.simulations:
        for root in range(roots):
            summarise(rule, forest, root, plan.summary, walk.first + root)
    return passed


def next_action(forest: Forest, walk: Walk, root: int) -> int:
    above = node_at(forest, walk.parents[root])
    return forest.integers[cell(above, ACTION, above["choice"])] if above["edges"] else 0


def _attach(forest: Forest, walk: Walk, done: int, first: int, last: int) -> None:
    for root in range(first, last):
        if done == 0:
            walk.parents[root] = walk.leaves[root] = NONE
        if walk.leaves[root] == NONE:
            number = done * len(walk.leaves) + root
            attach(forest, number, walk.parents[root], walk.reward[root], walk.discount[root])
            node = node_at(forest, number)
            node["estimate"] = walk.value[root]
            add_edges(forest, node, walk.mask[root])
            copy_logits(forest, node, walk.logits[root])


def _open(plan: Plan, forest: Forest, walk: Walk, done: int, first: int, last: int) -> None:
    for root in range(first, last):
        if walk.leaves[root] == NONE:
            walk.leaves[root] = done * len(walk.leaves) + root
            node = node_at(forest, walk.leaves[root])
            key = random.compiled_episode_key(plan.seed, walk.first + root << 32 | done)
            set_priors(plan.rule, forest, node, key.low)
            start_edges(plan.rule, forest, node, 0)  # second, or the loads above would wait for these stores
            if done == 0 and len(plan.gumbel):
                add_noise(forest, node, plan.gumbel[walk.first + root])


def _back_up(forest: Forest, walk: Walk, first: int, last: int) -> int:
    """Leaves in the queue every node on the way but the roots, and returns how many."""
    queue, returns, roots, head, tail = walk.queue, walk.returns, len(walk.leaves), np.uint64(0), np.uint64(0)
    for root in range(first, last):
        leaf = node_at(forest, walk.leaves[root])
        start_back_up(leaf, leaf["estimate"])
        queue[tail], returns[tail] = walk.leaves[root], leaf["estimate"]
        tail += np.uint64(walk.leaves[root] >= roots)
    while head < tail:
        node = node_at(forest, queue[head])
        queue[tail], returns[tail] = node["parent"], pass_up(forest, node, returns[head], False)
        head, tail = head + np.uint64(1), tail + np.uint64(node["parent"] >= roots)
    return int(np.int64(tail))


def _queue_roots(walk: Walk, count: int, first: int, last: int) -> int:
    """After the first `count` nodes of the queue. Returns its length."""
    for root in range(first, last):
        walk.queue[count + root - first] = root
    return count + last - first


def _choose_one_by_one(rule: Rule, forest: Forest, walk: Walk, count: int, first: int, last: int) -> None:
    """For the nodes in the queue, and for these roots."""
    for number in walk.queue[: _queue_roots(walk, count, first, last)]:
        if node_at(forest, number)["edges"]:
            choose(rule, forest, node_at(forest, number), _ONE)


def _choose_in_bundles(rule: Rule, forest: Forest, walk: Walk, count: int, first: int, last: int) -> None:
    queued = _queue_roots(walk, count, first, last)
    _choose_alike(rule, forest, walk, rule.below_root, walk.queue[: count if rule.uses_logits else queued])
    if rule.uses_logits:
        _choose_alike(rule, forest, walk, rule.at_root, walk.queue[count:queued])


def _choose_alike(rule: Rule, forest: Forest, walk: Walk, best_edges: Any, queued: NDArray[np.int32]) -> None:
    """Spare lanes of the last bundle keep the nodes that they had, and their choices are ignored."""
    bundle, at = walk.bundle[0], span(0, BUNDLE)
    for first in range(0, len(queued), BUNDLE):
        numbers = queued[first : first + BUNDLE]
        for lane in range(len(numbers)):
            views.put_in_bundle(bundle, lane, forest, numbers[lane])
            bundle.weight[lane] = rule.weight(rule, node_at(forest, numbers[lane]))
        views.load_bundle(bundle, forest, LOGIT + rule.uses_logits)
        bundle.choice[at] = best_edges(rule, walk.across, forest, bundle, bundle.weight[at])
        for lane in range(len(numbers)):
            if bundle.edges[lane]:
                take(forest, node_at(forest, numbers[lane]), bundle.choice[lane])


def _descend(forest: Forest, walk: Walk, max_depth: int, first: int, last: int) -> None:
    """At the depth limit, or where no action is legal, an old leaf is backed up again and the network ignored."""
    going = walk.queue[: _queue_roots(walk, 0, first, last)]
    for root in range(first, last):
        walk.parents[root] = walk.leaves[root] = root
    count, depth = len(going), 0
    while count and depth < max_depth:
        kept = np.uint64(0)
        for index in range(count):
            tree = np.uint32(going[index])
            number = walk.leaves[tree]
            node = node_at(forest, number)
            if node["edges"]:
                walk.parents[tree], walk.leaves[tree], going[kept] = number, node["next"], tree
                kept += np.uint64(node["next"] != NONE)
        count, depth = np.int64(kept), depth + 1  # type: ignore[assignment]
