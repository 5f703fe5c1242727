"""How a run is going: its counts, its reports, and their table."""

import dataclasses
import time
from collections.abc import Iterable
from pathlib import Path

from fastenv.runs.writing import write_rows

FILE = "metrics.csv"


class Stopwatch:
    """Adds up the time spent in its `with` blocks."""

    def __init__(self) -> None:
        self.seconds = self._started = 0.0

    def __enter__(self) -> None:
        self._started = time.perf_counter()

    def __exit__(self, *_: object) -> None:
        self.seconds += time.perf_counter() - self._started


@dataclasses.dataclass
class Counts:
    seconds: float = 0.0
    network_seconds: float = 0.0
    steps: int = 0
    episodes: int = 0
    updates: int = 0


@dataclasses.dataclass(frozen=True)
class Metrics:
    """Counts are since the run began. Means are since the report before, and None if there was nothing to average."""

    seconds: float
    steps: int
    episodes: int
    updates: int
    mean_return: float | None  # of the games that explore least; undiscounted, and player 0's
    mean_length: float | None
    loss: float | None
    policy_loss: float | None
    value_loss: float | None
    reward_loss: float | None
    network_share: float  # of the seconds since the run began

    def __str__(self) -> str:
        means = {"return": self.mean_return, "length": self.mean_length}
        means |= {"policy loss": self.policy_loss, "value loss": self.value_loss, "reward loss": self.reward_loss}
        shown = "".join(f"  {name} {mean:<7.4g}" for name, mean in means.items() if mean is not None)
        return f"{self.seconds:6.1f} s {self.steps:>10,} steps{shown}".rstrip()


def write_metrics(folder: Path, reports: Iterable[Metrics]) -> None:
    header = [field.name for field in dataclasses.fields(Metrics)]
    rows = ([f"{cell:.6g}" if isinstance(cell, float) else cell for cell in vars(row).values()] for row in reports)
    write_rows(folder / FILE, [header, *rows])
