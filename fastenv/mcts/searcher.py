"""Searching a model."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastenv import backend, batch, checks, cuda
from fastenv.backend import Constant
from fastenv.backend.simd import record
from fastenv.backend.threads import Task, budgets, run_tasks
from fastenv.mcts import opening, results, simulation, subtrees
from fastenv.mcts.forest import FIELDS, NONE, Forest, grown, make_forest
from fastenv.mcts.options import Evaluator, Settings
from fastenv.mcts.outputs import MOST_SIMULATIONS, as_evaluation
from fastenv.mcts.results import Found, Node, Summary
from fastenv.mcts.simulation import FULL, TREE, Job
from fastenv.model import Model, random
from fastenv.model import rules as contract
from fastenv.progress import progress_bar

_EDGES_RESERVED = 16
_SIMULATIONS_PER_THREAD = 2000  # below this, starting a thread costs more than it saves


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
        self._trees["root"] = NONE
        self._trees["low"], self._trees["high"] = random.lane_keys(self.seed, np.arange(len(self._states)))
        self._shares: list[slice] = []
        self._forests: list[Forest] = []
        self._searches = 0

    @property
    def states(self) -> NDArray[Any]:
        return self._states.copy()

    def search(self, simulations: int = 800, *, keep_trees: bool = False) -> Found:
        """So many simulations more. The visits include those that were kept."""
        found = self._search(simulations, keep_trees, recycles=False)
        if keep_trees:  # the caller's views must not change
            self._transplant(np.full(len(self._states), NONE))
        return found

    def advance(self, actions: Any, states: Any) -> None:
        """Move each root to the state that its action led to. With −1 for an action, a root stays or starts anew."""
        states, given = self._checked(states), checks.numbers("actions", actions)
        if len(states) != len(self._states):
            raise ValueError(f"there are {len(states):,} states for {len(self._states):,} roots")
        moves = checks.action_array("actions", np.where(given == NONE, 0, given), len(states), self.model.num_actions)
        self._states = states
        self._transplant(np.where(given == NONE, NONE, moves))

    def _checked(self, states: Any) -> NDArray[Any]:
        batch.terminal(self.model, states)  # refuses what is no state
        return np.array(states, self.model.state_dtype, order="C")

    def _transplant(self, actions: NDArray[np.int64]) -> None:
        with self._whole_or_forgotten():
            for number, (share, old) in enumerate(zip(self._shares, self._forests, strict=True)):
                self._forests[number] = new = self._forest(*old.used.tolist())
                backend.call(subtrees.transplant, old, new, self._trees[share], actions[share], self._states[share])

    def _forest(self, nodes: int, cells: int) -> Forest:
        return make_forest(
            nodes, cells, self.model.state_width, self.model.state_dtype, f"a search with {nodes:,} nodes"
        )

    def _search(self, simulations: int, keep_trees: bool, recycles: bool, on_gpu: bool = False) -> Found:
        settings, options, roots = self._settings, self.options, len(self._states)
        simulations = checks.whole_number("simulations", simulations, 1, MOST_SIMULATIONS)
        noise, summary = opening.Noise(self.seed, self._searches), Summary.empty(roots, self.model.num_actions)
        gumbel = noise.gumbel(summary.visits.shape, options.gumbel_scale) if settings.rule_name == "gumbel" else None
        if gumbel is not None:  # sequential halving counts visits from 0
            self._forget()
        recycles = recycles and not settings.evaluates
        if not on_gpu:
            self._make_room(simulations, recycles)
        job = self._job(simulations, recycles, gumbel, summary)
        self._trees["done"], self._searches = -1, self._searches + 1
        bar = progress_bar(f"{self.model.name}: searching", roots * simulations, options.progress)
        with self._whole_or_forgotten(), bar as report:
            if on_gpu:
                from fastenv.mcts.on_gpu import search

                kept = search(self.model, job._replace(scratch=self._scratch()), keep_trees, report)
                return results.found(summary, gumbel, settings.temperature, noise, kept)
            if options.evaluator is None:
                tasks = (self._with_rollouts(number, job) for number in range(len(self._shares)))
                run_tasks(tasks, min(settings.threads, len(self._shares)), report)
            elif roots:
                self._with_evaluator(job, options.evaluator, noise, report)
        trees = list(itertools.starmap(Node.of, self._roots())) if keep_trees else None
        return results.found(summary, gumbel, settings.temperature, noise, trees)

    def _roots(self) -> Iterator[tuple[Forest, int]]:
        for share, forest in zip(self._shares, self._forests, strict=True):
            yield from ((forest, root) for root in self._trees["root"][share].tolist())

    def _most_visits_kept(self) -> int:
        planted = zip((self._trees["root"][share] for share in self._shares), self._forests, strict=True)
        most = (forest.nodes["visits"][roots[roots != NONE]].max(initial=0) for roots, forest in planted)
        return int(max(most, default=0))

    @contextlib.contextmanager
    def _whole_or_forgotten(self) -> Iterator[None]:
        """Work that is cut short leaves trees that cannot be trusted."""
        try:
            yield
        except BaseException:
            self._forget()
            raise

    def _forget(self) -> None:
        self._trees["root"], self._shares, self._forests = NONE, [], []

    def _make_room(self, simulations: int, recycles: bool) -> None:
        """For every node, but only for a few edges each: a forest grows if it has more."""
        shares = self._shares or self._divide(simulations)
        forests = self._forests or [self._forest(0, 0) for _ in shares]
        # With rollouts, about half the nodes are visited once and never get edges.
        cells = FIELDS * (min(self.model.num_actions, _EDGES_RESERVED) // (1 if self._settings.evaluates else 2) + 1)
        counts = [(1 if recycles else share.stop - share.start) * (simulations + 2) for share in shares]
        each = forests[0].nodes.itemsize + self._states[:1].nbytes + 4 * cells
        advice = "search fewer roots at a time, or with fewer simulations"
        checks.require_memory(sum(counts) * each, f"a search with {sum(counts):,} nodes", advice)
        self._forests = [grown(forest, count, cells * count) for forest, count in zip(forests, counts, strict=True)]
        self._shares = shares

    def _divide(self, simulations: int) -> list[slice]:
        """The roots, in a share for each task."""
        roots = len(self._states)
        worthwhile = min(roots, roots * simulations // _SIMULATIONS_PER_THREAD, 4 * self._settings.threads)
        parts = 1 if self._settings.evaluates else max(worthwhile, 1)
        return [slice(roots * part // parts, roots * (part + 1) // parts) for part in range(parts)]

    def _job(self, simulations: int, recycles: bool, gumbel: NDArray[np.float32] | None, summary: Summary) -> Job:
        model, settings, most_visits = self.model, self._settings, self._most_visits_kept() + simulations
        checks.whole_number("the visits kept, with these simulations,", most_visits, 1, MOST_SIMULATIONS)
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
            gumbel=np.zeros((0, 0), np.float32) if gumbel is None else gumbel,
            summary=summary,
            scratch=None,
        )

    def _share_of(self, job: Job, number: int) -> Job:
        return simulation.share_of(job, self._shares[number])._replace(scratch=self._scratch())

    def _scratch(self) -> Any:
        state, mask = (self.model.state_dtype, (self.model.state_width,)), (np.int8, (self.model.num_actions,))
        return record(state=state, mask=mask, tree=np.int64)

    def _proceed(self, status: int, job: Job, number: int, trees: int) -> None:
        """After a kernel has stopped for room, or for a fault."""
        if status == FULL:
            self._forests[number] = grown(self._forests[number], trees, FIELDS * trees * self.model.num_actions)
        elif status:
            raise contract.fault_error(
                self.model, status, f"in the search from root {self._shares[number].start + job.scratch.tree}"
            )

    def _with_rollouts(self, number: int, whole: Job) -> Task:
        job, done = self._share_of(whole, number), 0
        kernel = backend.bind(simulation.with_rollouts, self.model, job, self._forests[number], 0)
        for budget in budgets(256):
            self._proceed(kernel(backend.rules(self.model), job, self._forests[number], budget), job, number, 1)
            index = int(job.scratch.tree)
            before, done = done, index * job.simulations + int(job.trees["done"][index : index + 1].clip(0).sum())
            yield done - before
            if index == len(job.trees):
                return

    def _with_evaluator(
        self, whole: Job, evaluator: Evaluator, noise: opening.Noise, report: Callable[[float], None]
    ) -> None:
        job, model, options, leaves = self._share_of(whole, 0), self.model, self.options, np.empty_like(self._states)
        find = backend.bind(simulation.find_leaves, model, job, self._forests[0], leaves)
        take = backend.bind(simulation.take_evaluations, model, job, self._forests[0], job.summary.q, job.summary.value)
        for done in range(job.simulations + 1):
            while status := find(backend.rules(model), job, self._forests[0], leaves):
                self._proceed(status, job, 0, len(leaves))
            priors, values = as_evaluation(evaluator(leaves.copy()), job.summary.q.shape)
            logits = opening.logits_of(priors)
            if done == 0:
                logits = noise.with_dirichlet(logits, options.dirichlet_fraction, options.dirichlet_alpha)
            take(backend.rules(model), job, self._forests[0], logits, values)
            report(len(leaves) * (done > 0))
