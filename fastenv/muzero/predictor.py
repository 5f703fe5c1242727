"""The networks, between frames on one side and a search or a loss on the other."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fastenv import mcts
from fastenv.muzero.frames import Frames
from fastenv.muzero.metrics import Stopwatch
from fastenv.muzero.networks import Networks, Sizes, default_networks
from fastenv.muzero.settings import Settings
from fastenv.muzero.support import BINS, Support
from fastenv.muzero.targets import OTHER_PLAYER, SAME_PLAYER
from fastenv.muzero.task import Task

Builder = Callable[[Sizes], Networks]
_SEQUELS = 3
_MOST_DEVIATIONS = 10.0


class Logits(NamedTuple):
    """Reward and sequel are of the step that led to the latent. AlphaZero's are empty."""

    policy: Tensor
    value: Tensor
    reward: Tensor
    sequel: Tensor


class Encoder(nn.Module):
    """Makes stacked frames the networks' input: one-hot, or bytes from 0 to 1, or numbers standardised."""

    offsets: Tensor
    mean: Tensor
    scale: Tensor
    moments: Tensor  # of all frames so far, for each feature or channel: count, mean and variance

    def __init__(self, task: Task, frames: Frames, history: int) -> None:
        super().__init__()
        self._kind, self._features = task.kind, sum(task.counts) or frames.shape[-1]
        self.shape = (history * self._features, *frames.shape[:-1])
        # Whole numbers are never scaled up, or a flag that is rarely set would drown out the rest.
        self._least_deviation = 1e-3 if np.dtype(task.dtype).kind == "f" else 1.0
        if self._kind == "categories":
            firsts = torch.tensor([0, *itertools.accumulate(task.counts[:-1])])
            self.register_buffer("offsets", firsts - torch.tensor(task.starts), persistent=False)
        elif self._kind != "image":
            self.register_buffer("mean", torch.zeros(self._features))
            self.register_buffer("scale", torch.ones(self._features))
            self.register_buffer("moments", torch.zeros(3, self._features))

    def fit(self, frames: Tensor) -> None:
        if self._kind in ("categories", "image"):
            return
        rows, (count, mean, variance) = frames.flatten(0, -2).float(), self.moments
        count += len(rows)
        share, shift = len(rows) / count, rows.mean(0) - mean
        mean += share * shift
        variance += share * ((rows - rows.mean(0)).square().mean(0) - variance + (1 - share) * shift.square())
        self.mean.copy_(mean)
        self.scale.copy_(1 / variance.sqrt().clamp(min=self._least_deviation))

    def forward(self, frames: Tensor) -> Tensor:
        if self._kind == "categories":
            flags = torch.zeros(*frames.shape[:2], self._features, dtype=torch.float32, device=frames.device)
            return flags.scatter_(2, frames.long() + self.offsets, 1.0).flatten(1)
        if self._kind != "image":
            frames = (frames.float() - self.mean).mul_(self.scale).clamp_(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        if self._kind == "vector":
            return frames.flatten(1)
        grid = frames.permute(0, 2, 3, 1, 4).flatten(3).contiguous()
        return (grid.float().div_(255) if self._kind == "image" else grid).permute(0, 3, 1, 2)


class Predictor(nn.Module):
    """The methods for a search take and give NumPy arrays. `stopwatch` holds the time that PyTorch has taken."""

    def __init__(self, task: Task, settings: Settings, frames: Frames, build: Builder | None) -> None:
        super().__init__()
        self.encoder = Encoder(task, frames, settings.history)
        self.values, self.rewards = Support(settings.value_limit), Support(settings.value_limit)
        self._actions, self._gamma, self.stopwatch = task.num_actions, settings.gamma, Stopwatch()
        self._widths = [task.num_actions, BINS, *((BINS, _SEQUELS) if settings.learns_dynamics else (0, 0))]
        sizes = Sizes(self.encoder.shape, task.num_actions, sum(self._widths))
        networks = default_networks(sizes, settings, task.kind == "image") if build is None else build(sizes)
        if not isinstance(networks, Networks):
            raise TypeError(f"network must return a fastenv.muzero.Networks, not {type(networks).__name__}")
        self.representation = networks.representation
        self.dynamics: Any = networks.dynamics if settings.learns_dynamics else None
        self.prediction = networks.prediction
        self.is_custom = build is not None
        self._refuse_misfits(sizes, settings.learns_dynamics)

    @property
    def device(self) -> torch.device:
        return self.values.bins.device

    def tensor(self, array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def represent(self, frames: NDArray[Any]) -> Tensor:
        return self.representation(self.encoder(self.tensor(frames)))

    def one_hot(self, actions: Tensor) -> Tensor:
        flags = torch.zeros(*actions.shape, self._actions, dtype=torch.float32, device=actions.device)
        return flags.scatter_(-1, actions.long().unsqueeze(-1), 1.0)

    def split(self, outputs: Tensor) -> Logits:
        return Logits._make(outputs.split_with_sizes(self._widths, -1))

    @contextlib.contextmanager
    def learning(self) -> Iterator[None]:
        """Only a user's networks may have layers that care about the mode, and setting it takes time."""
        with self.stopwatch, torch.enable_grad(), contextlib.ExitStack() as stack:
            if self.is_custom:
                stack.callback(self.train().eval)
            yield

    def fit(self, frames: NDArray[Any]) -> None:
        with self.stopwatch:
            self.encoder.fit(self.tensor(frames))

    def evaluate(self, frames: NDArray[Any]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Priors and values."""
        with self.stopwatch:
            logits = self.split(self.prediction(self.represent(frames)))
            return _array(logits.policy.softmax(-1)), _array(self.values.expected(logits.value))

    def root(self, frames: NDArray[Any], mask: NDArray[np.bool_]) -> mcts.Root:
        with self.stopwatch:
            latent = self.represent(frames)
            logits = self.split(self.prediction(latent))
            value = self.values.expected(logits.value)
            _require_finite(logits.policy)
            return mcts.Root(_array(logits.policy), _array(value), _array(latent), mask)

    def expand(self, actions: NDArray[np.int32], latents: NDArray[np.float32]) -> mcts.Expansion:
        """The discount is the expected one, so the search sees episodes end and turns that do not alternate."""
        with self.stopwatch:
            latent = self.dynamics(self.tensor(latents), self.one_hot(self.tensor(actions)))
            logits = self.split(self.prediction(latent))
            value, reward = _array(self.values.expected(logits.value)), _array(self.rewards.expected(logits.reward))
            sequel = _array(logits.sequel.T.softmax(0))
            discount = self._gamma * (sequel[SAME_PLAYER] - sequel[OTHER_PLAYER])
            return mcts.Expansion(reward, discount, _array(logits.policy), value, _array(latent))

    @torch.no_grad()
    def _refuse_misfits(self, sizes: Sizes, learns_dynamics: bool) -> None:
        for name in ("representation", "prediction", *["dynamics"] * learns_dynamics):
            if not isinstance(getattr(self, name), nn.Module):
                raise TypeError(f"the {name} network must be a torch.nn.Module, not {getattr(self, name)!r}")
        self.cpu().float().eval()  # whatever PyTorch's default dtype
        latent = self.representation(torch.zeros(2, *sizes.observation).float())
        _require_shape("representation", latent, (2, *getattr(latent, "shape", ())[1:]))
        _require_shape("prediction", self.prediction(latent), (2, sizes.outputs))
        if learns_dynamics:
            _require_shape(
                "dynamics", self.dynamics(latent, torch.zeros(2, sizes.actions).float()), tuple(latent.shape)
            )


def _require_shape(name: str, output: Any, shape: tuple[int, ...]) -> None:
    if not isinstance(output, Tensor):
        raise TypeError(f"the {name} network must return one tensor, not {type(output).__name__}")
    if output.shape != shape:
        raise ValueError(f"for a batch of 2, the {name} network must return shape {shape}, not {tuple(output.shape)}")


def _require_finite(logits: Tensor) -> None:
    if not logits.sum().isfinite():
        raise ValueError("the networks' outputs are not finite: lower learning_rate, or check the networks")


def _array(tensor: Tensor) -> NDArray[Any]:
    return tensor.cpu().numpy()
