"""MuZero's searches, with mctx's semantics, over a network in any framework that takes and gives NumPy arrays."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv import checks
from fastenv.backend.threads import crew, thread_count
from fastenv.mcts import lockstep, results, rules
from fastenv.mcts.embeddings import Embeddings
from fastenv.mcts.opening import Noise
from fastenv.mcts.outputs import MOST_SIMULATIONS, as_mask, as_reals, refuse_unsound
from fastenv.mcts.results import Found, Summary
from fastenv.mcts.shares import Share, deal
from fastenv.mcts.transforms import CompletedByMixValue, ParentAndSiblings, QTransform
from fastenv.progress import progress_bar


class Root(NamedTuple):
    prior_logits: Any  # (n, actions)
    value: Any  # (n,)
    embedding: Any  # an array with the batch first; or a tuple, list or dict of such
    mask: Any = None  # (n, actions), true for the legal actions


class Expansion(NamedTuple):
    """The reward is the mover's. Where the other player moves next, the discount is negative."""

    reward: Any  # (n,)
    discount: Any  # (n,), or one number
    prior_logits: Any
    value: Any
    embedding: Any
    mask: Any = None


Recurrent = Callable[[NDArray[np.int32], Any], Expansion]


def muzero(
    root: Root,
    recurrent: Recurrent,
    *,
    simulations: int = 50,
    seed: int | None = None,
    dirichlet_fraction: float = 0.25,
    dirichlet_alpha: float = 0.3,
    pb_c_init: float = 1.25,
    pb_c_base: float = 19652,
    temperature: float = 1.0,
    qtransform: QTransform = ParentAndSiblings(),  # noqa: B008
    max_depth: int | None = None,
    keep_trees: bool = False,
    threads: int | None = None,
    progress: bool | None = None,
) -> Found:
    """PUCT search. `recurrent(actions, embeddings)` is called once for each simulation, for all roots.

    The action is drawn in proportion to visits ** (1 / temperature), and is the most visited at 0.
    """
    search = _Search(root, recurrent, simulations, seed, max_depth, threads)
    temperature = checks.real_number("temperature", temperature, 0)
    rule = rules.puct(search.actions, search.simulations, qtransform, pb_c_init, pb_c_base)
    logits = search.noise.with_dirichlet(search.logits, dirichlet_fraction, dirichlet_alpha)
    summary, trees = search.run(rule, logits, np.zeros((0, 0), np.float32), keep_trees, progress)
    return results.found(summary, None, temperature, search.noise, trees)


def gumbel_muzero(
    root: Root,
    recurrent: Recurrent,
    *,
    simulations: int = 50,
    seed: int | None = None,
    gumbel_scale: float = 1.0,
    max_num_considered_actions: int = 16,
    qtransform: QTransform = CompletedByMixValue(),  # noqa: B008
    max_depth: int | None = None,
    keep_trees: bool = False,
    threads: int | None = None,
    progress: bool | None = None,
) -> Found:
    """Gumbel search, which improves the policy even with few simulations. `recurrent` is as for `muzero`."""
    search = _Search(root, recurrent, simulations, seed, max_depth, threads)
    rule = rules.gumbel(search.actions, search.simulations, qtransform, max_num_considered_actions)
    gumbel = search.noise.gumbel(search.logits.shape, gumbel_scale)
    summary, trees = search.run(rule, search.logits, gumbel, keep_trees, progress)
    return results.found(summary, gumbel, 0, search.noise, trees)


class _Search:
    def __init__(
        self,
        root: Root,
        recurrent: Recurrent,
        simulations: int,
        seed: int | None,
        max_depth: int | None,
        threads: int | None,
    ) -> None:
        if not isinstance(root, Root):
            raise TypeError(f"root must be a fastenv.mcts.Root, not {type(root).__name__}")
        shape = np.shape(root.prior_logits)
        if len(shape) != 2 or not all(shape):
            raise ValueError(f"the root's prior_logits must have shape (roots, actions), not {shape}")
        self.roots, self.actions = shape
        self.logits, self.value = (
            as_reals("the root's prior_logits", root.prior_logits, shape),
            as_reals("the root's value", root.value, shape[:1]),
        )
        refuse_unsound("the root's", self.logits, value=self.value)
        self.every_action = np.ones(shape, np.int8)
        self.mask = self.every_action if root.mask is None else as_mask("the root's mask", root.mask, shape)
        self.simulations = checks.whole_number("simulations", simulations, 1, MOST_SIMULATIONS)
        self.max_depth = self.simulations if max_depth is None else checks.whole_number("max_depth", max_depth, 1)
        self.seed, self.recurrent, self.threads = checks.seed_or_entropy(seed), recurrent, thread_count(threads)
        self.noise, self.embeddings = Noise(self.seed), Embeddings(root.embedding, self.roots, self.simulations + 1)

    def run(
        self, rule: rules.Rule, logits: Any, gumbel: Any, keep_trees: bool, progress: bool | None
    ) -> tuple[Summary, Any]:
        roots, shape, rounds = self.roots, (self.roots, self.actions), self.simulations + 1
        walk = lockstep.make_walk(roots, self.actions, self.seed, min(self.max_depth, rounds), gumbel)
        outputs = (np.zeros(roots, np.float32), np.zeros(roots, np.float32), logits, self.value, self.mask)
        shares, summary = deal(rule, walk, outputs, rounds, self.threads), Summary.empty(*shape)
        with progress_bar("searching", self.simulations, progress) as report, crew(shares) as on_each:
            on_each(Share.advance, 0, outputs)
            for done in range(1, rounds):
                step = self.recurrent(walk.actions.copy(), self.embeddings.take(walk.parents))
                outputs = self._checked(step, shape)
                self.embeddings.put(done, step.embedding)
                on_each(Share.advance, done, outputs)
                report(1)
            on_each(Share.summarise, summary)
        return summary, [tree for share in shares for tree in share.trees()] if keep_trees else None

    def _checked(self, step: Expansion, shape: tuple[int, int]) -> tuple[Any, ...]:
        if not isinstance(step, Expansion):
            raise TypeError(f"recurrent must return a fastenv.mcts.Expansion, not {type(step).__name__}")
        reward, discount, logits, value, _, mask = step
        each = shape[:1]
        return (
            as_reals("recurrent's reward", reward, each),
            as_reals(
                "recurrent's discount",
                np.full(each, discount) if isinstance(discount, int | float | np.number) else discount,
                each,
            ),
            as_reals("recurrent's prior_logits", logits, shape),
            as_reals("recurrent's value", value, each),
            self.every_action if mask is None else as_mask("recurrent's mask", mask, shape),
        )
