"""Per-episode files: the returns and lengths of one agent."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastenv.runs.sheet import Sheet
from fastenv.runs.writing import write_rows
from fastenv.tabular import Run
from fastenv.tabular.settings import MOST_EPISODES

MOST_BYTES = 32 * 10**6
_HEADER = ("Episodes", "Reward", "CumReward", "Timesteps")


def write_episodes(path: Path, run: Run, agent: int) -> None:
    """A row of a thinned history has the number of its last episode, and the means over its episodes."""
    ends, returns = run.recorded_episodes, run.returns[agent]
    totals = np.cumsum(returns * np.diff(ends, prepend=0), dtype=np.float64)
    columns = ends + run.settings.first_episode - 1, returns, totals, run.lengths[agent]
    rows = ([str(number).removesuffix(".0") for number in row] for row in zip(*columns, strict=True))
    write_rows(path, itertools.chain([list(_HEADER)], rows))


def read_episodes(path: Path) -> tuple[NDArray[np.int64], NDArray[Any], NDArray[Any]]:
    """How many episodes had been played by each row, their returns and their lengths, in the order of the episodes."""
    sheet = Sheet.read(path, "a per-episode file", _HEADER, MOST_BYTES)
    header = [cell.lower() for cell in sheet.header.cells]
    needed = "Episodes", "Reward", "Timesteps"
    for name in needed:
        if header.count(name.lower()) != 1:
            raise sheet.error(sheet.header, f"there must be one column {name}")
    episodes, returns, lengths = (header.index(name.lower()) for name in needed)
    found: dict[int, tuple[float, float]] = {}
    for row in sheet.body():
        episode = sheet.whole_number(row, episodes, "Episodes")
        if episode in found or not 0 <= episode <= MOST_EPISODES:
            raise sheet.error(row, f"episode {episode} is {'given twice' if episode in found else 'out of range'}")
        found[episode] = float(sheet.number(row, returns, "Reward")), float(sheet.number(row, lengths, "Timesteps"))
    if not found:
        raise sheet.error(sheet.header, "no episodes follow the header")
    order = sorted(found)
    values = np.array([found[episode] for episode in order])
    return np.array(order) + 1, values[:, 0], values[:, 1]
