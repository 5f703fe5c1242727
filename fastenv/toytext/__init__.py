"""Gymnasium's toy-text environments, and any table of transitions in their format, as models."""

from fastenv.toytext.environments import model
from fastenv.toytext.table import from_table

__all__ = ["from_table", "model"]
