"""The files that a finished sweep leaves for people: every run, the ranking and the heat map."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastenv import plots
from fastenv.runs.cells import CSV_LINE_END, blocks, csv_lines, formatted
from fastenv.runs.writing import replacing
from fastenv.sweeps.heat import heat_map
from fastenv.sweeps.results import Sweep


def write_report(sweep: Sweep, folder: Path, draw: bool) -> list[Path]:
    paths = [folder / "runs.csv", folder / f"ranking_{sweep.metric}.csv"]
    _write_runs(sweep, paths[0])
    _write_ranking(sweep, paths[1])
    return [*paths, plots.save(heat_map(sweep), folder / f"heat_map_{sweep.metric}.png")] if draw else paths


def _write_runs(sweep: Sweep, path: Path) -> None:
    grid, scores = sweep.grid, [each.ravel() for each in sweep.scores.values()]
    names = ["algorithm", *grid.axes, "seed", *sweep.scores]
    parts = (
        [*grid.columns(range(grid.runs)[part]).values(), *(each[part] for each in scores)]
        for part in blocks(grid.runs, len(names))
    )
    _write_table(path, names, parts)


def _write_ranking(sweep: Sweep, path: Path) -> None:
    columns = sweep.ranked_columns()
    mean, margin = columns.pop("mean"), columns.pop("margin")
    with np.errstate(invalid="ignore"):  # an infinite mean has no interval
        columns |= {"seeds": np.full(len(mean), len(sweep.grid.seeds)), sweep.metric: mean}
        columns |= {"low": mean - margin, "high": mean + margin}
    parts = ([column[part] for column in columns.values()] for part in blocks(len(mean), len(columns)))
    _write_table(path, list(columns), parts)


def _write_table(path: Path, names: list[str], parts: Iterable[list[NDArray[Any]]]) -> None:
    """The only texts are the algorithms' names."""
    with replacing(path) as file:
        file.write(",".join(names) + CSV_LINE_END)
        for columns in parts:
            file.write(csv_lines([each if each.dtype == object else formatted(each, _cell) for each in columns]))


def _cell(number: float) -> str:
    return "" if number != number else repr(int(number) if isinstance(number, bool) else number)
