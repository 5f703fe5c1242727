"""The loss of a batch, and a step of the optimiser."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from fastenv.muzero.optimiser import Optimiser
from fastenv.muzero.predictor import Predictor
from fastenv.muzero.replay import Batch
from fastenv.muzero.settings import Settings
from fastenv.muzero.targets import NOT_LEARNED, Targets

_WARM_UP_UPDATES = 50
_LAST_RATE = 0.03  # of the learning rate
_MOST_GRADIENT_NORM = 5.0


class Losses(NamedTuple):
    policy: Tensor
    value: Tensor
    reward: Tensor  # with that of the sequel
    errors: Tensor  # (n,) of the values at the sampled positions


def losses(predictor: Predictor, batch: Batch) -> Losses:
    """Cross-entropies, where each of the K unrolled steps counts 1/K as much as the sampled position."""
    arrays: Any = batch.targets
    target: Any = Targets._make(map(predictor.tensor, arrays))
    unroll = len(target.value) - 1
    latents = [predictor.represent(batch.frames)]
    for action in predictor.one_hot(target.action[1:]):
        latent = latents[-1] if len(latents) == 1 else torch.lerp(latents[-1].detach(), latents[-1], 0.5)
        latents.append(predictor.dynamics(latent, action))  # half the gradient goes on to the step before
    logits = predictor.split(predictor.prediction(torch.cat(latents)).unflatten(0, (unroll + 1, -1)))

    shares = np.array([1, *[1 / max(unroll, 1)] * unroll], np.float32)
    weights = predictor.tensor(shares[:, None] * batch.weights / len(batch.weights))
    policy = -((logits.policy.log_softmax(-1) * target.policy).sum(-1) * weights).sum()
    value = (predictor.values.cross_entropy(logits.value, target.value) * (weights * target.has_value)).sum()
    reward = torch.zeros_like(value)
    if unroll:
        each = predictor.rewards.cross_entropy(logits.reward[1:], target.reward[1:]) * target.has_reward[1:]
        each = each + functional.cross_entropy(
            logits.sequel[1:].transpose(1, 2), target.sequel[1:], ignore_index=NOT_LEARNED, reduction="none"
        )
        reward = (each * weights[1:]).sum()
    return Losses(policy, value, reward, (predictor.values.expected(logits.value[0].detach()) - target.value[0]).abs())


class Learner:
    def __init__(self, predictor: Predictor, settings: Settings) -> None:
        self._predictor, self._settings = predictor, settings
        self._parameters = [parameter for parameter in predictor.parameters() if parameter.requires_grad]
        self.optimiser = Optimiser(self._parameters, settings.weight_decay)

    def update(self, batch: Batch, updates: int, spent: float) -> tuple[list[float], NDArray[np.float32]]:
        """The three losses, and each position's error. `spent` is the share of the budget that is gone."""
        with self._predictor.learning():
            policy, value, reward, errors = losses(self._predictor, batch)
            for parameter in self._parameters:
                parameter.grad = None
            (policy + self._settings.value_weight * value + reward).backward()
            norm = torch.nn.utils.clip_grad_norm_(self._parameters, _MOST_GRADIENT_NORM)
            *numbers, size = torch.stack((policy, value, reward, norm)).tolist()
            if not math.isfinite(size + sum(numbers)):
                raise ValueError(
                    f"the loss or its gradient is not finite at update {updates + 1:,}: "
                    "lower learning_rate, or check the networks"
                )
            decay = _LAST_RATE + (1 - _LAST_RATE) * (1 + math.cos(math.pi * min(spent, 1))) / 2
            warmth = min((updates + 1) / _WARM_UP_UPDATES, 1)
            self.optimiser.step(self._settings.learning_rate * decay * warmth)
            return numbers, errors.cpu().numpy()
