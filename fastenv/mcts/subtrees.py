"""Keeping the part of each tree that a move leads into."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastenv.mcts.forest import ACTION, CHILD, FIELDS, NONE, Forest, cell, node_at
from fastenv.model.rules import copy_row, same_row


def transplant(
    old: Forest, new: Forest, trees: NDArray[np.void], actions: NDArray[np.int64], states: NDArray[Any]
) -> int:
    """Copy to a new forest the subtree under each action's outcome. Returns the most visits that one has.

    A tree without such a subtree is left to be planted.
    """
    most = 0
    for index in range(len(trees)):
        tree = trees[index]
        kept = _outcome(old, tree["root"], actions[index], states[index]) if tree["root"] != NONE else NONE
        tree["root"] = NONE if kept == NONE else _copy_subtree(old, new, kept)
        most = max(most, 0 if kept == NONE else node_at(old, kept)["visits"])
    return most


def _outcome(forest: Forest, root: int, action: int, state: NDArray[Any]) -> int:
    node = node_at(forest, root)
    if action == NONE:
        return root if same_row(forest.states[root], state) else NONE
    for edge in range(node["edges"]):
        child = (
            forest.integers[cell(node, CHILD, edge)] if forest.integers[cell(node, ACTION, edge)] == action else NONE
        )
        while child != NONE:
            if same_row(forest.states[child], state):
                return child
            child = node_at(forest, child)["sibling"]
    return NONE


def _copy_subtree(old: Forest, new: Forest, top: int) -> int:
    """Breadth first, with the copied nodes as the queue."""
    root = number = _copy_node(old, new, top, NONE)
    node_at(new, root)["reward"] = 0
    while number < new.used[0]:
        node = node_at(new, number)
        for edge in range(node["edges"]):
            child, previous = new.integers[cell(node, CHILD, edge)], NONE
            while child != NONE:
                copied = _copy_node(old, new, child, number)
                if previous == NONE:
                    new.integers[cell(node, CHILD, edge)] = copied
                else:
                    node_at(new, previous)["sibling"] = copied
                child, previous = node_at(old, child)["sibling"], copied
        if node["edges"] > 0:
            node["next"] = new.integers[cell(node, CHILD, node["choice"])]
        number += 1
    return root


def _copy_node(old: Forest, new: Forest, source: int, parent: int) -> int:
    number = new.used[0]
    new.nodes[number] = old.nodes[source]
    copy_row(old.states[source], new.states[number])
    node = node_at(new, number)
    cells = FIELDS * max(node["edges"], 0)
    for offset in range(cells):
        new.integers[new.used[1] + offset] = old.integers[node["first"] + offset]
    node["first"], node["parent"], node["sibling"] = new.used[1], parent, NONE
    new.used[0], new.used[1] = number + 1, new.used[1] + cells
    return number
