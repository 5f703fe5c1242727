"""Monte Carlo tree search for many roots at once, over a model or over a learned network."""

from fastenv.mcts.batched import Expansion
from fastenv.mcts.compiled import CompiledRecurrent
from fastenv.mcts.learned import Root, gumbel_muzero, muzero
from fastenv.mcts.results import Found, Node
from fastenv.mcts.searcher import Searcher, search
from fastenv.mcts.transforms import CompletedByMixValue, MinMax, ParentAndSiblings

__all__ = [
    "CompiledRecurrent",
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
