"""One simulation of every root, between two calls of a network.

Going up or down one tree is a chain of dependent loads, of a length that cannot be predicted. So the trees
move a level at a time, through a queue, and their choices are made in bundles of nodes.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv.backend.simd import span
from fastenv.mcts import views
from fastenv.mcts.forest import (
    ACTION,
    FIELDS,
    LOGIT,
    NONE,
    Forest,
    add_edges,
    attach,
    cell,
    has_room,
    node_at,
    pass_up,
    start_back_up,
)
from fastenv.mcts.opening import add_noise, copy_logits
from fastenv.mcts.outputs import LARGEST_VALUE
from fastenv.mcts.results import Summary, summarise
from fastenv.mcts.rules import Rule, set_priors, start_edges, take
from fastenv.mcts.views import BUNDLE, View
from fastenv.model import random

FULL, UNSOUND = 1, 2
Reals = NDArray[np.float32]
_TOGETHER = 128  # trees, whose paths stay in the cache from one stage to the next


class Walk(NamedTuple):
    """Where each root's latest descent ended, and room to work in."""

    first: int  # of the roots that it moves
    last: int
    max_depth: int
    keys: NDArray[np.uint32]
    gumbel: Reals  # (roots, actions), or empty
    parents: NDArray[np.int64]  # the node to expand
    actions: NDArray[np.int32]
    leaves: NDArray[np.int32]  # the node to back up from; NONE if it is yet to be made
    queue: NDArray[np.int32]
    returns: Reals  # beside the queue
    across: View
    bundle: Any


def make_walk(roots: int, actions: int, seed: int, max_depth: int, gumbel: Reals) -> Walk:
    keys, room = random.lane_keys(seed, np.arange(roots))[0], min(roots, _TOGETHER) * (max_depth + 1) + 1
    ends = np.full(roots, NONE), np.zeros(roots, np.int32), np.full(roots, NONE, np.int32)
    queue = np.empty(room, np.int32), np.empty(room, np.float32)
    across, bundle = views.across_nodes(actions), views.make_bundle(actions)
    return Walk(0, roots, max_depth, keys, gumbel, *ends, *queue, across, bundle)


def part_of(walk: Walk, first: int, last: int) -> Walk:
    """For one thread, with room of its own."""
    queue, returns, bundle = (
        np.empty_like(walk.queue),
        np.empty_like(walk.returns),
        views.make_bundle(walk.across.actions),
    )
    return walk._replace(first=first, last=last, queue=queue, returns=returns, bundle=bundle)


def advance(
    rule: Rule,
    forest: Forest,
    walk: Walk,
    done: int,
    reward: Reals,
    discount: Reals,
    logits: Reals,
    value: Reals,
    masks: NDArray[np.int8],
) -> int:
    """Take in the network's outputs, for the roots themselves if `done` is 0, and descend again."""
    roots, own = len(walk.leaves), slice(walk.first, walk.last)
    if not _is_sound(reward[own], discount[own], logits[own], value[own]):
        return UNSOUND
    if not has_room(forest, 0, cells_for_a_round(walk.last - walk.first, masks.shape[1])):
        return FULL
    for first in range(walk.first, walk.last, _TOGETHER):
        last = min(first + _TOGETHER, walk.last)
        for root in range(first, last):
            if walk.leaves[root] == NONE:
                number = done * roots + root
                attach(forest, number, walk.parents[root], reward[root], discount[root])
                node = node_at(forest, number)
                node["estimate"] = value[root]
                add_edges(forest, node, masks[root])
                copy_logits(forest, node, logits[root])
        _open(rule, forest, walk, done, first, last)
        _choose(rule, forest, walk, rule.below_root, _back_up(forest, walk, first, last))
        _choose(rule, forest, walk, rule.at_root, _queue_roots(walk, first, last))
        _descend(forest, walk, first, last)
    return 0


def cells_for_a_round(roots: int, actions: int) -> int:
    return (FIELDS * roots + 1) * actions  # a bundle reads on past the last block


def summarise_all(rule: Rule, forest: Forest, first: int, last: int, summary: Summary) -> None:
    for root in range(first, last):
        summarise(rule, forest, root, summary, root)


def _open(rule: Rule, forest: Forest, walk: Walk, done: int, first: int, last: int) -> None:
    for root in range(first, last):
        if walk.leaves[root] == NONE:
            walk.leaves[root] = done * len(walk.leaves) + root
            node = node_at(forest, walk.leaves[root])
            set_priors(rule, forest, node, random.later_episode(walk.keys[root], done))
            start_edges(rule, forest, node, 0)  # second, or the loads above would wait for these stores
            if done == 0 and len(walk.gumbel):
                add_noise(forest, node, walk.gumbel[root])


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
    return int(tail)


def _queue_roots(walk: Walk, first: int, last: int) -> int:
    for root in range(first, last):
        walk.queue[root - first] = root
    return last - first


def _choose(rule: Rule, forest: Forest, walk: Walk, best_edges: Any, count: int) -> None:
    """For the nodes in the queue. Spare lanes of the last bundle repeat a node."""
    bundle, at = walk.bundle[0], span(0, BUNDLE)
    for first in range(0, np.int64(count), BUNDLE):
        numbers = walk.queue[first : min(first + BUNDLE, np.int64(count))]
        for lane in range(BUNDLE):
            number = numbers[np.uint32(min(lane, len(numbers) - 1))]
            views.put_in_bundle(bundle, lane, forest, number)
            bundle.weight[lane] = rule.weight(rule, node_at(forest, number))
        views.load_bundle(bundle, forest, LOGIT + rule.uses_logits)
        bundle.choice[at] = best_edges(rule, walk.across, forest, bundle, bundle.weight[at])
        for lane in range(len(numbers)):
            if bundle.edges[lane]:
                take(forest, node_at(forest, numbers[lane]), bundle.choice[lane])


def _descend(forest: Forest, walk: Walk, first: int, last: int) -> None:
    """At the depth limit, or where no action is legal, an old leaf is backed up again and the network ignored."""
    going = walk.queue[: _queue_roots(walk, first, last)]
    for root in range(first, last):
        walk.parents[root] = walk.leaves[root] = root
    count, depth = len(going), 0
    while count and depth < walk.max_depth:
        kept = np.uint64(0)
        for index in range(count):
            tree = np.uint32(going[index])
            number = walk.leaves[tree]
            node = node_at(forest, number)
            if node["edges"]:
                walk.parents[tree], walk.leaves[tree], going[kept] = number, node["next"], tree
                kept += np.uint64(node["next"] != NONE)
        count, depth = np.int64(kept), depth + 1  # type: ignore[assignment]
    for root in range(first, last):
        above = node_at(forest, walk.parents[root])
        walk.actions[root] = forest.integers[cell(above, ACTION, above["choice"])] if above["edges"] else 0


def _is_sound(reward: Reals, discount: Reals, logits: Any, value: Reals) -> bool:
    sound = True
    for root in range(len(value)):
        sound &= (
            (abs(reward[root]) <= LARGEST_VALUE)
            & (abs(discount[root]) <= LARGEST_VALUE)
            & (abs(value[root]) <= LARGEST_VALUE)
        )
    for logit in logits.flat:
        sound &= logit < np.inf
    return sound
