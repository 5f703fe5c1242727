"""The three networks: their contract, and the ones that are built when the user brings none."""

import dataclasses
import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from fastenv import checks
from fastenv.muzero.settings import Settings

_ACTION_GAIN = 6.0
_BYTES_PER_WEIGHT = 12  # with its gradient and momentum
_MOST_LATENT_SIDE = 8  # of an image
_HEAD_CHANNELS, _HEAD_WIDTH = 8, 128


@dataclasses.dataclass(frozen=True)
class Sizes:
    observation: tuple[int, ...]  # (features,), or (channels, height, width); stacked frames count as more of the first
    actions: int
    outputs: int


class Networks(NamedTuple):
    """A latent is one float tensor, of any shape with the batch first."""

    representation: nn.Module  # (n, *observation) -> latent
    dynamics: nn.Module | None  # latent, (n, actions) one-hot -> latent of the same shape. AlphaZero needs none
    prediction: nn.Module  # latent -> (n, outputs)


def default_networks(sizes: Sizes, settings: Settings, shrinks: bool) -> Networks:
    """An MLP for features, and residual convolutions for a grid, which `shrinks` first if it is an image."""
    is_flat = len(sizes.observation) == 1
    weights = settings.blocks * settings.width**2 * (2 if is_flat else 36)
    checks.require_memory(_BYTES_PER_WEIGHT * weights, "these networks", "lower width or blocks")
    networks = _mlp(sizes, settings) if is_flat else _convolutions(sizes, settings, shrinks)
    _zero(networks.prediction[-1])  # type: ignore[index]
    return networks


def _mlp(sizes: Sizes, settings: Settings) -> Networks:
    width, latent = settings.width, settings.width // 2

    def two_layers(inputs: int, outputs: int) -> nn.Sequential:
        return nn.Sequential(_linear(inputs, width), nn.ReLU(inplace=True), _linear(width, outputs))

    def blocks() -> list[nn.Module]:
        return [_Residual(two_layers(latent, latent)) for _ in range(settings.blocks - 1)]

    return Networks(
        nn.Sequential(two_layers(sizes.observation[0], latent), *blocks(), _Normalise()),
        _FlatDynamics(two_layers(latent + sizes.actions, latent), nn.Sequential(*blocks(), _Normalise())),
        two_layers(latent, sizes.outputs),
    )


def _convolutions(sizes: Sizes, settings: Settings, shrinks: bool) -> Networks:
    channels, width = sizes.observation[0], settings.width

    def blocks() -> list[nn.Module]:
        pairs = [[_convolution(width, width, 3, padding=1) for _ in range(2)] for _ in range(settings.blocks)]
        return [_Residual(nn.Sequential(nn.ReLU(), one, nn.ReLU(inplace=True), _zero(two))) for one, two in pairs]

    stem: list[nn.Module] = [_convolution(channels, width, 5, padding=2)]
    sides = sizes.observation[1:]
    if shrinks:
        stem, sides = [_convolution(channels, width, 8, stride=4, padding=2)], tuple(side // 4 for side in sides)
        while max(sides) > _MOST_LATENT_SIDE:
            stem += [nn.ReLU(inplace=True), _convolution(width, width, 3, stride=2, padding=1)]
            sides = tuple(-(-side // 2) for side in sides)
    return Networks(
        nn.Sequential(*stem, *blocks(), _Permute(0, 2, 3, 1), _Normalise()),
        _GridDynamics(sizes.actions, (*sides, width), nn.Sequential(_Permute(0, 3, 1, 2), *blocks())),
        nn.Sequential(
            _linear(width, _HEAD_CHANNELS),
            nn.Flatten(),
            _Normalise(),
            _linear(_HEAD_CHANNELS * math.prod(sides), _HEAD_WIDTH),
            nn.ReLU(inplace=True),
            _linear(_HEAD_WIDTH, sizes.outputs),
        ),
    )


def _linear(inputs: int, outputs: int) -> nn.Module:
    return _he(nn.Linear(inputs, outputs))


def _convolution(inputs: int, outputs: int, size: int, padding: int, stride: int = 1) -> nn.Module:
    return _he(nn.Conv2d(inputs, outputs, size, stride, padding))


def _he(layer: nn.Linear | nn.Conv2d) -> nn.Module:
    """From PyTorch's smaller weights, the first updates make all latents alike, and learning stalls."""
    _zero(layer)
    nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    return layer


def _zero(layer: nn.Module) -> nn.Module:
    """A residual block then starts as the identity, and a prediction as uniform, with values of 0."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


class _Residual(nn.Module):
    def __init__(self, branch: nn.Module) -> None:
        super().__init__()
        self.branch = branch

    def forward(self, latent: Tensor) -> Tensor:
        return latent + self.branch(latent)


class _Normalise(nn.Module):
    """Keeps a latent at one scale, however far it is unrolled."""

    def forward(self, latent: Tensor) -> Tensor:
        return functional.layer_norm(latent, latent.shape[1:])


class _Permute(nn.Module):
    """Latent grids have their channels last, where convolutions are fastest, so this copies nothing."""

    def __init__(self, *order: int) -> None:
        super().__init__()
        self.order = order

    def forward(self, grid: Tensor) -> Tensor:
        return grid.permute(self.order)


class _FlatDynamics(nn.Module):
    def __init__(self, change: nn.Module, rest: nn.Module) -> None:
        super().__init__()
        self.change, self.rest = change, rest

    def forward(self, latent: Tensor, action: Tensor) -> Tensor:
        return self.rest(latent + self.change(torch.cat((latent, action * _ACTION_GAIN), 1)))


class _GridDynamics(nn.Module):
    """Each action has a learned grid, since nothing says which cells it concerns."""

    def __init__(self, actions: int, shape: tuple[int, ...], blocks: nn.Module) -> None:
        super().__init__()
        self.grids = nn.Parameter(0.3 * torch.randn(actions, math.prod(shape)))
        self.blocks, self.normalise = blocks, _Normalise()

    def forward(self, latent: Tensor, action: Tensor) -> Tensor:
        moved = torch.addmm(latent.flatten(1), action, self.grids).view(latent.shape)
        return self.normalise(self.blocks(moved).permute(0, 2, 3, 1))
