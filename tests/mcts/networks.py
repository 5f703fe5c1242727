"""Networks made of tables: an embedding is one of a few thousand rows."""

import dataclasses

import numpy as np

from fastenv import mcts

ROWS = 2003


@dataclasses.dataclass
class Network:
    logits: np.ndarray  # (rows, actions)
    value: np.ndarray
    reward: np.ndarray  # of the step into a row
    discount: np.ndarray
    mask: np.ndarray | None  # inside the tree

    @classmethod
    def random(cls, seed, actions, discounts=(0.97,), legal=None):
        rng = np.random.default_rng(seed)
        value, reward = rng.uniform(-1, 1, (2, ROWS)).astype(np.float32)
        mask = None if legal is None else rng.random((ROWS, actions)) < legal
        logits, discount = rng.normal(size=(ROWS, actions)), rng.choice(discounts, ROWS)
        return cls(logits.astype(np.float32), value, reward, discount.astype(np.float32), mask)

    @staticmethod
    def after(rows, actions):
        return (rows * 89 + actions * 7 + 11) % ROWS

    def root(self, rows, mask=None):
        return mcts.Root(self.logits[rows], self.value[rows], rows, mask)

    def recurrent(self, actions, rows):
        rows = self.after(rows, actions)
        mask = None if self.mask is None else self.mask[rows]
        return mcts.Expansion(self.reward[rows], self.discount[rows], self.logits[rows], self.value[rows], rows, mask)


def visits_by_path(node, path=()):
    """Of a whole tree whose actions have one outcome each."""
    found = {path: node.visits}
    for child in node.children:
        found |= visits_by_path(child, (*path, child.action))
    return found
