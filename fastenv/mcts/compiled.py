"""A search over a network that is compiled into the loop, so that a simulation costs no Python."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv import checks
from fastenv.backend import variants
from fastenv.backend.arguments import describe
from fastenv.backend.snapshot import Snapshot
from fastenv.backend.threads import Task, run_tasks
from fastenv.mcts import lockstep, outputs, workspace
from fastenv.mcts.forest import NONE, Forest
from fastenv.mcts.lockstep import FULL, REFUSED, TOGETHER, Plan, Walk
from fastenv.mcts.network_share import ANY_OUTPUTS, NetworkShare, Outputs, refuse_unsound, require_room_for_all
from fastenv.mcts.pacing import SIMULATIONS_PER_THREAD, budgets
from fastenv.mcts.results import Node
from fastenv.mcts.rules import variant_of
from fastenv.model.compile_errors import cause_of
from fastenv.model.rules import copy_row, fill

_MOST_CELLS_TOGETHER = 2**22  # nodes × the widths of an embedding and of the logits
_WORK_OF_A_CALL = 16  # besides those widths, in nodes passed


class CompiledRecurrent:
    """A `recurrent` for one root, which Numba compiles into the search.

    `step(params, action, embedding, logits, mask)` turns the embedding into the next one in place, and returns
    `(reward, discount, value)`. It may write the logits, which start at 0, and the mask, which starts at 1.
    """

    def __init__(self, step: Callable[..., tuple[float, float, float]], params: Any = None) -> None:
        if not callable(step):
            raise TypeError(f"step must be a function (params, action, embedding, logits, mask), not {step!r}")
        self._step, self._params = Snapshot(step), params
        self._variant = describe((self._step, params), [])


class _Network(NamedTuple):
    step: Any
    params: Any
    embeddings: NDArray[Any]  # (nodes, width)


def search(
    plan: Plan,
    at_roots: Outputs,
    embedding: Any,
    recurrent: CompiledRecurrent,
    threads: int,
    keep_trees: bool,
    report: Callable[[float], None],
) -> list[Node] | None:
    """Fill in the plan's summary. A few trees at a time are searched to the end, and then make room for the next."""
    (roots, actions), rows = plan.summary.q.shape, checks.numbers("the root's embedding", embedding)
    if rows.ndim != 2 or len(rows) != roots:
        raise ValueError(
            f"for a CompiledRecurrent, the root's embedding must have shape ({roots}, width), not {rows.shape}"
        )
    if keep_trees:
        require_room_for_all(plan, at_roots.mask)
    threads = max(1, min(threads, roots, roots * plan.simulations // SIMULATIONS_PER_THREAD))
    fitting = _MOST_CELLS_TOGETHER // (plan.simulations * (actions + rows.shape[1]))
    together, trees = max(1, min(TOGETHER, -(-roots // threads), fitting)), {}

    def task(first: int) -> Task:
        share = NetworkShare(plan, range(first, min(first + together, roots)), at_roots.mask)
        yield from _search_share(share, at_roots, rows[first : first + together], recurrent)
        if keep_trees:
            trees[first] = share.trees()

    run_tasks(map(task, range(0, roots, together)), threads, report)
    return [tree for first in sorted(trees) for tree in trees[first]] if keep_trees else None


def _search_share(share: NetworkShare, at_roots: Outputs, rows: NDArray[Any], recurrent: CompiledRecurrent) -> Task:
    plan, walk, nodes, done = share.plan, share.walk, len(share.forest.nodes), 0
    checks.require_memory(nodes * rows.shape[1] * rows.itemsize, "the embeddings of a tree", "use fewer simulations")
    embeddings = workspace.empty((nodes, rows.shape[1]), rows.dtype.newbyteorder("="))
    embeddings[: len(rows)] = rows
    network = _Network(recurrent._step, recurrent._params, embeddings)
    variant = variant_of(plan.rule), recurrent._variant, embeddings.dtype
    try:
        kernel = variants.specialise(_simulate, variant, plan, share.forest, walk, network, ANY_OUTPUTS, False, 0, 0)
    except Exception as error:  # Numba lets errors of any class out of its passes
        raise TypeError(
            "a CompiledRecurrent needs a step(params, action, embedding, logits, mask) that returns "
            f"(reward, discount, value), and that Numba can compile. {cause_of(error).explained()}"
        ) from error
    for budget in budgets():
        before = done
        done, status = kernel(plan, share.forest, walk, network, at_roots, at_roots.mask is not None, done, budget)
        if status == FULL:
            share.grow()
        elif status == REFUSED and done:
            refuse_unsound("step's", (walk.reward, walk.discount, walk.logits, walk.value), walk.first)
        elif status == REFUSED:
            refuse_unsound("the root's", at_roots)
        yield len(rows) * (max(done, 1) - max(before, 1))
        if done > plan.simulations:
            return


def _simulate(
    plan: Plan, forest: Forest, walk: Walk, network: _Network, at_roots: Any, masked: bool, done: int, budget: int
) -> tuple[int, int]:
    """Go on from round `done`. Returns the next round, and FULL, REFUSED or 0."""
    if done == 0 and not lockstep.receive(plan.templates, walk, at_roots, masked):
        return done, REFUSED
    each_round = len(walk.leaves) * (_WORK_OF_A_CALL + network.embeddings.shape[1] + walk.logits.shape[1])
    while done <= plan.simulations and budget > 0:
        if done and not _expand(forest, walk, network, done):
            return done, REFUSED
        passed = lockstep.advance(plan, forest, walk, done)
        if passed == FULL:
            return done, FULL
        done, budget = done + 1, budget - passed - each_round
    return done, 0


def _expand(forest: Forest, walk: Walk, network: _Network, done: int) -> bool:
    """Whether the network's outputs are sound."""
    (step, params, embeddings), sound = network, True
    for root in range(len(walk.leaves)):
        if walk.leaves[root] == NONE:
            embedding, logits, mask = embeddings[done * len(walk.leaves) + root], walk.logits[root], walk.mask[root]
            copy_row(embeddings[walk.parents[root]], embedding)
            fill(logits, 0)
            fill(mask, 1)
            action = np.int64(lockstep.next_action(forest, walk, root))
            walk.reward[root], walk.discount[root], walk.value[root] = step(params, action, embedding, logits, mask)
            for number in (walk.reward[root], walk.discount[root], walk.value[root]):
                sound &= outputs.within(number, outputs.VALUE)
            for index in range(len(logits)):
                sound &= outputs.within(logits[index], outputs.LOGIT)
    return sound
