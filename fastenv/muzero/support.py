"""Values and rewards as distributions over fixed bins, so that one loss suits every scale."""

import math

import torch
from torch import Tensor, nn

BINS = 63
_EPSILON = 1e-3
_KNEE = 0.4  # bins are evenly spaced below about this, and ever wider above


def squash(values: Tensor) -> Tensor:
    """h(x) = sign(x) (√(|x| + 1) − 1) + εx"""
    return values / ((values.abs() + 1).sqrt() + 1) + _EPSILON * values


def unsquash(squashed: Tensor) -> Tensor:
    """The inverse of h, in a form that subtracts no nearly equal numbers."""
    slope = 1 + 2 * _EPSILON
    root = 2 * squashed / ((slope**2 + 4 * _EPSILON * squashed.abs()).sqrt() + slope)
    return root * (root.abs() + 2)


class Support(nn.Module):
    """Bins from h(−limit) to h(limit)."""

    bins: Tensor

    def __init__(self, limit: float) -> None:
        super().__init__()
        reach = math.asinh(float(squash(torch.tensor(limit, dtype=torch.float64))) / _KNEE)
        self.register_buffer("bins", _KNEE * torch.linspace(-reach, reach, BINS).sinh(), persistent=False)

    def expected(self, logits: Tensor) -> Tensor:
        """The mean, still squashed."""
        return logits.softmax(-1) @ self.bins

    def cross_entropy(self, logits: Tensor, squashed: Tensor) -> Tensor:
        """With the distribution on two neighbouring bins that has this mean."""
        above = torch.searchsorted(self.bins, squashed).clamp_(1, BINS - 1)
        pair = torch.stack((above - 1, above), -1)
        low, high = self.bins[pair].unbind(-1)
        share = ((squashed - low) / (high - low)).clamp_(0, 1)
        return -(logits.log_softmax(-1).gather(-1, pair) * torch.stack((1 - share, share), -1)).sum(-1)
