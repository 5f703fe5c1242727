"""What a sweep is made of, checked. Runs are numbered by algorithm, then by each axis in turn, then by seed."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastenv import checks
from fastenv.model import Model
from fastenv.runs.layout import algorithm_named
from fastenv.tabular import ALGORITHMS, Settings
from fastenv.tabular.settings import DEFAULTS

MOST_CONFIGURATIONS = 10**6
MOST_RUNS = 10**8
_SPACINGS: dict[tuple[str, ...], Any] = {(): np.linspace, ("log",): np.geomspace}


@dataclasses.dataclass(frozen=True, eq=False)
class Grid:
    """A configuration is an algorithm with a value from each axis, and a run is a configuration with a seed."""

    algorithms: tuple[str, ...]
    axes: Mapping[str, tuple[float, ...]]  # every hyperparameter, with one value if it is not swept
    seeds: NDArray[np.uint64]
    episodes: int
    max_episode_steps: int

    @classmethod
    def of(
        cls,
        model: Model,
        algorithms: str | Sequence[str],
        seeds: int | Sequence[int],
        episodes: int | None,
        max_episode_steps: int | None,
        hyperparameters: Mapping[str, Any],
    ) -> "Grid":
        names = [algorithms] if isinstance(algorithms, str) else algorithms
        chosen = tuple(dict.fromkeys(algorithm_named(str(name)) for name in names))
        if not chosen:
            raise ValueError(f"algorithms is empty: choose from {', '.join(ALGORITHMS)}")
        given = {name: _axis(name, values) for name, values in hyperparameters.items() if values is not None}
        # No floor may be above its start, so this corner stands for the whole grid.
        corner: dict[str, Any] = {name: (max if name.endswith("_min") else min)(axis) for name, axis in given.items()}
        for algorithm in chosen:
            settings = Settings.of(model, algorithm, episodes=episodes, max_episode_steps=max_episode_steps, **corner)
        if "lam" in given and not any(ALGORITHMS[algorithm].has_traces for algorithm in chosen):
            raise ValueError(
                f"lam has no effect on {' or '.join(chosen)}: add sarsa_lambda or q_lambda, or leave it out"
            )
        axes = {name: given.get(name, (getattr(settings, name),)) for name in DEFAULTS}
        grid = cls(chosen, axes, np.zeros(1, np.uint64), settings.episodes, settings.max_episode_steps)
        checks.whole_number("the number of configurations", grid.configurations, 1, MOST_CONFIGURATIONS)
        return dataclasses.replace(grid, seeds=_seeds(seeds, MOST_RUNS // grid.configurations))

    @property
    def swept(self) -> list[str]:
        """The hyperparameters with more than one value."""
        return [name for name, axis in self.axes.items() if len(axis) > 1]

    @functools.cached_property
    def spans(self) -> dict[str, range]:
        """The configurations of each algorithm."""
        sizes = (math.prod(self.shape(algorithm)) for algorithm in self.algorithms)
        bounds = itertools.pairwise(itertools.accumulate(sizes, initial=0))
        return dict(zip(self.algorithms, itertools.starmap(range, bounds), strict=True))

    @property
    def configurations(self) -> int:
        return self.spans[self.algorithms[-1]].stop

    @property
    def runs(self) -> int:
        return self.configurations * len(self.seeds)

    def axes_of(self, algorithm: str) -> dict[str, tuple[float, ...]]:
        """An algorithm with no traces is not repeated for each λ, and has NaN for it."""
        return {**self.axes} if ALGORITHMS[algorithm].has_traces else {**self.axes, "lam": (math.nan,)}

    def digits(self, name: str) -> int:
        """How many significant ones tell the values of an axis apart; four at least."""
        axis = self.axes[name]
        return next(n for n in itertools.count(4) if len({f"{value:.{n}g}" for value in axis}) == len(axis))

    def shape(self, algorithm: str) -> tuple[int, ...]:
        return tuple(map(len, self.axes_of(algorithm).values()))

    def settings(self, configurations: NDArray[np.int64]) -> dict[str, NDArray[Any]]:
        """The algorithm and the hyperparameters of each. λ is NaN for an algorithm with no traces."""
        owners = np.searchsorted([span.stop for span in self.spans.values()], configurations, "right")
        found = {name: np.empty(len(configurations)) for name in self.axes}
        for owner, algorithm in enumerate(self.algorithms):
            own = np.flatnonzero(owners == owner)
            places = np.unravel_index(configurations[own] - self.spans[algorithm].start, self.shape(algorithm))
            for (name, axis), place in zip(self.axes_of(algorithm).items(), places, strict=True):
                found[name][own] = self._arrays[name][place] if len(axis) > 1 else axis[0]
        return {"algorithm": np.array(self.algorithms, object)[owners], **found}

    def runs_of(self, algorithm: str) -> range:
        return range(self.spans[algorithm].start * len(self.seeds), self.spans[algorithm].stop * len(self.seeds))

    def columns(self, runs: range) -> dict[str, NDArray[Any]]:
        """The settings and the seed of each of these runs."""
        configurations, seeds = np.divmod(np.arange(runs.start, runs.stop), len(self.seeds))
        first, last = configurations[0], configurations[-1]
        settings = self.settings(np.arange(first, last + 1))
        return {name: column[configurations - first] for name, column in settings.items()} | {"seed": self.seeds[seeds]}

    @functools.cached_property
    def _arrays(self) -> dict[str, NDArray[np.float64]]:
        return {name: np.array(axis) for name, axis in self.axes.items()}


def parse_axis(name: str, texts: Sequence[str]) -> list[float]:
    """Values as they are typed, between commas: a number, FIRST:LAST:COUNT or FIRST:LAST:COUNT:log."""
    values = []
    for part in ",".join(texts).split(","):
        try:
            values += _values(*map(str.strip, part.split(":")))
        except (ValueError, TypeError, KeyError):
            raise ValueError(
                f"{name} has {part!r}, but it takes numbers between commas (0.1,0.5) or a range of 2 to "
                f"{MOST_CONFIGURATIONS:,} values (0.1:0.5:5 or, above 0, 0.001:0.1:3:log)"
            ) from None
    return values


def _values(first: str, last: str | None = None, count: str = "", *spacing: str) -> list[float]:
    if last is None:
        return [float(first)]
    with np.errstate(all="ignore"):  # what is not a fraction is refused with the whole axis
        spaced = _SPACINGS[spacing](
            float(first), float(last), checks.whole_number("", int(count), 2, MOST_CONFIGURATIONS)
        )
    return [float(f"{value:.12g}") for value in spaced]  # 0.3, and not 0.30000000000000004


def _axis(name: str, values: Any) -> tuple[float, ...]:
    """Sorted, so that the order in which values are typed makes no other sweep."""
    if name not in DEFAULTS:
        raise TypeError(f"a sweep has no argument {name!r}: it takes seeds, and the axes {', '.join(DEFAULTS)}")
    array = checks.fractions(name, values)
    if array.ndim > 1 or not array.size:
        raise ValueError(f"{name} must be a number or a list of numbers, not an array of shape {array.shape}")
    return tuple(np.unique(array + 0.0).tolist())


def _seeds(seeds: Any, most: int) -> NDArray[np.uint64]:
    if not isinstance(seeds, range | list | tuple | np.ndarray):
        seeds = range(checks.whole_number("seeds", seeds, 1))
    if len(seeds[: most + 1]) not in range(1, most + 1):
        raise ValueError(f"there must be from 1 to {most:,} seeds, since a sweep has at most {MOST_RUNS:,} runs")
    for seed in (seeds[0], seeds[-1]) if isinstance(seeds, range) else seeds:
        checks.whole_number("a seed", seed, 0, checks.SEEDS - 1)
    ordered = np.sort(np.fromiter(seeds, np.uint64))
    return ordered[np.append(True, ordered[1:] != ordered[:-1])]  # a repeated seed would only narrow the intervals
