"""Learning curves: a history of any size, boiled down to a few points with confidence intervals."""

import dataclasses
import itertools
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastenv.runs import archive
from fastenv.runs.episodes_file import read_episodes
from fastenv.runs.intervals import Estimate
from fastenv.runs.layout import DEFAULT_FOLDER, RunFiles
from fastenv.tabular import Run

MOST_POINTS = 100
_ENTRIES_FOR_ONE_AGENT = 20  # in a point, whose interval must then come from its episodes
_FINAL_SHARE = 10  # the last tenth


@dataclasses.dataclass(frozen=True, eq=False)
class Curve:
    """Intervals are over the agents or, if there is only one, over its episodes."""

    label: str
    agents: int
    episodes: NDArray[np.float64]  # (points,), the mean of `ends` over each point's entries
    returns: NDArray[np.float64]  # (points, 2): the mean, and half the width of its 95% interval
    lengths: NDArray[np.float64]  # (points, 2)
    final_return: Estimate  # over the last tenth of the history

    @classmethod
    def of(cls, label: str, ends: NDArray[Any], returns: NDArray[Any], lengths: NDArray[Any]) -> "Curve":
        """`ends` are the (entries,) episodes played, and the histories (agents, entries)."""
        agents, entries = returns.shape
        points = min(MOST_POINTS, -(-entries // (1 if agents > 1 else _ENTRIES_FOR_ONE_AGENT)))
        bounds = np.linspace(0, entries, points + 1).astype(int)
        parts = [slice(first, last) for first, last in itertools.pairwise(bounds)]
        final = _estimate(returns, slice(entries - -(-entries // _FINAL_SHARE), entries))
        middles = np.array([ends[part].mean() for part in parts])
        return cls(label, agents, middles, _estimates(returns, parts), _estimates(lengths, parts), final)

    @classmethod
    def of_run(cls, run: Run) -> "Curve":
        ends = run.recorded_episodes + run.settings.first_episode
        return cls.of(run.settings.algorithm, ends, run.returns, run.lengths)


def read_curve(run: str | Path, folder: str | Path = DEFAULT_FOLDER) -> Curve:
    """From a run's id, its .npz or a per-episode file."""
    path: Path | None = Path(run)
    if files := RunFiles.named(run, Path(folder)):
        path = files.archive if files.archive.exists() else files.saved_episodes()
    if path is None:
        raise ValueError(f"the run {run} in {folder} has neither an {archive.SUFFIX} nor a per-episode file")
    name = path.stem.removeprefix("output_")
    if path.suffix.lower() != archive.SUFFIX:
        ends, returns, lengths = read_episodes(path)
        return Curve.of(name, ends, returns[None], lengths[None])
    saved = archive.Archive.open(path)
    label = f"{saved.recipe.model} {saved.recipe.options['algorithm']} {name}"
    return Curve.of(label, saved.episodes(), saved.returns(), saved.lengths())


def _estimates(history: NDArray[Any], parts: list[slice]) -> NDArray[np.float64]:
    return np.array([_estimate(history, part) for part in parts]).reshape(-1, 2)


def _estimate(history: NDArray[Any], entries: slice) -> Estimate:
    part = history[:, entries]
    return Estimate.of(part.mean(axis=1, dtype=np.float64) if len(part) > 1 and part.size else part.ravel())
