"""Muon for the hidden layers' weights, and AdamW for the rest. On small networks it learns in far fewer updates."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.optim.adamw import adamw

_MOMENTUM = 0.9
_ADAM: dict[str, Any] = {"beta1": 0.9, "beta2": 0.99, "eps": 1e-8, "fused": True, "amsgrad": False, "maximize": False}
_NEWTON_SCHULZ_STEPS = 5
_QUINTIC = 3.4445, -4.775, 2.0315
_TYPICAL_ADAM_STEP = 0.2  # its root mean square, which Muon's is scaled to, so that one learning rate serves both


def orthogonalised(matrices: Tensor) -> Tensor:
    """(n, rows, columns) with every singular value brought near 1. It is cheapest with no more rows than columns."""
    linear, cubic, quintic = _QUINTIC
    matrices = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-12)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = torch.bmm(matrices, matrices.mT)
        matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=cubic, alpha=quintic), matrices, beta=linear)
    return matrices


class Optimiser:
    """`parameters` end with the output layer's, whose rows are too unlike each other for Muon."""

    def __init__(self, parameters: Sequence[Tensor], weight_decay: float) -> None:
        hidden = [parameter for parameter in parameters if parameter.ndim > 1][:-1]
        self._rest = [parameter for parameter in parameters if not any(parameter is each for each in hidden)]
        # The class AdamW would keep these, but it imports PyTorch's compiler, which takes a second.
        self._adam = {
            "exp_avg": [torch.zeros_like(each) for each in self._rest],
            "exp_avg_sq": [torch.zeros_like(each) for each in self._rest],
            "step": [each.new_zeros(()) for each in self._rest],
        }
        alike = collections.defaultdict(list)  # matrices of one shape are handled in one call
        for parameter in hidden:
            alike[_wide(parameter).shape].append(parameter)
        self._groups, self._weight_decay = list(alike.values()), weight_decay
        self._momenta = [group[0].new_zeros(len(group), *shape) for shape, group in alike.items()]

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        used = [index for index, each in enumerate(self._rest) if each.grad is not None]
        rest, means, squares, steps = ([each[index] for index in used] for each in (self._rest, *self._adam.values()))
        grads: Any = [each.grad for each in rest]
        adamw(rest, grads, means, squares, [], steps, lr=learning_rate, weight_decay=self._weight_decay, **_ADAM)
        for group, momentum in zip(self._groups, self._momenta, strict=True):
            gradients = torch.stack(
                [_wide(torch.zeros_like(each) if each.grad is None else each.grad) for each in group]
            )
            momentum.lerp_(gradients, 1 - _MOMENTUM)
            size = learning_rate * _TYPICAL_ADAM_STEP * momentum.shape[-1] ** 0.5
            for parameter, step in zip(group, orthogonalised(gradients.lerp_(momentum, _MOMENTUM)), strict=True):
                change = (step if len(step) == len(parameter) else step.T).reshape(parameter.shape)
                parameter.mul_(1 - learning_rate * self._weight_decay).sub_(change, alpha=size)

    def moments(self) -> dict[str, NDArray[Any]]:
        return {key: tensor.cpu().numpy() for key, tensor in self._state().items()}

    def restore(self, moments: Mapping[str, NDArray[Any]]) -> None:
        state = self._state()
        for key, array in moments.items():
            if key not in state or state[key].shape != array.shape:
                raise ValueError("these networks have other weights to learn than the run had")
            state[key].copy_(torch.tensor(array, device="cpu"))

    def _state(self) -> dict[str, Tensor]:
        kinds = {**self._adam, "momentum": self._momenta}
        return {f"{index}.{name}": tensor for name in kinds for index, tensor in enumerate(kinds[name])}


def _wide(weights: Tensor) -> Tensor:
    matrix = weights.flatten(1)
    return matrix if len(matrix) <= matrix.shape[1] else matrix.T
