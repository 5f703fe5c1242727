"""A shard is a stretch of one algorithm's runs, trained in one batched call and boiled down to a few numbers each."""

import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv import tabular
from fastenv.backend.threads import shares
from fastenv.model import Model
from fastenv.sweeps.grid import Grid
from fastenv.tabular import exact
from fastenv.tabular.pool import LANES

SCORE = np.dtype(
    [("final_return", "<f8"), ("mean_return", "<f8"), ("greedy_value", "<f8"), ("steps", "<i8"), ("overflowed", "?")]
)
_STEPS = 2**30  # in a core's shard, if every episode lasted until the time limit
_LONGEST_EPISODE = 1000  # that is reckoned with
_SHARDS_PER_CORE = 8  # so that none waits long for the last
_MOST_CELLS = 2**26  # in a shard's Q tables


class Shard(NamedTuple):
    algorithm: str
    runs: range


def shard_size(model: Model, grid: Grid, cores: int, threads: int) -> int:
    """Runs in a shard that `threads` of the `cores` train together."""
    by_work = _STEPS // (grid.episodes * min(grid.max_episode_steps, _LONGEST_EPISODE))
    by_balance = grid.runs // (cores * _SHARDS_PER_CORE) if cores > threads else grid.runs
    by_memory = _MOST_CELLS // exact.single_player_table(model).legal.size
    return max(1, min(threads * max(LANES, min(by_work, by_balance)), by_memory))


def unfinished(grid: Grid, finished: NDArray[np.bool_], size: int) -> Iterator[Shard]:
    """Shards of at most `size` runs that cover all that is not finished."""
    for algorithm in grid.algorithms:
        own = grid.runs_of(algorithm)
        edges = own.start + np.flatnonzero(np.diff(finished[own.start : own.stop], prepend=True, append=True))
        for start, stop in edges.reshape(-1, 2).tolist():
            parts = shares(stop - start, -(-(stop - start) // size), start)
            yield from (Shard(algorithm, runs) for runs in parts)


def train_shard(model: Model, grid: Grid, threads: int, shard: Shard) -> NDArray[np.void]:
    """A `SCORE` for each run. It depends on the run alone, so a sweep may be cut anywhere."""
    columns = grid.columns(shard.runs)
    del columns["algorithm"]
    if not tabular.ALGORITHMS[shard.algorithm].has_traces:
        del columns["lam"]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* Q tables overflowed")  # the sweep says so once
        run = tabular.train(
            model,
            shard.algorithm,
            episodes=grid.episodes,
            max_episode_steps=grid.max_episode_steps,
            record_every=max(1, grid.episodes * 9 // 10),  # two entries, of which the second is the last tenth
            threads=threads,
            progress=False,
            **columns,  # type: ignore[arg-type]
        )
    episodes = np.diff(run.recorded_episodes, prepend=0)
    scores = np.zeros(len(shard.runs), SCORE)
    scores["final_return"] = run.returns[:, -1]
    scores["mean_return"] = (run.returns * episodes).sum(axis=1) / grid.episodes
    scores["greedy_value"] = tabular.greedy_values(model, run.q, run.settings.gamma, threads=threads, progress=False)
    scores["steps"] = (run.lengths * episodes).sum(axis=1).round()
    scores["overflowed"] = exact.diverged(exact.single_player_table(model), run.q)
    return scores
