"""Pictures of runs and searches. Matplotlib is imported when the first one is drawn."""

from fastenv.plots.curves import learning_curves
from fastenv.plots.files import draw_training, require_savable, save
from fastenv.plots.policy import policy_diagram
from fastenv.plots.tree import search_tree

__all__ = ["draw_training", "learning_curves", "policy_diagram", "require_savable", "save", "search_tree"]
