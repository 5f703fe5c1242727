"""Values and rewards as distributions over fixed bins, so that one loss suits every scale.

The bins widen with their distance from 0, as the paper's transform makes them. But targets are shared out and means
are taken in the returns' own units: the mean of a transformed return is too low for a gamble, which changes the policy.
"""

import math

import torch
from torch import Tensor, nn

BINS = 63
_KNEE = 0.25  # bins are evenly spaced below about this, and in a fixed ratio above


class Support(nn.Module):
    """Bins from −limit to limit."""

    bins: Tensor
    worth: Tensor  # the bins, held within those that a target has reached, so a trace of odds on a far one is harmless

    def __init__(self, limit: float) -> None:
        super().__init__()
        side = _KNEE * torch.linspace(0, math.asinh(limit / _KNEE), BINS // 2 + 1, dtype=torch.float64).sinh().float()
        self.register_buffer("bins", torch.cat((-side[1:].flip(0), side)), persistent=False)
        self.register_buffer("worth", torch.zeros(BINS))

    def expected(self, logits: Tensor) -> Tensor:
        return logits.softmax(-1) @ self.worth

    def cross_entropy(self, logits: Tensor, targets: Tensor) -> Tensor:
        """With the distribution on two neighbouring bins whose mean is the target."""
        above = torch.searchsorted(self.bins, targets).clamp_(1, BINS - 1)
        pair = torch.stack((above - 1, above), -1)
        low, high = self.bins[pair].unbind(-1)
        share = ((targets - low) / (high - low)).clamp_(0, 1)
        self.worth = self.bins.clamp(torch.minimum(low.min(), self.worth[0]), torch.maximum(high.max(), self.worth[-1]))
        return -(logits.log_softmax(-1).gather(-1, pair) * torch.stack((1 - share, share), -1)).sum(-1)
