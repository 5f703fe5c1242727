"""One simulation of every root, between two calls of a network.

Each stage is a loop over all the roots, so that the processor can overlap their chains of work.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv.mcts.forest import ACTION, FIELDS, NONE, Forest, add_edges, attach, back_up, cell, has_room, node_at
from fastenv.mcts.opening import add_noise, copy_logits
from fastenv.mcts.outputs import LARGEST_VALUE
from fastenv.mcts.results import Summary, summarise
from fastenv.mcts.rules import Rule, choose, set_priors, start_edges
from fastenv.model import random

FULL, UNSOUND = 1, 2
Reals = NDArray[np.float32]
_UNUSED_SPREAD = np.float32(0)


class Walk(NamedTuple):
    """Where each root's latest descent ended."""

    max_depth: int
    keys: NDArray[np.uint32]
    gumbel: Reals  # (roots, actions), or empty
    parents: NDArray[np.int64]  # the node to expand
    actions: NDArray[np.int32]
    leaves: NDArray[np.int32]  # the node to back up from; NONE if it is yet to be made
    stale: NDArray[np.int32]  # nodes whose choice is to be made again


def make_walk(roots: int, seed: int, max_depth: int, gumbel: Reals) -> Walk:
    keys = random.lane_keys(seed, np.arange(roots))[0]
    stale = np.empty(1024 + max_depth + 1, np.int32)
    return Walk(
        max_depth, keys, gumbel, np.full(roots, NONE), np.zeros(roots, np.int32), np.full(roots, NONE, np.int32), stale
    )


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
    roots = len(walk.leaves)
    if not _is_sound(reward, discount, logits, value):
        return UNSOUND
    if not has_room(forest, 0, FIELDS * masks.size):
        return FULL
    forest.used[0] = (done + 1) * roots
    for root in range(roots):
        if walk.leaves[root] == NONE:
            number = done * roots + root
            attach(forest, number, walk.parents[root], reward[root], discount[root])
            add_edges(forest, node_at(forest, number), masks[root])
            copy_logits(forest, node_at(forest, number), logits[root])
    for root in range(roots):
        if walk.leaves[root] == NONE:
            walk.leaves[root] = done * roots + root
            node = node_at(forest, walk.leaves[root])
            node["estimate"] = value[root]
            start_edges(rule, forest, node, 0)
            set_priors(rule, forest, node, random.later_episode(walk.keys[root], done))
            if done == 0 and len(walk.gumbel):
                add_noise(forest, node, walk.gumbel[root])
    count = 0
    for root in range(roots):
        number = walk.leaves[root]
        back_up(forest, number, node_at(forest, number)["estimate"], False)
        while number != NONE:
            walk.stale[count] = number
            count, number = count + int(node_at(forest, number)["edges"] > 0), node_at(forest, number)["parent"]
        if count + walk.max_depth + 1 >= len(walk.stale) or root == roots - 1:
            for stale in walk.stale[:count]:
                choose(rule, forest, node_at(forest, stale), _UNUSED_SPREAD)
            count = 0
    for root in range(roots):
        _descend(forest, walk, root)
    return 0


def summarise_all(rule: Rule, forest: Forest, summary: Summary) -> None:
    for root in range(len(summary.value)):
        summarise(rule, forest, root, summary, root)


def _descend(forest: Forest, walk: Walk, root: int) -> None:
    """At the depth limit, or where no action is legal, an old leaf is backed up again and the network ignored."""
    parent, number, depth = root, root, 0
    while number != NONE and depth < walk.max_depth and node_at(forest, number)["edges"] > 0:
        parent, number, depth = number, node_at(forest, number)["next"], depth + 1
    above = node_at(forest, parent)
    walk.parents[root], walk.leaves[root] = parent, number
    walk.actions[root] = forest.integers[cell(above, ACTION, above["choice"])] if depth else 0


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
