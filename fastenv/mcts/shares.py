"""The roots of a search over a network, dealt out to threads. They share one array of nodes, and no edges."""

import itertools
from typing import Any

import numpy as np

from fastenv import backend
from fastenv.mcts import lockstep
from fastenv.mcts.forest import FIELDS, Forest, grown, make_forests
from fastenv.mcts.lockstep import Walk
from fastenv.mcts.outputs import refuse_unsound
from fastenv.mcts.results import Node, Summary
from fastenv.mcts.rules import Rule

_EDGES_PER_THREAD = 2**13  # in a round; below this, waking a thread costs more than it saves


class Share:
    def __init__(self, rule: Rule, forest: Forest, walk: Walk, outputs: Any) -> None:
        self._rule, self._forest, self._walk = rule, forest, walk
        self._advance = backend.specialise(lockstep.advance, rule, forest, walk, 0, *outputs)

    def advance(self, done: int, outputs: Any) -> None:
        while status := self._advance(self._rule, self._forest, self._walk, done, *outputs):
            reward, discount, logits, value, _ = outputs
            if status == lockstep.UNSOUND:
                refuse_unsound("recurrent's", logits, reward=reward, discount=discount, value=value)
            cells = lockstep.cells_for_a_round(self._walk.last - self._walk.first, logits.shape[1])
            self._forest = grown(self._forest, 0, cells)._replace(nodes=self._forest.nodes)

    def summarise(self, summary: Summary) -> None:
        backend.call(lockstep.summarise_all, self._rule, self._forest, self._walk.first, self._walk.last, summary)

    def trees(self) -> list[Node]:
        return [Node.of(self._forest, root) for root in range(self._walk.first, self._walk.last)]


def deal(rule: Rule, walk: Walk, outputs: Any, rounds: int, threads: int) -> list[Share]:
    """With room for as many legal actions at each node as at its root."""
    mask = outputs[-1]
    (roots, actions), count = mask.shape, max(1, min(threads, len(mask), mask.size // _EDGES_PER_THREAD))
    bounds = list(itertools.pairwise(roots * part // count for part in range(count + 1)))
    cells = [
        FIELDS * int(np.count_nonzero(mask[first:last])) * rounds + lockstep.cells_for_a_round(last - first, actions)
        for first, last in bounds
    ]
    forests = make_forests(roots * rounds, cells, f"{roots:,} trees of {rounds:,} nodes")
    walks = [walk] if count == 1 else [lockstep.part_of(walk, *own) for own in bounds]
    return [Share(rule, forest, own, outputs) for forest, own in zip(forests, walks, strict=True)]
