"""A decision process over rows. A fixed policy is one too, with a single action in each row."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv.tables import Tabulation


class Process(NamedTuple):
    allowed: NDArray[np.bool_]  # (rows, actions)
    first: NDArray[np.int64]  # the rest are as in `Transitions`, but a probability may be 0
    probability: NDArray[np.float64]
    successor: NDArray[np.uint32]
    reward: NDArray[np.float32]


def process_of(table: Tabulation, policy: NDArray[np.float64] | None) -> Process:
    if policy is None:
        return Process(table.legal, *table.normalised)
    first, probability, successor, reward = table.normalised
    weighted = probability * np.append(policy, 0)[table.transitions.source]
    return Process(table.live[:, None].copy(), first[:-1][:: policy.shape[1]].copy(), weighted, successor, reward)


def row_in_pass(position: int, rows: int, number: int) -> int:
    """Passes run forwards and backwards in turn, so that news crosses a long corridor in one of them."""
    return rows - 1 - position if number & 1 else position
