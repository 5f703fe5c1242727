"""Tabular learners and the exact solver, for any finite model."""

from fastenv.tabular.algorithms import ALGORITHMS
from fastenv.tabular.exact import Solution, Values, evaluate, greedy_policy, greedy_values, solve
from fastenv.tabular.results import Interrupted, Run, StepLog
from fastenv.tabular.settings import Settings, grid
from fastenv.tabular.training import train

__all__ = [
    "ALGORITHMS",
    "Interrupted",
    "Run",
    "Settings",
    "Solution",
    "StepLog",
    "Values",
    "evaluate",
    "greedy_policy",
    "greedy_values",
    "grid",
    "solve",
    "train",
]
