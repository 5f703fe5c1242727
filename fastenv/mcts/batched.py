"""A search over a network that Python calls, once a simulation for all roots."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv.backend.arguments import Unchecked
from fastenv.backend.threads import crew
from fastenv.mcts import kernels, lockstep
from fastenv.mcts.embeddings import Embeddings
from fastenv.mcts.forest import Forest
from fastenv.mcts.lockstep import FULL, REFUSED, Plan, Walk
from fastenv.mcts.network_share import NetworkShare, Outputs, refuse_unsound, require_room_for_all
from fastenv.mcts.outputs import as_mask, as_reals
from fastenv.mcts.results import Node
from fastenv.mcts.rules import variant_of

_EDGES_PER_THREAD = 2**13  # in a round; below this, waking a thread costs more than it saves
_ANY_OUTPUTS = (Unchecked(),) * len(Outputs._fields)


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
    roots, count = len(plan.summary.q), max(1, min(threads, plan.summary.q.size // _EDGES_PER_THREAD))
    require_room_for_all(plan, at_roots.mask)
    embeddings, count = Embeddings(embedding, roots, plan.simulations + 1), min(count, roots)
    actions, parents = np.empty(roots, np.int32), np.empty(roots, np.int64)
    shares = [
        _Share(plan, roots * part // count, roots * (part + 1) // count, at_roots.mask, actions, parents)
        for part in range(count)
    ]
    with crew(shares) as on_each:
        advance = shares[0].advance if count == 1 else lambda *arguments: on_each(_Share.advance, *arguments)
        advance(0, *at_roots)
        for done in range(1, plan.simulations + 1):
            step = recurrent(actions.copy(), embeddings.take(parents))
            if not isinstance(step, Expansion):
                raise TypeError(f"recurrent must return a fastenv.mcts.Expansion, not {type(step).__name__}")
            reward, discount, logits, value, embedding, mask = step
            advance(done, reward, discount, logits, value, mask)
            embeddings.put(done, embedding)
            report(roots)
    return [tree for share in shares for tree in share.trees()] if keep_trees else None


class _Share(NetworkShare):
    def __init__(
        self, plan: Plan, first: int, last: int, mask: Any, actions: NDArray[np.int32], parents: NDArray[np.int64]
    ) -> None:
        super().__init__(plan, first, last, mask)
        self._wanted, self._converts = (actions, parents), False
        variant, arguments = (variant_of(plan.rule), self.walk.choose), (plan, self.forest, self.walk)
        self._kernel = kernels.specialise(_exchange, variant, *arguments, self._wanted, 0, *_ANY_OUTPUTS, False)

    def advance(self, done: int, reward: Any, discount: Any, logits: Any, value: Any, mask: Any) -> None:
        if self._converts:
            reward, discount, logits, value, mask = self._converted(reward, discount, logits, value, mask)
        status = self._kernel(
            self.plan,
            self.forest,
            self.walk,
            self._wanted,
            done,
            reward,
            discount,
            logits,
            value,
            mask,
            mask is not None,
        )
        if status >= 0:
            return
        if status == FULL:
            self.grow()
        elif self._converts or not done:
            refuse_unsound("recurrent's" if done else "the root's", Outputs(reward, discount, logits, value, mask))
        else:  # what was unusual once will be so again
            self._converts = True
        self.advance(done, reward, discount, logits, value, mask)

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


def _exchange(
    plan: Plan,
    forest: Forest,
    walk: Walk,
    wanted: Any,
    done: int,
    reward: Any,
    discount: Any,
    logits: Any,
    value: Any,
    mask: Any,
    masked: bool,
) -> int:
    """Take in the network's outputs, and write its next actions and the numbers of their embeddings."""
    if not lockstep.receive(plan.templates, walk, reward, discount, logits, value, mask, masked):
        return REFUSED
    if lockstep.advance(plan, forest, walk, done) == FULL:
        return FULL
    (actions, parents), own = wanted, np.uint32(len(walk.parents))
    for root in range(len(walk.parents)):
        actions[walk.first + root] = lockstep.next_action(forest, walk, root)
        parents[walk.first + root] = np.int64(np.uint32(walk.parents[root]) // own) * len(parents) + walk.first + root
    return 0
