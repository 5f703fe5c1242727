"""`sweep`: find what is finished, train the rest here or on a cluster, and save each shard as it comes."""

import contextlib
import dataclasses
import functools
import warnings
from collections.abc import Generator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastenv import catalog, checks
from fastenv.backend.threads import thread_count
from fastenv.model import Model
from fastenv.progress import progress_bar
from fastenv.runs.layout import DEFAULT_FOLDER
from fastenv.runs.planning import ORIGINAL_ALGORITHMS
from fastenv.runs.policy import optimum_of, solution_if_bounded
from fastenv.sweeps import shards, workers
from fastenv.sweeps.connection import connected
from fastenv.sweeps.grid import Grid
from fastenv.sweeps.report import write_report
from fastenv.sweeps.results import METRICS, Sweep, checked_metric
from fastenv.sweeps.store import Store
from fastenv.tabular import exact


class Stopped(KeyboardInterrupt):
    """Ctrl-C. The same call goes on from the `saved` runs in `folder`."""

    def __init__(self, saved: int, runs: int, folder: Path) -> None:
        super().__init__(f"interrupted, with {saved:,} of {runs:,} runs saved in {folder}")
        self.saved, self.runs, self.folder = saved, runs, folder


def sweep(
    model: Model | str,
    algorithms: str | Sequence[str] | None = None,
    *,
    seeds: int | Sequence[int] = 32,
    episodes: int | None = None,
    max_episode_steps: int | None = None,
    metric: str = "final_return",
    changes: Mapping[str, catalog.Value] | None = None,
    folder: str | Path | None = DEFAULT_FOLDER,
    draw: bool = True,
    ray: str | None = None,
    threads: int | None = None,
    shard_size: int | None = None,
    progress: bool | None = None,
    **hyperparameters: ArrayLike | None,
) -> Sweep:
    """Train an agent for every combination of an algorithm, the hyperparameters' values and a seed.

    Each hyperparameter of `tabular.train` takes a list of values, and `seeds` is a count from 0 or a list.
    Shards and the report go under `folder`, unless it is None, and the same call resumes from them.
    `ray` is the address of a cluster. Results depend on neither that, `threads` nor `shard_size`.
    """
    name, model = _named(model, changes)
    chosen = ORIGINAL_ALGORITHMS if algorithms is None else algorithms
    grid = Grid.of(model, chosen, seeds, episodes, max_episode_steps, hyperparameters)
    if checked_metric(metric) in ("greedy_value", "regret") and "gamma" in grid.swept:
        warnings.warn(f"{metric} is discounted by each run's own gamma, so it cannot rank the gammas", stacklevel=2)
    if ray is not None and threads is not None:
        raise ValueError("threads are for one machine: on a Ray cluster, each shard takes one of its CPUs")
    size = None if shard_size is None else checks.whole_number("shard_size", shard_size, 1)
    checks.require_memory(3 * shards.SCORE.itemsize * grid.runs, f"{grid.runs:,} runs", "give fewer values or seeds")
    scores, finished = np.zeros(grid.runs, shards.SCORE), np.zeros(grid.runs, np.bool_)
    store = None if folder is None else Store.of(Path(folder), name, model, grid)
    if store:
        store.require_room(grid)
        finished = store.load(scores)
    resumed = int(finished.sum())
    trained = _train(model, grid, finished.copy(), size, thread_count(threads), ray)
    try:
        with contextlib.closing(trained), progress_bar(f"{name}: {grid.runs:,} runs", grid.runs, progress) as report:
            report(resumed)
            for (_, runs), found in trained:
                if store:
                    store.save(runs, found)
                scores[runs.start : runs.stop], finished[runs.start : runs.stop] = found, True
                report(len(runs))
        result = Sweep(name, grid, _by_configuration(model, grid, scores), metric, resumed)
        if overflowed := int(scores["overflowed"].sum()):
            message = f"the Q tables of {overflowed:,} runs overflowed, so they have no greedy_value or regret"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        if not store:
            return result
        return dataclasses.replace(result, folder=store.folder, files=write_report(result, store.folder, draw))
    except KeyboardInterrupt:
        if store:
            raise Stopped(int(finished.sum()), grid.runs, store.folder) from None
        raise


def _named(model: Model | str, changes: Mapping[str, catalog.Value] | None) -> tuple[str, Model]:
    if isinstance(model, str):
        named = catalog.load(model, changes)
        return " ".join([model, *(f"{key}={value}" for key, value in (changes or {}).items())]), named.model
    if changes:
        raise TypeError("changes are for a model that is given by name")
    exact.single_player_table(model)
    return model.name, model


def _train(
    model: Model, grid: Grid, finished: NDArray[np.bool_], size: int | None, threads: int, address: str | None
) -> Generator[tuple[shards.Shard, NDArray[np.void]], None, None]:
    if address is None:
        for shard in shards.unfinished(grid, finished, size or shards.shard_size(model, grid, threads, threads)):
            yield shard, shards.train_shard(model, grid, threads, shard)
    elif not finished.all():
        with connected(address) as ray:
            left = shards.unfinished(grid, finished, size or shards.shard_size(model, grid, workers.cores(ray), 1))
            work = functools.partial(shards.train_shard, model, grid, 1)
            yield from workers.distribute(ray, work, left, model)


def _by_configuration(model: Model, grid: Grid, scores: NDArray[np.void]) -> dict[str, NDArray[Any]]:
    table = scores.reshape(grid.configurations, -1)
    optima = np.array([optimum_of(solution_if_bounded(model, gamma)) for gamma in grid.axes["gamma"]])
    optimum = optima[np.searchsorted(grid.axes["gamma"], grid.settings(np.arange(grid.configurations))["gamma"])]
    with np.errstate(invalid="ignore"):  # where even the optimum is −inf
        regret = optimum[:, None] - table["greedy_value"]
    return {name: regret if name == "regret" else table[name].copy() for name in (*METRICS, "steps", "overflowed")}
