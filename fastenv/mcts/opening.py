"""Giving a node's edges their logits, from a network's or an evaluator's output."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastenv.mcts.forest import ACTION, LOGIT, Forest, cell

LOWEST_LOGIT = np.float32(-1e30)
LEAST_PRIOR = float(np.finfo(np.float32).tiny)


def copy_logits(forest: Forest, node: Any, logits: NDArray[np.float32]) -> None:
    for edge in range(node["edges"]):
        forest.reals[cell(node, LOGIT, edge)] = max(_of_edge(forest, node, edge, logits), LOWEST_LOGIT)


def copy_priors(forest: Forest, node: Any, priors: NDArray[np.float32]) -> None:
    for edge in range(node["edges"]):
        prior = np.float64(_of_edge(forest, node, edge, priors))
        forest.reals[cell(node, LOGIT, edge)] = math.log(max(prior, LEAST_PRIOR))


def add_noise(forest: Forest, node: Any, noise: NDArray[np.float32]) -> None:
    """To a root's logits, once its priors are set."""
    for edge in range(node["edges"]):
        forest.reals[cell(node, LOGIT, edge)] += _of_edge(forest, node, edge, noise)


def _of_edge(forest: Forest, node: Any, edge: int, by_action: NDArray[np.float32]) -> Any:
    return by_action[np.uint32(forest.integers[cell(node, ACTION, edge)])]
