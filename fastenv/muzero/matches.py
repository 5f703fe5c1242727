"""The arena: an agent's results over many episodes, with their 95% intervals."""

import contextlib
import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv import checks
from fastenv.muzero.seats import Chooser, Table, contestants
from fastenv.progress import progress_bar
from fastenv.runs.intervals import Estimate

MOST_EPISODES = 10**7
_OPENING_MOVES = 2
_NORMAL_QUANTILE = 1.959964


class Interval(NamedTuple):
    mean: float
    low: float
    high: float


@dataclasses.dataclass(frozen=True, eq=False)
class Match:
    """An element for each episode. With two players, a return is the agent's rewards less its opponent's."""

    returns: NDArray[np.float64]  # undiscounted
    lengths: NDArray[np.int64]
    sides: NDArray[np.int64]  # which player the agent was, 0 or 1
    truncated: NDArray[np.bool_]
    num_players: int
    opening_moves: int  # that were made at random
    rules: dict[str, Any]  # `frame_skip` and `max_episode_steps`, to pass to another match

    @property
    def wins(self) -> int:
        return int((self.returns > 0).sum())

    @property
    def draws(self) -> int:
        return int((self.returns == 0).sum())

    @property
    def losses(self) -> int:
        return int((self.returns < 0).sum())

    @property
    def mean_return(self) -> Interval:
        """Student's interval, which is NaN for one episode."""
        mean, margin = Estimate.of(self.returns)
        return Interval(mean, mean - margin, mean + margin)

    @property
    def score(self) -> Interval:
        """A win is 1 and a draw a half. Wilson's interval has a width even if all are won, and errs wide on draws."""
        count = len(self.returns)
        if not count:
            return Interval(math.nan, math.nan, math.nan)
        mean, weight = (self.wins + self.draws / 2) / count, _NORMAL_QUANTILE**2 / count
        centre, margin = mean + weight / 2, math.sqrt(weight * (mean * (1 - mean) + weight / 4))
        low, high = (centre - margin) / (1 + weight), (centre + margin) / (1 + weight)
        return Interval(mean, min(max(low, 0), mean), max(min(high, 1), mean))

    def as_side(self, side: int) -> "Match":
        """Only the episodes in which the agent was this player."""
        rows = self.sides == checks.whole_number("side", side, 0, 1)
        arrays = {name: value[rows] for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return dataclasses.replace(self, **arrays)

    def __repr__(self) -> str:
        if self.num_players == 1:
            summary = "mean return {:.4g}, from {:.4g} to {:.4g}".format(*self.mean_return)
        else:
            summary = f"{self.wins} won, {self.draws} drawn, {self.losses} lost, "
            summary += "score {:.1%}, from {:.1%} to {:.1%}".format(*self.score)
        return f"Match({len(self.returns):,} episodes: {summary})"


def arena(
    agent: Any,
    source: Any = None,
    opponent: Any = None,
    *,
    episodes: int = 100,
    side: int | None = None,
    simulations: int | None = None,
    opponent_simulations: int | None = None,
    opening_moves: int | None = None,
    frame_skip: int | None = None,
    max_episode_steps: int | None = None,
    workers: int | None = None,
    seed: int | None = None,
    progress: bool | None = None,
) -> Match:
    """Play `source`, by default the agent's model. A player is an Agent, a run's folder, "uct" or "random".

    With two players the opponent is by default "random", and the agent takes each side in turn unless `side` is
    0 or 1. Agents have no noise, so two of them open with two random moves, or they would repeat one game.
    """
    episodes = checks.whole_number("episodes", episodes, 1, MOST_EPISODES)
    players, source = contestants([agent, "random" if opponent is None else opponent], source)
    if opening_moves is None:
        opening_moves = 0 if any(isinstance(each, str) for each in players) else _OPENING_MOVES
    opening_moves = checks.whole_number("opening_moves", opening_moves)
    options = {"frame_skip": frame_skip, "max_episode_steps": max_episode_steps, "workers": workers}
    with contextlib.closing(Table(source, episodes, players, seed, **options)) as table:
        name, num_players = table.task.name, table.task.num_players
        if num_players == 1 and (opponent is not None or side):
            raise ValueError(f"{name} is for one player, so it has no opponent and no second side")
        sides = np.arange(episodes) % num_players
        if side is not None:
            sides[:] = checks.whole_number("side", side, 0, 1)
        choosers = [table.chooser(players[0], simulations), table.chooser(players[1], opponent_simulations)]
        empty = np.zeros(episodes), np.zeros(episodes, np.int64), sides, np.zeros(episodes, np.bool_)
        match = Match(*empty, num_players, opening_moves, table.rules)
        with progress_bar(f"{name}: playing", episodes, progress) as report:
            _play(match, table, choosers, report)
    return match


def _play(match: Match, table: Table, choosers: list[Chooser], report: Any) -> None:
    """Game i plays episodes i, i + count and so on. Taking the first to end instead would favour short ones."""
    table.start()
    every = np.arange(table.count)
    episode = every.copy()
    while len(rows := np.flatnonzero(episode < len(match.returns))):
        current = episode[rows]
        is_agents = table.players[rows] == match.sides[current]
        is_chosen = table.ages[rows] >= match.opening_moves
        actions = table.random_actions(every)
        for choose, turn in zip(choosers, (is_agents, ~is_agents), strict=True):
            if len(waiting := rows[turn & is_chosen]):
                actions[waiting] = choose(waiting)
        rewards, ended, truncated = table.step(actions)
        match.returns[current] += np.where(is_agents, rewards[rows], -rewards[rows])
        match.lengths[current], match.truncated[current] = table.ages[rows], truncated[rows]
        report(int(ended[rows].sum()))
        if ended.any():
            episode[ended] += table.count
            table.restart(ended)
