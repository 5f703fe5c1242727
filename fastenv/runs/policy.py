"""The greedy policy of a Q table, in the model's own words."""

import dataclasses
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastenv import tabular
from fastenv.catalog import NamedModel
from fastenv.model import Model
from fastenv.tables import policy_probabilities, tabulate
from fastenv.tabular.bellman import UnboundedReturn


@dataclasses.dataclass(frozen=True, eq=False)
class Policy:
    named: NamedModel
    probabilities: NDArray[np.float64]  # (rows, actions), all 0 in a row with no live state

    @classmethod
    def greedy(cls, named: NamedModel, q: NDArray[Any]) -> "Policy":
        """Actions that tie are equally likely."""
        return cls(named, tabular.greedy_policy(named.model, q))

    @classmethod
    def optimal(cls, named: NamedModel, solution: tabular.Solution) -> "Policy":
        return cls(named, policy_probabilities(tabulate(named.model), solution.policy))

    def actions(self, row: int) -> list[str]:
        """The names of those that it takes in this row."""
        return [self.named.model.action_names[action] for action in np.flatnonzero(self.probabilities[row]).tolist()]

    def likeliest_path(self) -> list[str]:
        """The states from a reset on, each the likeliest new one after the last."""
        model = self.named.model
        table = tabulate(model)
        first, probability, successor, _ = table.transitions
        slots: dict[int, None] = {}
        source = table.reset_source
        while fresh := [each for each in range(first[source], first[source + 1]) if successor[each] not in slots]:
            slot = int(successor[max(fresh, key=probability.__getitem__)])
            slots[slot] = None
            row, terminal = divmod(slot, 2)
            if terminal:
                break
            source = row * model.num_actions + int(self.probabilities[row].argmax())
        names = model.row_names
        return [names[slot // 2] for slot in slots]


def solution_if_bounded(model: Model, gamma: float | None) -> tabular.Solution | None:
    """Learning with γ = 1 makes sense even where an endless episode would have no bound on its return."""
    try:
        return tabular.solve(model, gamma)
    except UnboundedReturn:
        return None


def optimum_of(solution: tabular.Solution | None) -> float:
    return solution.start_value if solution else math.nan
