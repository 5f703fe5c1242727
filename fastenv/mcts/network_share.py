"""Some roots of a search over a network, with trees of their own: what one thread works on."""

from typing import Any, NamedTuple

import numpy as np

from fastenv.backend.arguments import Unchecked
from fastenv.mcts import lockstep, outputs
from fastenv.mcts.forest import FIELDS, NO_STATES, grown, make_forest, require_room
from fastenv.mcts.lockstep import Plan
from fastenv.mcts.results import Node


class Outputs(NamedTuple):
    """A network's, for all roots. At the roots themselves, reward and discount are 0."""

    reward: Any
    discount: Any
    prior_logits: Any
    value: Any
    mask: Any


ANY_OUTPUTS = (Unchecked(),) * len(Outputs._fields)


class NetworkShare:
    def __init__(self, plan: Plan, roots: range, mask: Any) -> None:
        """With room for as many legal actions at each node as at its root."""
        self.plan, actions, rounds = plan, plan.summary.q.shape[1], plan.simulations + 1
        self.walk = lockstep.make_walk(roots.start, len(roots), actions, plan.max_depth)
        cells = FIELDS * rounds * _legal(roots, actions, mask)
        self.forest = make_forest(len(roots) * rounds, cells, NO_STATES)

    def grow(self) -> None:
        self.forest = grown(self.forest, 0, FIELDS * int(np.count_nonzero(self.walk.mask)))

    def trees(self) -> list[Node]:
        return [Node.of(self.forest, root) for root in range(len(self.walk.leaves))]


def require_room_for_all(plan: Plan, mask: Any) -> None:
    (roots, actions), rounds = plan.summary.q.shape, plan.simulations + 1
    require_room(roots * rounds, FIELDS * rounds * _legal(range(roots), actions, mask), NO_STATES)


def refuse_unsound(whose: str, given: tuple[Any, ...], first: int = 0) -> None:
    """The arrays are the rows of the roots from `first` on."""
    for name, values in zip(Outputs._fields[:-1], given, strict=False):
        bounds = outputs.LOGIT if name == "prior_logits" else outputs.VALUE
        outputs.refuse_unsound(f"{whose} {name}", values, bounds, first)


def _legal(roots: range, actions: int, mask: Any) -> int:
    return len(roots) * actions if mask is None else int(np.count_nonzero(mask[roots.start : roots.stop]))
