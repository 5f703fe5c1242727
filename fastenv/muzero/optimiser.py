"""Muon for the hidden layers' weights, and AdamW for the rest. On small networks it learns in far fewer updates."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

_MOMENTUM = 0.9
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
        rest = [parameter for parameter in parameters if not any(parameter is each for each in hidden)]
        self._adam = torch.optim.AdamW(rest, betas=(0.9, 0.99), weight_decay=weight_decay, fused=True)
        alike = collections.defaultdict(list)  # matrices of one shape are handled in one call
        for parameter in hidden:
            alike[_wide(parameter).shape].append(parameter)
        self._groups, self._weight_decay = list(alike.values()), weight_decay
        self._momenta = [group[0].new_zeros(len(group), *shape) for shape, group in alike.items()]

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        self._adam.param_groups[0]["lr"] = learning_rate
        self._adam.step()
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
        states = self._adam.state_dict()["state"]
        tensors = {f"{index}.{name}": value for index in states for name, value in states[index].items()}
        tensors |= {f"{index}.momentum": momentum for index, momentum in enumerate(self._momenta)}
        return {key: tensor.cpu().numpy() for key, tensor in tensors.items()}

    def restore(self, moments: Mapping[str, NDArray[Any]]) -> None:
        states: dict[int, dict[str, Tensor]] = {}
        for key, array in moments.items():
            index, _, name = key.partition(".")
            if name == "momentum":
                self._momenta[int(index)].copy_(torch.tensor(array))
            else:
                states.setdefault(int(index), {})[name] = torch.tensor(array)
        self._adam.load_state_dict({**self._adam.state_dict(), "state": states})


def _wide(weights: Tensor) -> Tensor:
    matrix = weights.flatten(1)
    return matrix if len(matrix) <= matrix.shape[1] else matrix.T
