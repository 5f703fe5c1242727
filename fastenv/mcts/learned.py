"""MuZero's searches, with mctx's semantics, over a network that takes and gives NumPy arrays or that Numba compiles."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv import checks
from fastenv.backend.threads import thread_count
from fastenv.mcts import batched, compiled, results, rules
from fastenv.mcts.batched import Recurrent
from fastenv.mcts.compiled import CompiledRecurrent
from fastenv.mcts.forest import MOST_SIMULATIONS
from fastenv.mcts.lockstep import Plan
from fastenv.mcts.network_share import Outputs
from fastenv.mcts.noise import NO_GUMBEL, Noise
from fastenv.mcts.outputs import as_mask, as_reals, make_templates
from fastenv.mcts.results import Found, Summary
from fastenv.mcts.transforms import GUMBELS_TRANSFORM, PUCTS_TRANSFORM, QTransform
from fastenv.progress import progress_bar


class Root(NamedTuple):
    prior_logits: Any  # (n, actions)
    value: Any  # (n,)
    embedding: Any  # an array with the batch first; or a tuple, list or dict of such
    mask: Any = None  # (n, actions), true for the legal actions


def muzero(
    root: Root,
    recurrent: Recurrent | CompiledRecurrent,
    *,
    simulations: int = 50,
    seed: int | None = None,
    dirichlet_fraction: float = 0.25,
    dirichlet_alpha: float = 0.3,
    pb_c_init: float = 1.25,
    pb_c_base: float = 19652,
    temperature: float = 1.0,
    qtransform: QTransform = PUCTS_TRANSFORM,
    max_depth: int | None = None,
    keep_trees: bool = False,
    threads: int | None = None,
    progress: bool | None = None,
) -> Found:
    """PUCT search. `recurrent(actions, embeddings)` is called once for each simulation, for all roots.

    The action is drawn in proportion to visits ** (1 / temperature), and is the most visited at 0.
    """
    search = _Search(root, recurrent, simulations, seed, max_depth, threads, keep_trees, progress)
    temperature = checks.real_number("temperature", temperature, 0)
    rule = rules.puct(search.actions, search.simulations, qtransform, pb_c_init, pb_c_base)
    logits = search.noise.with_dirichlet(search.logits, dirichlet_fraction, dirichlet_alpha)
    return search.run(rule, logits, NO_GUMBEL, temperature)


def gumbel_muzero(
    root: Root,
    recurrent: Recurrent | CompiledRecurrent,
    *,
    simulations: int = 50,
    seed: int | None = None,
    gumbel_scale: float = 1.0,
    max_num_considered_actions: int = 16,
    qtransform: QTransform = GUMBELS_TRANSFORM,
    max_depth: int | None = None,
    keep_trees: bool = False,
    threads: int | None = None,
    progress: bool | None = None,
) -> Found:
    """Gumbel search, which improves the policy even with few simulations. `recurrent` is as for `muzero`."""
    search = _Search(root, recurrent, simulations, seed, max_depth, threads, keep_trees, progress)
    rule = rules.gumbel(search.actions, search.simulations, qtransform, max_num_considered_actions)
    return search.run(rule, search.logits, search.noise.gumbel(search.logits.shape, gumbel_scale), 0.0)


class _Search:
    """The arguments that the two searches share, checked."""

    def __init__(
        self,
        root: Root,
        recurrent: Recurrent | CompiledRecurrent,
        simulations: int,
        seed: int | None,
        max_depth: int | None,
        threads: int | None,
        keep_trees: bool,
        progress: bool | None,
    ) -> None:
        if not isinstance(root, Root):
            raise TypeError(f"root must be a fastenv.mcts.Root, not {type(root).__name__}")
        if not (callable(recurrent) or isinstance(recurrent, CompiledRecurrent)):
            raise TypeError(f"recurrent must be a function or a CompiledRecurrent, not {recurrent!r}")
        logits = checks.numbers("the root's prior_logits", root.prior_logits)
        if logits.ndim != 2 or not logits.size:
            raise ValueError(f"the root's prior_logits must have shape (roots, actions), not {logits.shape}")
        self.roots, self.actions = shape = logits.shape
        self.logits = as_reals("the root's prior_logits", logits, shape)
        self.value = as_reals("the root's value", root.value, shape[:1])
        self.mask = None if root.mask is None else as_mask("the root's mask", root.mask, shape)
        self.simulations = checks.whole_number("simulations", simulations, 1, MOST_SIMULATIONS)
        self.max_depth = self.simulations
        if max_depth is not None:
            self.max_depth = min(self.simulations, checks.whole_number("max_depth", max_depth, 1))
        self.noise, self.threads = Noise(np.uint64(checks.seed_or_entropy(seed))), thread_count(threads)
        self.embedding, self.recurrent, self.keep_trees, self.progress = root.embedding, recurrent, keep_trees, progress

    def run(self, rule: rules.Rule, logits: Any, gumbel: NDArray[np.float32], temperature: float) -> Found:
        summary, zeros = Summary.empty(self.roots, self.actions), np.zeros(self.roots, np.float32)
        plan = Plan(
            rule, self.noise.seed, self.simulations, self.max_depth, gumbel, summary, make_templates(logits.shape)
        )
        at_roots = Outputs(zeros, zeros, logits, self.value, self.mask)
        search: Any = compiled.search if isinstance(self.recurrent, CompiledRecurrent) else batched.search
        with progress_bar("searching", self.roots * self.simulations, self.progress) as report:
            trees = search(plan, at_roots, self.embedding, self.recurrent, self.threads, self.keep_trees, report)
        return results.found(summary, gumbel, temperature, self.noise, trees)
