"""Some roots of a search over a model, with a forest of their own: what one thread works on."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastenv import backend
from fastenv.backend import variants
from fastenv.backend.threads import Task
from fastenv.mcts import simulation, subtrees
from fastenv.mcts.forest import FIELDS, Forest, grown, has_room, make_forest
from fastenv.mcts.pacing import budgets
from fastenv.mcts.rules import variant_of
from fastenv.mcts.simulation import FULL, Job
from fastenv.model import Model
from fastenv.model import rules as contract


@dataclasses.dataclass
class ModelShare:
    model: Model
    roots: slice
    forest: Forest
    most_visits: int = 1  # that a root has, or will have once it is planted

    def part_of(self, whole: Job) -> Job:
        if self.roots == slice(0, len(whole.trees)):
            return whole
        return simulation.share_of(whole, self.roots, simulation.make_scratch(self.model))

    def make_room(self, nodes: int, cells: int) -> None:
        if not has_room(self.forest, nodes, cells):
            self.forest = grown(self.forest, nodes, cells)

    def transplanted(
        self, roots: slice, trees: NDArray[np.void], actions: NDArray[np.int64], states: NDArray[Any]
    ) -> "ModelShare":
        """A new share for some of these roots, with the subtrees that their actions lead into."""
        new = make_forest(*self.forest.used.tolist(), states)  # type: ignore[call-arg]
        moves = trees[roots], actions[roots], states[roots]
        most = variants.call(subtrees.transplant, states.dtype, self.forest, new, *moves)
        return ModelShare(self.model, roots, new, max(1, int(most)))

    def with_rollouts(self, whole: Job) -> Task:
        job, rules, done = self.part_of(whole), backend.rules(self.model), 0
        kernel = variants.bind(simulation.with_rollouts, self.model, variant_of(job.rule), job, self.forest, 0)
        for budget in budgets():
            if status := kernel(rules, job, self.forest, budget):
                self.recover(status, job)
            index = int(job.scratch["tree"])
            if index == len(job.trees):
                yield index * job.simulations - done
                return
            before, done = done, index * job.simulations + max(0, int(job.trees["done"][index]))
            yield done - before

    def recover(self, status: int, job: Job) -> None:
        """After a kernel has stopped for room, or for a fault."""
        if status != FULL:
            root, action = self.roots.start + job.scratch.tree, self.model.action_names[job.scratch.action]
            raise contract.fault_error(self.model, status, f"action {action} in the search from root {root}")
        self.make_room(1, FIELDS * self.model.num_actions)
