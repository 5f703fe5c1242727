"""The model contract and its random numbers."""

from fastenv.model import random
from fastenv.model.contract import Finite, Model, ModelFault, Outcomes

__all__ = ["Finite", "Model", "ModelFault", "Outcomes", "random"]
