"""Giving nodes their edges from a network's or an evaluator's output."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastenv import checks
from fastenv.mcts.forest import ACTION, LOGIT, Forest, cell

LOWEST_LOGIT = np.float32(-1e30)
_DIRICHLET, _GUMBEL, _SAMPLING = range(3)


def copy_logits(forest: Forest, node: Any, logits: NDArray[np.float32]) -> None:
    for edge in range(node["edges"]):
        action = np.uint32(forest.integers[cell(node, ACTION, edge)])
        forest.reals[cell(node, LOGIT, edge)] = max(logits[action], LOWEST_LOGIT)


def add_noise(forest: Forest, node: Any, noise: NDArray[np.float32]) -> None:
    """To a root's logits, once its priors are set."""
    for edge in range(node["edges"]):
        forest.reals[cell(node, LOGIT, edge)] += noise[forest.integers[cell(node, ACTION, edge)]]


def softmax(logits: NDArray[Any]) -> NDArray[np.float32]:
    floored = np.maximum(logits, LOWEST_LOGIT)
    odds = np.exp(floored - floored.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def logits_of(priors: NDArray[Any]) -> NDArray[np.float32]:
    return np.log(np.maximum(priors, np.finfo(np.float32).tiny), dtype=np.float32)


class Noise:
    """Each kind has a stream of its own, drawn root after root, so a root's noise does not depend on later roots."""

    def __init__(self, seed: int, turn: int = 0) -> None:
        self._entropy = seed, turn

    def with_dirichlet(self, logits: NDArray[np.float32], fraction: float, alpha: float) -> NDArray[np.float32]:
        fraction, alpha = (
            checks.fraction("dirichlet_fraction", fraction),
            checks.real_number("dirichlet_alpha", alpha, 1e-30),
        )
        if not fraction:
            return logits
        noise = self._stream(_DIRICHLET).dirichlet(np.full(logits.shape[1], alpha), len(logits))
        return logits_of((1 - fraction) * softmax(logits) + fraction * noise)

    def gumbel(self, shape: tuple[int, ...], scale: float) -> NDArray[np.float32]:
        if not checks.real_number("gumbel_scale", scale, 0):
            return np.zeros(shape, np.float32)
        return (scale * self._stream(_GUMBEL).gumbel(size=shape)).astype(np.float32)

    def uniform(self, count: int) -> NDArray[np.float64]:
        return self._stream(_SAMPLING).random(count)

    def _stream(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self._entropy[0], spawn_key=(self._entropy[1], purpose)))
