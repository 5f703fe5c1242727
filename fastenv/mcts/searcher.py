"""Searching a model."""

import dataclasses
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastenv import backend, batch, checks
from fastenv.backend import Constant
from fastenv.backend.simd import record
from fastenv.backend.threads import Task, budgets, run_tasks, thread_count
from fastenv.mcts import opening, results, rules, simulation, subtrees
from fastenv.mcts.forest import FIELDS, NONE, Forest, grown, make_forest
from fastenv.mcts.outputs import LARGEST_VALUE, MOST_SIMULATIONS, as_reals
from fastenv.mcts.results import Found, Node, Summary
from fastenv.mcts.simulation import FULL, TREE, Job
from fastenv.mcts.transforms import CompletedByMixValue, ParentAndSiblings, QTransform
from fastenv.model import Model, random
from fastenv.model import rules as contract
from fastenv.progress import progress_bar

Evaluator = Callable[[NDArray[Any]], tuple[Any, Any]]
RULES = ("uct", "puct", "gumbel")
_NEGLIGIBLE_WEIGHT = 0.01
_LONGEST_ROLLOUT = 1000
_MOST_DEPTH = 2**24
_SIMULATIONS_PER_THREAD = 2000  # below this, starting a thread costs more than it saves


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """The keyword arguments of `search` and `Searcher`. docs/search.md explains them."""

    rule: str | None = None
    evaluator: Evaluator | None = None
    gamma: float | None = None
    exploration: float = math.sqrt(0.5)
    rollout_steps: int | None = None
    max_depth: int | None = None
    temperature: float = 0.0
    pb_c_init: float = 1.25
    pb_c_base: float = 19652
    dirichlet_fraction: float = 0.0
    dirichlet_alpha: float = 0.3
    gumbel_scale: float = 1.0
    max_num_considered_actions: int = 16
    qtransform: QTransform | None = None
    threads: int | None = None
    progress: bool | None = None


def search(
    model: Model,
    states: Any,
    *,
    simulations: int = 800,
    seed: int | None = None,
    keep_trees: bool = False,
    **options: Any,
) -> Found:
    """Search from each of the (n, width) states. Root i depends only on its state, the seed and i.

    By default this is UCT with random rollouts. `evaluator(states)` returns (n, actions) prior probabilities
    and (n,) values for whoever moves, once a simulation for all roots, and the default rule is then PUCT.
    """
    return Searcher(model, states, seed=seed, **options)._search(simulations, keep_trees, recycles=not keep_trees)


class Searcher:
    """A search that keeps, after each move, the subtree that the move leads into."""

    def __init__(self, model: Model, states: Any, *, seed: int | None = None, **options: Any) -> None:
        self.model, self.options, self.seed = model, Options(**options), checks.seed_or_entropy(seed)
        self._states = self._checked(states)
        if model.num_players > 2:
            raise ValueError(f"{model.name} has {model.num_players} players, and search is for one or two")
        self._rule_name = self.options.rule or ("puct" if self.options.evaluator else "uct")
        if self._rule_name not in RULES:
            raise ValueError(f"there is no rule {self._rule_name!r}: choose from {', '.join(RULES)}")
        if self.options.dirichlet_fraction and (self._rule_name != "puct" or not self.options.evaluator):
            raise ValueError("Dirichlet noise is mixed into an evaluator's priors, under the rule puct")
        self._trees = np.zeros(len(self._states), TREE)
        self._trees["root"], self._trees["lowest"], self._trees["highest"] = NONE, np.inf, -np.inf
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
        for number, (share, old) in enumerate(zip(self._shares, self._forests, strict=True)):
            self._forests[number] = new = self._forest(*old.used.tolist())
            backend.call(subtrees.transplant, old, new, self._trees[share], actions[share], self._states[share])

    def _forest(self, nodes: int, cells: int) -> Forest:
        return make_forest(
            nodes, cells, self.model.state_width, self.model.state_dtype, f"a search with {nodes:,} nodes"
        )

    def _search(self, simulations: int, keep_trees: bool, recycles: bool) -> Found:
        options, roots = self.options, len(self._states)
        simulations = checks.whole_number("simulations", simulations, 1, MOST_SIMULATIONS)
        temperature = checks.real_number("temperature", options.temperature, 0)
        noise, summary = opening.Noise(self.seed, self._searches), Summary.empty(roots, self.model.num_actions)
        gumbel = noise.gumbel(summary.visits.shape, options.gumbel_scale) if self._rule_name == "gumbel" else None
        if gumbel is not None:  # sequential halving counts visits from 0
            self._forget()
        recycles = recycles and options.evaluator is None
        job = self._job(simulations, recycles, gumbel, summary)
        self._make_room(simulations, recycles)
        self._trees["done"], self._searches = -1, self._searches + 1
        try:
            with progress_bar(f"{self.model.name}: searching", roots * simulations, options.progress) as report:
                if options.evaluator is None:
                    tasks = (self._with_rollouts(number, job) for number in range(len(self._shares)))
                    run_tasks(tasks, max(1, min(thread_count(options.threads), len(self._shares))), report)
                elif roots:
                    self._with_evaluator(job, options.evaluator, noise, report)
        except BaseException:
            self._forget()  # a simulation was cut short
            raise
        kept = zip(self._shares, self._forests, strict=True) if keep_trees else ()
        trees = [Node.of(forest, root) for share, forest in kept for root in self._trees["root"][share].tolist()]
        return results.found(summary, gumbel, temperature, noise, trees if keep_trees else None)

    def _forget(self) -> None:
        self._trees["root"], self._shares, self._forests = NONE, [], []

    def _make_room(self, simulations: int, recycles: bool) -> None:
        """For every node, but only for a few edges each: a forest grows if it has more."""
        roots = len(self._states)
        if not self._shares:
            wanted = min(roots, roots * simulations // _SIMULATIONS_PER_THREAD, 4 * thread_count(self.options.threads))
            parts = max(wanted if self.options.evaluator is None else 1, 1)
            self._shares = list(
                itertools.starmap(slice, itertools.pairwise(roots * n // parts for n in range(parts + 1)))
            )
            self._forests = [self._forest(0, 0) for _ in self._shares]
        edges = min(self.model.num_actions, 16) // (1 if self.options.evaluator else 2) + 1
        counts = [(1 if recycles else share.stop - share.start) * (simulations + 2) for share in self._shares]
        each = self._forests[0].nodes.itemsize + self._states[:1].nbytes + 4 * FIELDS * edges
        checks.require_memory(
            sum(counts) * each, f"a search with {sum(counts):,} nodes", "search fewer roots at a time"
        )
        self._forests = [
            grown(forest, count, FIELDS * edges * count) for forest, count in zip(self._forests, counts, strict=True)
        ]

    def _job(self, simulations: int, recycles: bool, gumbel: NDArray[np.float32] | None, summary: Summary) -> Job:
        model, options = self.model, self.options
        gamma = checks.fraction(
            "gamma", model.hyperparameters.get("gamma", 1) if options.gamma is None else options.gamma
        )
        horizon = math.ceil(math.log(_NEGLIGIBLE_WEIGHT, gamma)) if 0 < gamma < 1 else _LONGEST_ROLLOUT if gamma else 1
        steps = (
            min(horizon, model.max_episode_steps or _LONGEST_ROLLOUT, _LONGEST_ROLLOUT)
            if options.rollout_steps is None
            else options.rollout_steps
        )
        return Job(
            outcomes_vary=Constant(model.outcomes is None or model.outcomes.per_step > 1),
            two_players=Constant(model.num_players == 2),
            rule=self._rule(simulations),
            gamma=gamma,
            rollout_steps=checks.whole_number("rollout_steps", steps, 0, 10**6),
            max_depth=_MOST_DEPTH
            if options.max_depth is None
            else checks.whole_number("max_depth", options.max_depth, 1, _MOST_DEPTH),
            simulations=simulations,
            recycles=recycles,
            trees=self._trees,
            states=self._states,
            gumbel=np.zeros((0, 0), np.float32) if gumbel is None else gumbel,
            summary=summary,
            scratch=None,
        )

    def _rule(self, simulations: int) -> rules.Rule:
        options, actions = self.options, self.model.num_actions
        planted = [
            (forest, self._trees["root"][share]) for share, forest in zip(self._shares, self._forests, strict=True)
        ]
        kept = max(
            (int(forest.nodes["visits"][roots[roots != NONE]].max(initial=0)) for forest, roots in planted), default=0
        )
        most_visits = checks.whole_number(
            "the visits kept, with these simulations,", kept + simulations, 1, MOST_SIMULATIONS
        )
        if self._rule_name == "uct":
            return rules.uct(actions, most_visits, options.exploration)
        if self._rule_name == "puct":
            return rules.puct(
                actions, most_visits, options.qtransform or ParentAndSiblings(), options.pb_c_init, options.pb_c_base
            )
        return rules.gumbel(
            actions, simulations, options.qtransform or CompletedByMixValue(), options.max_num_considered_actions
        )

    def _share_of(self, job: Job, number: int) -> Job:
        model, share = self.model, self._shares[number]
        return job._replace(
            trees=job.trees[share],
            states=job.states[share],
            gumbel=job.gumbel[share],
            summary=Summary._make(array[share] for array in job.summary),
            scratch=record(
                state=(model.state_dtype, (model.state_width,)), mask=(np.int8, (model.num_actions,)), tree=np.int64
            ),
        )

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
            logits, values = _checked_evaluation(evaluator(leaves.copy()), job.summary.q.shape)
            if done == 0:
                logits = noise.with_dirichlet(logits, options.dirichlet_fraction, options.dirichlet_alpha)
            take(backend.rules(model), job, self._forests[0], logits, values)
            report(len(leaves) * (done > 0))


def _checked_evaluation(evaluation: Any, shape: tuple[int, ...]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    if not isinstance(evaluation, tuple | list) or len(evaluation) != 2:
        raise TypeError(f"the evaluator must return (priors, values), not {type(evaluation).__name__}")
    priors, values = (
        as_reals("the evaluator's priors", evaluation[0], shape),
        as_reals("the evaluator's values", evaluation[1], shape[:1]),
    )
    checks.refuse_where(
        ~((priors >= 0) & (priors < np.inf)), "the evaluator's priors", priors, "it must be a probability, not a logit"
    )
    checks.refuse_where(
        ~(abs(values) <= LARGEST_VALUE), "the evaluator's values", values, "it must be a number within ±1e25"
    )
    return opening.logits_of(priors), values
