"""Exact transition probabilities, in compressed rows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Transitions(NamedTuple):
    """Distributions over outcomes, end to end: those of source i are `first[i]` up to `first[i + 1]`.

    A successor is a slot: twice the row, plus 1 if the state is terminal.
    """

    first: NDArray[np.int64]  # (sources + 1,)
    probability: NDArray[np.float64]  # (outcomes,), none of them 0
    successor: NDArray[np.uint32]  # (outcomes,)
    reward: NDArray[np.float32]  # (outcomes,)

    @property
    def source(self) -> NDArray[np.int64]:
        return np.repeat(np.arange(len(self.first) - 1), np.diff(self.first))
