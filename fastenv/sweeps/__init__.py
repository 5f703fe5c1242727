"""Grids of tabular learners and large rollouts, on one machine or over a Ray cluster."""

from fastenv.sweeps.episodes import rollout
from fastenv.sweeps.grid import Grid, parse_axis
from fastenv.sweeps.heat import heat_map
from fastenv.sweeps.results import METRICS, Ranked, Sweep
from fastenv.sweeps.running import Stopped, sweep

__all__ = ["METRICS", "Grid", "Ranked", "Stopped", "Sweep", "heat_map", "parse_axis", "rollout", "sweep"]
