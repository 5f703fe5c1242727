"""Pictures of runs. Matplotlib is imported when the first one is drawn."""

from fastenv.plots.curves import learning_curves
from fastenv.plots.files import draw_training, require_savable, save
from fastenv.plots.policy import policy_diagram

__all__ = ["draw_training", "learning_curves", "policy_diagram", "require_savable", "save"]
