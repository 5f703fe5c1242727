"""A finite model as tables: its exact transitions, and the packed forms that kernels sample from."""

from fastenv.tables.numbering import finite
from fastenv.tables.policy import policy_probabilities
from fastenv.tables.sampler import Sampler, searchable
from fastenv.tables.tabulation import Tabulation, tabulate
from fastenv.tables.transitions import Transitions

__all__ = [
    "Sampler",
    "Tabulation",
    "Transitions",
    "finite",
    "policy_probabilities",
    "searchable",
    "tabulate",
]
