"""Monte Carlo tree search for many roots at once, over a model or over a learned network."""

from fastenv.mcts.learned import Expansion, Root, gumbel_muzero, muzero
from fastenv.mcts.results import Found, Node
from fastenv.mcts.searcher import Searcher, search
from fastenv.mcts.transforms import CompletedByMixValue, MinMax, ParentAndSiblings

__all__ = [
    "CompletedByMixValue",
    "Expansion",
    "Found",
    "MinMax",
    "Node",
    "ParentAndSiblings",
    "Root",
    "Searcher",
    "gumbel_muzero",
    "muzero",
    "search",
]
