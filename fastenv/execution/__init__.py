"""Executing a Golog program. Users reach it as `fastenv.golog.run`."""

from fastenv.execution.executor import GAMMA, MAX_STEPS, Execution, run

__all__ = ["GAMMA", "MAX_STEPS", "Execution", "run"]
