"""What training returns."""

import dataclasses
import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastenv.model import Model
from fastenv.tabular import exact
from fastenv.tabular.settings import Settings


@dataclasses.dataclass(frozen=True, eq=False)
class StepLog:
    """The steps of one agent (of its first environment, if it has several), in order and in whole episodes."""

    agent: int
    episode: NDArray[np.int64]  # (steps,), from 0
    row: NDArray[np.int32]
    action: NDArray[np.int32]
    next_row: NDArray[np.int32]
    reward: NDArray[np.float32]
    terminated: NDArray[np.bool_]
    traces: NDArray[np.float32] | None  # (rows, actions) at the end of the last episode, if the algorithm has any


@dataclasses.dataclass(frozen=True, eq=False)
class Run:
    """An entry of `returns` or `lengths` is one episode, in float32 and int32.

    With `record_every` or `envs` above 1, it is the mean over so many episodes and environments, in float64.
    """

    source: Model | None  # None for a run on a VectorEnv
    settings: Settings
    q: NDArray[np.float32]  # (agents, rows, actions); −inf for an illegal action
    returns: NDArray[Any]  # (agents, entries)
    lengths: NDArray[Any]  # (agents, entries)
    episodes: int  # that every environment finished: fewer than the settings ask for, if interrupted
    steps: int  # in all finished episodes
    seconds: float  # of training, without compiling
    log: StepLog | None

    @property
    def model(self) -> Model:
        if self.source is None:
            raise TypeError("this run learned from a VectorEnv, so it has no model to give exact values or names")
        return self.source

    @property
    def steps_per_second(self) -> float:
        return self.steps / self.seconds

    @property
    def recorded_episodes(self) -> NDArray[np.int64]:
        """(entries,) how many episodes had been played by the end of each entry."""
        ends = np.arange(1, self.returns.shape[1] + 1) * self.settings.record_every
        return np.minimum(ends, self.episodes)

    @property
    def policy(self) -> NDArray[np.int64]:
        """(agents, rows) greedy actions, the first of them where several tie."""
        return self.q.argmax(axis=2)

    @functools.cached_property
    def greedy_values(self) -> NDArray[np.float64]:
        """(agents,) the exact discounted value of a reset under each agent's greedy policy, with random ties."""
        return exact.greedy_values(self.model, self.q, gamma=self.settings.gamma)

    @functools.cached_property
    def optimal_values(self) -> NDArray[np.float64]:
        """(agents,) the exact optimal value of a reset, at each agent's γ."""
        gammas, which = np.unique(self.settings.gamma, return_inverse=True)
        values = np.array([exact.solve(self.model, gamma=gamma).start_value for gamma in gammas])
        return np.broadcast_to(values[which], len(self.q)).copy()

    @property
    def regret(self) -> NDArray[np.float64]:
        """(agents,) how far each greedy policy is from optimal."""
        return self.optimal_values - self.greedy_values


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during training. `run` holds what was learned."""

    def __init__(self, run: Run) -> None:
        super().__init__(f"interrupted after {run.episodes:,} episodes; what was learned is in this exception's .run")
        self.run = run
