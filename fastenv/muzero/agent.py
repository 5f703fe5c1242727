"""Networks with a search: what training returns."""

import copy
import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from fastenv import batch, mcts
from fastenv.backend.threads import thread_count
from fastenv.mcts.outputs import as_mask
from fastenv.model import Model
from fastenv.muzero import checkpoint, torch_state
from fastenv.muzero.checkpoint import Arrays, Checkpoint, CheckpointError
from fastenv.muzero.frames import Frames
from fastenv.muzero.metrics import Metrics, write_metrics
from fastenv.muzero.predictor import Builder, Predictor
from fastenv.muzero.replay import Positions
from fastenv.muzero.self_play import task_of
from fastenv.progress import progress_bar

_DIRICHLET_FRACTION = 0.25
_LEAST_PARAMETERS_PER_THREAD = 10**6  # of an MLP; below this, waking a thread costs more than it saves
# Of the roots that are searched together, and of the numbers in their frames. More would fall out of the CPU's caches.
_MOST_ROOTS, _MOST_NUMBERS = 2**10, 2**23


class Agent:
    """Made by `fastenv.muzero.train` or `Agent.load`. `predictor` is the `torch.nn.Module` that holds the networks."""

    def __init__(
        self, record: Checkpoint, model: Model | None, network: Builder | None, device: Any, threads: int | None = None
    ) -> None:
        if network is not None and (not callable(network) or isinstance(network, torch.nn.Module)):
            raise TypeError(f"network must be a function from Sizes to Networks, not {type(network).__name__}")
        self.record, self.task, self.settings, self.model = record, record.task, record.settings, model
        self.frames = Frames(self.task, self.settings)
        device = torch_state.device_of(device)
        with torch_state.building(record.seed):
            self.predictor = Predictor(self.task, self.settings, self.frames, network).to(device)
        size = sum(parameter.numel() for parameter in self.predictor.parameters())
        is_small = len(self.frames.shape) == 1 and size < _LEAST_PARAMETERS_PER_THREAD
        self.threads = 1 if threads is None and is_small else thread_count(threads)

    def __repr__(self) -> str:
        return f"Agent({self.settings.algorithm} for {self.task.name}, after {self.record.counts.steps:,} steps)"

    @property
    def metrics(self) -> list[Metrics]:
        return list(self.record.metrics)

    def act(
        self, inputs: Any, masks: Any = None, *, history: Any = None, simulations: int | None = None
    ) -> NDArray[np.int32]:
        """The best legal action for each of a model's states, or else for each observation. −1 where none is legal.

        `masks` marks the legal actions of observations. `history` holds (n, k, ...) earlier ones, the oldest first.
        """
        return self.search(inputs, masks, history=history, simulations=simulations).action

    def search(
        self, inputs: Any, masks: Any = None, *, history: Any = None, simulations: int | None = None
    ) -> mcts.Found:
        """The search behind `act`, with its visits and values. It has no noise."""
        if self.model is None:
            positions = self._observed(inputs, masks, history)
        elif masks is not None or history is not None:
            raise TypeError(f"this agent acts on states of {self.model.name}, which need no masks or history")
        else:
            mask = batch.legal(self.model, inputs)
            positions = Positions(self._frames_of_states(inputs), mask, np.asarray(inputs))
        if not len(positions.mask):
            raise ValueError("there is nothing to act on: the batch is empty")
        count, size = len(positions.mask), max(min(_MOST_ROOTS, _MOST_NUMBERS // positions.frames[0].size), 1)
        with torch_state.threads(self.threads):
            if count <= size:
                return self.search_from(positions, seed=0, noisy=False, simulations=simulations, progress=None)
            with progress_bar(f"{self.task.name}: searching", count, None) as report:
                parts = []
                for first in range(0, count, size):
                    some = Positions._make(array[first : first + size] for array in positions)
                    parts.append(self.search_from(some, seed=first, noisy=False, simulations=simulations))
                    report(len(some.mask))
            return _joined(parts)

    @torch.inference_mode()
    def search_from(
        self,
        positions: Positions,
        seed: int,
        noisy: bool,
        simulations: int | None = None,
        progress: bool | None = False,
    ) -> mcts.Found:
        settings, predictor = self.settings, self.predictor
        options: dict[str, Any] = {"seed": seed, "threads": 1, "progress": progress}
        options["simulations"] = settings.simulations if simulations is None else simulations
        options["max_depth"] = settings.max_depth
        if settings.rule == "gumbel":
            options["gumbel_scale"] = float(noisy)
        else:
            options |= {"dirichlet_fraction": _DIRICHLET_FRACTION * noisy, "temperature": float(noisy)}
        if settings.learns_dynamics:
            search: Any = mcts.gumbel_muzero if settings.rule == "gumbel" else mcts.muzero
            return search(predictor.root(positions.frames, positions.mask), predictor.expand, **options)
        assert self.model is not None
        options |= {"rule": settings.rule, "gamma": settings.gamma}
        options["evaluator"] = lambda states: predictor.evaluate(self._frames_of_states(states))
        return mcts.search(self.model, positions.state, **options)

    def on(self, model: Model) -> "Agent":
        """The same networks, under the rules of a variant of their model."""
        agent = copy.copy(self)
        agent.model = model
        return agent

    def save(self, folder: str | Path) -> None:
        """The networks and the metrics, into a folder that holds no run."""
        with checkpoint.claimed(Path(folder), "choose another folder"):
            self.write(Path(folder))

    def write(self, folder: Path, **other_parts: Arrays) -> None:
        weights = {name: tensor.cpu().numpy() for name, tensor in self.predictor.state_dict().items()}
        checkpoint.write(folder, self.record, {"network": weights, **other_parts})
        write_metrics(folder, self.record.metrics)

    @classmethod
    def load(
        cls,
        folder: str | Path,
        source: Any = None,
        *,
        network: Builder | None = None,
        device: Any = None,
        threads: int | None = None,
    ) -> "Agent":
        """`source` is what the agent will play, as for `train`. One that was trained on a model needs it."""
        record, weights = checkpoint.read_with_weights(folder := Path(folder))
        if source is not None:
            record.require_task(folder, task_of(source))
        model = source if isinstance(source, Model) else None
        if model is None and record.task.is_model and (source is None or not record.settings.learns_dynamics):
            raise TypeError(f"this agent acts on states of the model {record.task.name}: pass that model as well")
        agent = cls(record, model, network, device, threads)
        agent.restore(folder, weights)
        return agent

    def restore(self, folder: Path, weights: Arrays) -> None:
        if self.record.custom_network and not self.predictor.is_custom:
            raise CheckpointError(f"the checkpoint in {folder} is of your own networks: pass network= as in training")
        try:
            with torch_state.threads(1):
                self.predictor.load_state_dict(
                    {name: torch.tensor(array, device="cpu") for name, array in weights.items()}
                )
        except RuntimeError as error:
            first = str(error).splitlines()[1].strip()
            raise CheckpointError(f"the checkpoint in {folder} does not fit these networks: {first}") from None

    def _frames_of_states(self, states: Any) -> NDArray[Any]:
        assert self.model is not None
        return self.frames.of(batch.observe(self.model, states)).astype(self.frames.dtype, copy=False)[:, None]

    def _observed(self, observations: Any, masks: Any, history: Any) -> Positions:
        observations, depth = self.frames.checked("observations", observations), self.settings.history
        count, stack = len(observations), [self.frames.of(observations)]
        if history is not None and np.size(history):
            earlier = self.frames.checked("history", history, "n k")
            if len(earlier) != count:
                raise ValueError(f"there are {len(earlier):,} rows of history for {count:,} observations")
            stack[:0] = [self.frames.of(earlier[:, back]) for back in range(-min(earlier.shape[1], depth - 1), 0)]
        dtype = self.frames.dtype if self.task.kind in ("categories", "image") else np.float32
        frames = np.stack(stack[:1] * (depth - len(stack)) + stack, axis=1).astype(dtype, copy=False)
        shape = count, self.task.num_actions
        mask = np.ones(shape, np.bool_) if masks is None else as_mask("masks", masks, shape).view(np.bool_)
        return Positions(frames, mask, np.zeros((count, 0)))


def _joined(parts: list[mcts.Found]) -> mcts.Found:
    arrays = [name for name, value in vars(parts[0]).items() if isinstance(value, np.ndarray)]
    joined: Any = {name: np.concatenate([getattr(part, name) for part in parts]) for name in arrays}
    return dataclasses.replace(parts[0], **joined)
