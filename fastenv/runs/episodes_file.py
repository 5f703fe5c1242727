"""Per-episode files: the returns and lengths of one agent."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastenv.runs.cells import CSV_LINE_END, Cells, blocks, csv_lines, formatted, shortest
from fastenv.runs.sheet import Sheet
from fastenv.runs.writing import replacing
from fastenv.tabular import Run
from fastenv.tabular.settings import MOST_EPISODES

_HEADER = ("Episodes", "Reward", "CumReward", "Timesteps")


def write_episodes(path: Path, run: Run, agent: int) -> None:
    """A row of a thinned history has the number of its last episode, and the means over its episodes."""
    ends, returns = run.recorded_episodes, run.returns[agent]
    totals = np.cumsum(returns * np.diff(ends, prepend=0), dtype=np.float64)
    columns = ends + run.settings.first_episode - 1, returns, totals, run.lengths[agent]
    with replacing(path) as file:
        file.write(",".join(_HEADER) + CSV_LINE_END)
        for part in blocks(len(ends), len(columns)):
            file.write(csv_lines([_cells(column[part]) for column in columns]))


def read_episodes(path: Path) -> tuple[NDArray[np.int64], NDArray[Any], NDArray[Any]]:
    """How many episodes had been played by each row, their returns and their lengths, in the order of the episodes."""
    sheet = Sheet.read(path, "a per-episode file", _HEADER)
    header = [cell.lower() for cell in sheet.header.cells]
    needed = "Episodes", "Reward", "Timesteps"
    for name in needed:
        if header.count(name.lower()) != 1:
            raise sheet.error(sheet.header, f"there must be one column {name}")
    episodes, returns, lengths = (header.index(name.lower()) for name in needed)
    rows = sheet.body()
    if not rows.size:
        raise sheet.error(sheet.header, "no episodes follow the header")
    numbers = sheet.numbers(rows, episodes, "Episodes")
    order = np.argsort(numbers, kind="stable")
    numbers = numbers[order]
    faults = {
        "not a whole number": numbers != np.floor(numbers),
        "out of range": (numbers < 0) | (numbers > MOST_EPISODES),
        "given twice": np.append(False, numbers[1:] == numbers[:-1]),
    }
    for cause, wrong in faults.items():
        if wrong.any():
            row = sheet.row(rows[order[wrong].min()])
            raise sheet.error(row, f"episode {row.cell(episodes)} is {cause}")
    rewards, steps = sheet.numbers(rows, returns, "Reward"), sheet.numbers(rows, lengths, "Timesteps")
    return numbers.astype(np.int64) + 1, rewards[order], steps[order]


def _cells(numbers: NDArray[Any]) -> Cells:
    """Whole numbers are written much faster as integers."""
    if (abs(numbers) < 1e15).all() and (numbers == np.floor(numbers)).all():
        return formatted(numbers.astype(np.int64), str)
    return formatted(numbers, shortest)
