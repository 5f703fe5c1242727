"""A search over a network that Python calls, once a simulation for all roots."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv.backend import variants
from fastenv.backend.threads import crew, shares
from fastenv.mcts import lockstep
from fastenv.mcts.embeddings import Embeddings
from fastenv.mcts.forest import Forest
from fastenv.mcts.lockstep import FULL, REFUSED, Plan, Walk
from fastenv.mcts.network_share import ANY_OUTPUTS, NetworkShare, Outputs, refuse_unsound, require_room_for_all
from fastenv.mcts.outputs import as_mask, as_reals
from fastenv.mcts.results import Node
from fastenv.mcts.rules import variant_of

_EDGES_PER_THREAD = 2**13  # in a round; below this, waking a thread costs more than it saves


class Expansion(NamedTuple):
    """The reward is the mover's. Where the other player moves next, the discount is negative."""

    reward: Any  # (n,)
    discount: Any  # (n,), or one number
    prior_logits: Any
    value: Any
    embedding: Any
    mask: Any = None


Recurrent = Callable[[NDArray[np.int32], Any], Expansion]


def search(
    plan: Plan,
    at_roots: Outputs,
    embedding: Any,
    recurrent: Recurrent,
    threads: int,
    keep_trees: bool,
    report: Callable[[float], None],
) -> list[Node] | None:
    """Fill in the plan's summary."""
    roots = len(plan.summary.q)
    require_room_for_all(plan, at_roots.mask)
    embeddings = Embeddings(embedding, roots, plan.simulations + 1)
    actions, parents = wanted = np.empty(roots, np.int32), np.empty(roots, np.int64)
    count = max(1, min(threads, roots, plan.summary.q.size // _EDGES_PER_THREAD))
    members = [_Share(plan, own, at_roots.mask, wanted) for own in shares(roots, count)]
    with crew(members) as on_each:
        advance = members[0].advance if count == 1 else functools.partial(on_each, _Share.advance)
        advance(0, at_roots)
        for done in range(1, plan.simulations + 1):
            step = recurrent(actions.copy(), embeddings.take(parents))
            if not isinstance(step, Expansion):
                raise TypeError(f"recurrent must return a fastenv.mcts.Expansion, not {type(step).__name__}")
            reward, discount, logits, value, embedding, mask = step
            advance(done, (reward, discount, logits, value, mask))
            embeddings.put(done, embedding)
            report(roots)
    return [tree for share in members for tree in share.trees()] if keep_trees else None


class _Share(NetworkShare):
    def __init__(self, plan: Plan, roots: range, mask: Any, wanted: Any) -> None:
        super().__init__(plan, roots, mask)
        self._wanted, self._converts = wanted, False
        arguments = plan, self.forest, self.walk, wanted, 0, ANY_OUTPUTS, False
        self._kernel = variants.specialise(_exchange, variant_of(plan.rule), *arguments)

    def advance(self, done: int, given: tuple[Any, ...]) -> None:
        if self._converts:
            given = self._converted(*given)
        while status := self._kernel(
            self.plan, self.forest, self.walk, self._wanted, done, given, given[4] is not None
        ):
            if status == FULL:
                self.grow()
            else:
                given, self._converts = self._converted(*given), True  # what was unusual once will be so again
                refuse_unsound("recurrent's" if done else "the root's", given)

    def _converted(self, reward: Any, discount: Any, logits: Any, value: Any, mask: Any) -> tuple[Any, ...]:
        each, shape = self.plan.summary.value.shape, self.plan.summary.q.shape
        if isinstance(discount, int | float | np.number):
            discount = np.array((discount,)).repeat(each[0])
        return (
            as_reals("recurrent's reward", reward, each),
            as_reals("recurrent's discount", discount, each),
            as_reals("recurrent's prior_logits", logits, shape),
            as_reals("recurrent's value", value, each),
            None if mask is None else as_mask("recurrent's mask", mask, shape),
        )


def _exchange(plan: Plan, forest: Forest, walk: Walk, wanted: Any, done: int, given: Any, masked: bool) -> int:
    """Take in the network's outputs, and write its next actions and the numbers of their embeddings."""
    if not lockstep.receive(plan.templates, walk, given, masked):
        return REFUSED
    if lockstep.advance(plan, forest, walk, done) == FULL:
        return FULL
    (actions, parents), own = wanted, np.uint32(len(walk.parents))
    for root in range(len(walk.parents)):
        actions[walk.first + root] = lockstep.next_action(forest, walk, root)
        parents[walk.first + root] = np.int64(np.uint32(walk.parents[root]) // own) * len(parents) + walk.first + root
    return 0
