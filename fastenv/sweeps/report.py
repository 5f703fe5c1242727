"""The files that a finished sweep leaves for people: every run, the ranking and the heat map."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastenv import plots
from fastenv.runs.writing import replacing, write_rows
from fastenv.sweeps.heat import heat_map
from fastenv.sweeps.results import Sweep

_LINES_AT_ONCE = 2**14


def write_report(sweep: Sweep, folder: Path, draw: bool) -> list[Path]:
    paths = [folder / "runs.csv", folder / f"ranking_{sweep.metric}.csv"]
    _write_runs(sweep, paths[0])
    _write_ranking(sweep, paths[1])
    return [*paths, plots.save(heat_map(sweep), folder / f"heat_map_{sweep.metric}.png")] if draw else paths


def _write_runs(sweep: Sweep, path: Path) -> None:
    """No cell holds a user's text or needs quotes, and joining them is several times as fast as `csv`."""
    grid = sweep.grid
    with replacing(path) as file:
        file.write(",".join(["algorithm", *grid.axes, "seed", *sweep.scores]) + "\r\n")
        for algorithm in grid.algorithms:
            own = grid.runs_of(algorithm)
            for first in range(0, len(own), _LINES_AT_ONCE):
                runs = own[first : first + _LINES_AT_ONCE]
                scores = (each.reshape(-1)[runs.start : runs.stop] for each in sweep.scores.values())
                columns = map(_cells, (*grid.columns(algorithm, runs).values(), *scores))
                file.write("\r\n".join(map(",".join, zip(itertools.repeat(algorithm), *columns))) + "\r\n")


def _cells(column: NDArray[Any]) -> list[str]:
    """Each distinct number is formatted once."""
    values, which = np.unique(column.view(np.uint8) if column.dtype == np.bool_ else column, return_inverse=True)
    return np.array(list(map(_cell, values.tolist())), object)[which].tolist()


def _cell(number: float) -> str:
    return repr(number) if number == number else ""


def _write_ranking(sweep: Sweep, path: Path) -> None:
    names = list(sweep.grid.axes)
    rows = (
        [
            entry.rank,
            entry.algorithm,
            *map(entry.hyperparameters.get, names),
            len(sweep.grid.seeds),
            *map(_cell, (entry.mean, entry.mean - entry.margin, entry.mean + entry.margin)),
        ]
        for entry in sweep.ranking()
    )
    write_rows(path, itertools.chain([["rank", "algorithm", *names, "seeds", sweep.metric, "low", "high"]], rows))
