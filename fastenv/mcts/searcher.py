"""Searching a model."""

import copy
import dataclasses
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastenv import batch, checks, cuda
from fastenv.backend import Constant, threads, variants
from fastenv.mcts import evaluating, results, simulation
from fastenv.mcts.forest import FIELDS, MOST_SIMULATIONS, NONE, make_forest, require_room
from fastenv.mcts.model_share import ModelShare
from fastenv.mcts.noise import NO_GUMBEL, Noise
from fastenv.mcts.options import Settings
from fastenv.mcts.pacing import SIMULATIONS_PER_THREAD
from fastenv.mcts.results import Found, Node, Summary
from fastenv.mcts.simulation import TREE, Job
from fastenv.model import Model
from fastenv.progress import progress_bar

_EDGES_RESERVED = 16
_SHARES_PER_THREAD = 4  # so that threads finish together, though roots differ


def search(
    model: Model,
    states: Any,
    *,
    simulations: int = 800,
    seed: int | None = None,
    keep_trees: bool = False,
    device: str = "cpu",
    **options: Any,
) -> Found:
    """Search from each of the (n, width) states. Root i depends only on its state, the seed and i.

    By default this is UCT with random rollouts. `evaluator(states)` returns (n, actions) prior probabilities
    and (n,) values for whoever moves, once a simulation for all roots, and the default rule is then PUCT.
    With `device="cuda"` each root gets a thread of the GPU, and there is no evaluator.
    """
    on_gpu, searcher = cuda.uses_gpu(device), Searcher(model, states, seed=seed, **options)
    if on_gpu and searcher.options.evaluator is not None:
        raise ValueError("a search on the device cuda values leaves by rollouts: with an evaluator, use the device cpu")
    return searcher._search(simulations, keep_trees, recycles=not keep_trees, on_gpu=on_gpu)


class Searcher:
    """A search that keeps, after each move, the subtree that the move leads into."""

    def __init__(self, model: Model, states: Any, *, seed: int | None = None, **options: Any) -> None:
        self.model, self.seed = model, checks.seed_or_entropy(seed)
        self._states = self._checked(states)
        self._settings = Settings(model, options)
        self.options = self._settings.options
        self._trees = np.zeros(len(self._states), TREE)
        variants.call(simulation.sow, None, self._trees, np.uint64(self.seed))
        self._shares: list[ModelShare] = []
        self._searches, self._in_use = 0, threading.Lock()

    @property
    def states(self) -> NDArray[Any]:
        return self._states.copy()

    def search(self, simulations: int = 800, *, keep_trees: bool = False) -> Found:
        """So many simulations more. The visits include those that were kept."""
        return self._alone(self._search_on, simulations, keep_trees)

    def advance(self, actions: Any, states: Any) -> None:
        """Move each root to the state that its action led to. With −1 for an action, a root stays or starts anew."""
        states, given = self._checked(states), checks.numbers("actions", actions)
        if len(states) != len(self._states):
            raise ValueError(f"there are {len(states):,} states for {len(self._states):,} roots")
        stays = given == NONE
        moves = checks.action_array("actions", given + stays, len(states), self.model.num_actions)
        self._alone(self._transplant, moves - stays, states)

    def __getstate__(self) -> dict[str, Any]:
        """Even a shallow copy has trees of its own."""

        def state() -> dict[str, Any]:
            shares = [dataclasses.replace(share, forest=copy.copy(share.forest)) for share in self._shares]
            return vars(self) | {"_trees": self._trees.copy(), "_shares": shares, "_in_use": None}

        return self._alone(state)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _in_use=threading.Lock())

    def _alone(self, method: Callable[..., Any], *arguments: Any) -> Any:
        if not self._in_use.acquire(blocking=False):
            raise RuntimeError("this Searcher is in the middle of a call: give each thread a Searcher of its own")
        try:
            return method(*arguments)
        finally:
            self._in_use.release()

    def _checked(self, states: Any) -> NDArray[Any]:
        batch.terminal(self.model, states)  # refuses what is no state
        return np.array(states, self.model.state_dtype, order="C")

    def _search_on(self, simulations: int, keep_trees: bool) -> Found:
        found = self._search(simulations, keep_trees, recycles=False)
        if keep_trees:  # the caller's views must not change
            self._transplant(np.full(len(self._states), NONE), self._states)
        return found

    def _search(self, simulations: int, keep_trees: bool, recycles: bool, on_gpu: bool = False) -> Found:
        settings, options = self._settings, self.options
        simulations = checks.whole_number("simulations", simulations, 1, MOST_SIMULATIONS)
        noise, recycles = Noise(np.uint64(self.seed), self._searches), recycles and not settings.evaluates
        if settings.rule_name == "gumbel":  # sequential halving counts visits from 0
            self._shares = []
        if not on_gpu:
            self._make_room(simulations, recycles)
        job = self._job(simulations, recycles, noise)
        self._trees["done"], self._searches = -1, self._searches + 1
        with progress_bar(f"{self.model.name}: searching", len(job.trees) * simulations, options.progress) as report:
            if on_gpu:
                from fastenv.mcts.on_gpu import search

                trees = search(self.model, job, keep_trees, report)
            else:
                self._run(job, noise, report)
                trees = self._views() if keep_trees else None
        return results.found(job.summary, job.gumbel, settings.temperature, noise, trees)

    def _run(self, job: Job, noise: Noise, report: Callable[[float], None]) -> None:
        shares, self._shares = self._shares, []  # work that is cut short leaves trees that cannot be trusted
        if not self._settings.evaluates:
            count = min(self._settings.threads, len(shares), self._worthwhile_shares(job.simulations))
            threads.run_tasks((share.with_rollouts(job) for share in shares), count, report)
        elif len(job.trees):
            evaluating.search(shares, job, self.options, noise, report)
        for share in shares:
            share.most_visits += job.simulations
        self._shares = shares

    def _views(self) -> list[Node]:
        roots = self._trees["root"]
        return [Node.of(share.forest, root) for share in self._shares for root in roots[share.roots].tolist()]

    def _transplant(self, actions: NDArray[np.int64], states: NDArray[Any], parts: int = 1) -> None:
        """Each share is also cut into so many parts."""
        shares, self._shares, self._states = self._shares, [], states
        self._shares = [
            share.transplanted(roots, self._trees, actions, states)
            for share in shares
            for roots in _cut(share.roots, parts)
        ]

    def _make_room(self, simulations: int, recycles: bool) -> None:
        """For every node, but only for a few edges each: a forest grows if it has more."""
        roots, parts = len(self._states), self._worthwhile_shares(simulations)
        # With rollouts, about half the nodes are visited once and never get edges.
        edges = min(self.model.num_actions, _EDGES_RESERVED) // (1 if self._settings.evaluates else 2) + 1
        nodes, cells = simulations + 2, FIELDS * edges * (simulations + 2)
        trees = parts if recycles else roots
        require_room(trees * nodes, trees * cells, self._states)
        if not self._shares:
            self._trees["root"] = NONE
            counts = [(own, 1 if recycles else own.stop - own.start) for own in _cut(slice(0, roots), parts)]
            self._shares = [
                ModelShare(self.model, own, make_forest(count * nodes, count * cells, self._states))
                for own, count in counts
            ]
            return
        if parts >= 2 * len(self._shares):
            self._transplant(np.full(roots, NONE), self._states, parts // len(self._shares))
        for share in self._shares:
            share.make_room(*((share.roots.stop - share.roots.start) * each for each in (nodes, cells)))

    def _worthwhile_shares(self, simulations: int) -> int:
        roots, count = len(self._states), self._settings.threads
        if self._settings.evaluates:
            return max(1, min(count, roots // evaluating.ROOTS_PER_THREAD))
        return max(1, min(roots, roots * simulations // SIMULATIONS_PER_THREAD, _SHARES_PER_THREAD * count))

    def _job(self, simulations: int, recycles: bool, noise: Noise) -> Job:
        model, settings, gumbel = self.model, self._settings, NO_GUMBEL
        most_visits = max([share.most_visits for share in self._shares], default=1) + simulations
        checks.whole_number("the visits kept, with these simulations,", most_visits - 1, 1, MOST_SIMULATIONS)
        summary = Summary.empty(len(self._states), model.num_actions)
        if settings.rule_name == "gumbel":
            gumbel = noise.gumbel(summary.q.shape, self.options.gumbel_scale)
        return Job(
            outcomes_vary=Constant(settings.outcomes_vary),
            two_players=Constant(model.num_players == 2),
            rule=settings.rule(simulations, most_visits),
            gamma=settings.gamma,
            rollout_steps=settings.rollout_steps,
            max_depth=settings.max_depth,
            simulations=simulations,
            recycles=recycles,
            trees=self._trees,
            states=self._states,
            gumbel=gumbel,
            summary=summary,
            scratch=simulation.make_scratch(model),
        )


def _cut(roots: slice, parts: int) -> list[slice]:
    return [slice(own.start, own.stop) for own in threads.shares(roots.stop - roots.start, parts, roots.start)]
