"""What a sweep returns: a score for each run, and the configurations in order of merit."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastenv import checks
from fastenv.runs.intervals import margin_of
from fastenv.sweeps.grid import Grid

METRICS = {
    "final_return": "mean return in the last tenth of training",
    "mean_return": "mean return over all of training",
    "greedy_value": "exact value of the greedy policy",
    "regret": "optimal value less the greedy policy's",
}


@dataclasses.dataclass(frozen=True)
class Ranked:
    """A configuration, with the mean of a metric over its seeds."""

    rank: int  # from 1; equal means share one
    algorithm: str
    hyperparameters: Mapping[str, float]  # those that the algorithm uses, as keyword arguments of `tabular.train`
    mean: float
    margin: float  # half the width of the 95% interval; NaN for one seed


@dataclasses.dataclass(frozen=True, eq=False)
class Sweep:
    name: str  # of the model
    grid: Grid
    scores: Mapping[str, NDArray[Any]]  # each of METRICS, "steps" and "overflowed": (configurations, seeds)
    metric: str  # that the ranking and the heat map use, unless they are told another
    resumed: int  # runs that were found on disk
    folder: Path | None = None
    files: Sequence[Path] = ()  # of the report, in that folder

    def table(self) -> dict[str, NDArray[Any]]:
        """The columns of runs.csv, each (runs,), as `pandas.DataFrame` takes them."""
        columns = self.grid.columns(range(self.grid.runs))
        columns["algorithm"] = columns["algorithm"].astype(str)
        return columns | {name: each.flatten() for name, each in self.scores.items()}

    def means(self, metric: str | None = None) -> NDArray[np.float64]:
        """(configurations,) over the seeds. NaN if a run has no value, since leaving it out would flatter the rest."""
        return self.scores[checked_metric(metric or self.metric)].mean(axis=1)

    def ranking(self, metric: str | None = None, top: int | None = None) -> list[Ranked]:
        """The best configuration first, and those with no value last."""
        columns = {name: column.tolist() for name, column in self.ranked_columns(metric, top).items()}
        values = zip(*(columns[name] for name in self.grid.axes), strict=True)
        used = ({name: x for name, x in zip(self.grid.axes, each, strict=True) if not math.isnan(x)} for each in values)
        return list(map(Ranked, columns["rank"], columns["algorithm"], used, columns["mean"], columns["margin"]))

    def ranked_columns(self, metric: str | None = None, top: int | None = None) -> dict[str, NDArray[Any]]:
        """The ranking as arrays: `rank`, `algorithm`, each hyperparameter, `mean` and `margin`."""
        metric = metric or self.metric
        means, margins = self.means(metric), margin_of(self.scores[metric])
        costs = -sign_of(metric) * means
        order = np.argsort(costs, kind="stable")[: None if top is None else checks.whole_number("top", top)]
        ranks = 1 + np.searchsorted(costs[order], costs[order])
        return {"rank": ranks, **self.grid.settings(order), "mean": means[order], "margin": margins[order]}


def checked_metric(metric: str) -> str:
    if metric not in METRICS:
        raise ValueError(f"there is no metric {metric!r}: choose from {', '.join(METRICS)}")
    return metric


def sign_of(metric: str) -> int:
    """1 if more is better."""
    return -1 if metric == "regret" else 1
