"""The noise at the roots. A root's noise depends on the seed, its number and the turn alone."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv import checks
from fastenv.backend import variants
from fastenv.mcts import outputs
from fastenv.mcts.opening import LEAST_PRIOR, LOWEST_LOGIT
from fastenv.model import random

DIRICHLET, GUMBEL, SAMPLING = 1, 2, 3
NO_GUMBEL = np.zeros((0, 0), np.float32)
_LANES_OF_A_KIND = 2**29  # the simulations themselves draw from the first so many
_LARGEST_SCALE = 1e25


class Noise(NamedTuple):
    seed: np.uint64
    turn: int = 0  # of a searcher

    def with_dirichlet(self, logits: NDArray[Any], fraction: float, alpha: float) -> NDArray[Any]:
        """The logits are contiguous."""
        fraction = checks.fraction("dirichlet_fraction", fraction)
        alpha = checks.real_number("dirichlet_alpha", alpha, 1e-30)
        if not fraction:
            return logits
        mixed, shares = np.empty(logits.shape, np.float32), np.empty((2, logits.shape[1]))
        while not variants.call(_mix_in_dirichlet, logits.dtype, self, logits, fraction, alpha, shares, mixed):
            outputs.refuse_unsound("the root's prior_logits", logits, outputs.LOGIT)
        return mixed

    def gumbel(self, shape: tuple[int, ...], scale: float) -> NDArray[np.float32]:
        if (scale := checks.real_number("gumbel_scale", scale, 0)) > _LARGEST_SCALE:
            raise ValueError(f"gumbel_scale must be at most 1e25, not {scale!r}")
        drawn = np.zeros(shape, np.float32)
        if scale:
            variants.call(_draw_gumbel, None, self, scale, drawn)
        return drawn


def key_of(noise: Noise, kind: int, root: int) -> random.Key:
    return random.compiled_episode_key(noise.seed, kind * _LANES_OF_A_KIND + root << 32 | noise.turn)


def _draw_gumbel(noise: Noise, scale: float, drawn: NDArray[np.float32]) -> None:
    for root in range(len(drawn)):
        key = key_of(noise, GUMBEL, root)
        for action in range(drawn.shape[1]):
            drawn[root, action] = -scale * math.log(-math.log(_above_zero(key, action)))


def _mix_in_dirichlet(
    noise: Noise, logits: Any, fraction: float, alpha: float, shares: Any, mixed: NDArray[np.float32]
) -> bool:
    """False if a logit is unsound."""
    priors, drawn = shares[0], shares[1]
    for root in range(len(logits)):
        key, draws = key_of(noise, DIRICHLET, root), 0
        for action in range(len(priors)):
            if not outputs.within(logits[root, action], outputs.LOGIT):
                return False
            priors[action] = max(logits[root, action], LOWEST_LOGIT)
            drawn[action], draws = _log_of_gamma_variate(key, draws, alpha)
        softmax(priors)
        softmax(drawn)
        for action in range(len(priors)):
            mixed[root, action] = math.log((1 - fraction) * priors[action] + fraction * drawn[action] + LEAST_PRIOR)
    return True


def softmax(logits: Any) -> None:
    """In place. At least one logit is finite."""
    highest, total = -np.inf, 0.0
    for index in range(len(logits)):
        highest = max(highest, np.float64(logits[index]))
    for index in range(len(logits)):
        odds = math.exp(np.float64(logits[index]) - highest)
        logits[index], total = odds, total + odds
    for index in range(len(logits)):
        logits[index] = np.float64(logits[index]) / total


def _log_of_gamma_variate(key: random.Key, draws: int, alpha: float) -> tuple[float, int]:
    """By Marsaglia and Tsang's method; a logarithm, as small alphas underflow. Also gives the next draw's number."""
    offset = alpha + 2 / 3
    while True:
        normal, draws = random.normal(key, draws), draws + 3
        cube, test = (1 + normal / math.sqrt(9 * offset)) ** 3, _above_zero(key, draws - 2)
        if cube > 0 and (
            test < 1 - 0.0331 * normal**4 or math.log(test) < normal**2 / 2 + offset * (1 - cube + math.log(cube))
        ):
            return math.log(cube) + math.log(_above_zero(key, draws - 1)) / alpha, draws


def _above_zero(key: random.Key, index: int) -> float:
    return random.uniform(key, index) + 2.0**-33
