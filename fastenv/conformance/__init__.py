"""Finding the mistakes in a model that the runners, for speed, do not look for."""

from fastenv.conformance.check import Checked, check_model

__all__ = ["Checked", "check_model"]
