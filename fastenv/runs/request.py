"""One run to be made, checked."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastenv import checks
from fastenv.catalog import NamedModel
from fastenv.runs.layout import algorithm_named
from fastenv.tabular import Settings, exact


@dataclasses.dataclass(frozen=True, eq=False)
class Request:
    named: NamedModel
    settings: Settings
    agent: int  # the one that the CSV files and the step log describe
    q: NDArray[np.float32] | None  # to start from: (rows, actions), or one table for each agent

    @classmethod
    def of(
        cls, named: NamedModel, algorithm: str, *, agent: int = 0, q: ArrayLike | None = None, **options: Any
    ) -> "Request":
        """`options` are those of `tabular.Settings.of`."""
        table = exact.single_player_table(named.model)
        settings = Settings.of(named.model, algorithm_named(algorithm), **options)
        for name, value in vars(settings).items():
            if np.ndim(value):
                raise ValueError(f"a saved run has one {name} for all agents: tabular.train takes one for each")
        agent = checks.whole_number("agent", agent, 0, settings.agents - 1)
        return cls(named, settings, agent, None if q is None else exact.checked_q(table, q, settings.agents))

    @property
    def thinned(self) -> bool:
        """Whether an entry of the history is a mean."""
        return self.settings.record_every > 1 or self.settings.envs > 1

    @property
    def entries(self) -> int:
        return -(-self.settings.episodes // self.settings.record_every)

    @property
    def bytes_per_agent(self) -> int:
        """Of its table and its history, in memory and in the archive."""
        return 4 * exact.single_player_table(self.named.model).legal.size + self.entries * (16 if self.thinned else 8)
