"""`check_model`: the checks in order, from those that are safe on any model to those that run its machine code."""

import dataclasses
import pickle
import random
from typing import Any

import numpy as np

from fastenv import backend, checks
from fastenv.backend.snapshot import Snapshot
from fastenv.conformance.comparing import require_same_when_compiled
from fastenv.conformance.exploring import Explorer
from fastenv.conformance.guards import IMPURE, Guard
from fastenv.model import Model, ModelFault

MOST_MOVES = 10**7


@dataclasses.dataclass(frozen=True)
class Checked:
    """How much of the model was seen to be right."""

    moves: int
    states: int  # distinct ones
    episodes: int
    terminated: int  # of the episodes
    compiled: bool  # whether machine code was compared with plain Python


def check_model(model: Model, *, moves: int = 2000, seed: int = 0, strict_masks: bool = True) -> Checked:
    """Try about so many moves, and raise `ModelFault` at the first breach of the contract, with the user's line.

    With `strict_masks`, a masked action must be refused, do nothing or end the episode.
    """
    if not isinstance(model, Model):
        backend.rules(model)
    moves, seed = checks.whole_number("moves", moves, 1, MOST_MOVES), checks.seed_or_entropy(seed)
    row = model.state_width * np.dtype(model.state_dtype).itemsize + model.num_actions + 8 * model.observation_size
    checks.require_memory(moves * (1000 + 6 * row), f"checking {moves:,} moves", "pass fewer moves")
    explorer = Explorer(model, seed, strict_masks)
    guards = [each for each in explorer.rules if isinstance(each, Guard)]
    streams, fingerprints = _global_streams(), list(map(_fingerprint, guards))
    with np.errstate(all="ignore"):
        explorer.explore(moves)
    if _global_streams() != streams:
        raise ModelFault(f"{model.name}: a function draws from a global generator. {IMPURE}.")
    for guard, earlier in zip(guards, fingerprints, strict=True):
        guard.require_no_lost_write()
        if _fingerprint(guard) != earlier:
            raise guard.error("is not pure: a global or closure that it uses has changed. Keep that in the state")
    explorer.require_no_hidden_refusal()
    for view in list(explorer.views.values())[:: max(1, len(explorer.views) // 3)]:
        _require_frames(model, view.state)
    if model.compiled:
        require_same_when_compiled(explorer)
    return Checked(len(explorer.moves), len(explorer.views), explorer.episodes, explorer.terminated, model.compiled)


def _global_streams() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state()))  # noqa: NPY002


def _fingerprint(guard: Guard) -> str | None:
    """None if the function refers to something that compiled code cannot read, which compiling will report."""
    snapshot = Snapshot(guard.function)
    return snapshot.fingerprint if snapshot.cacheable else None


def _require_frames(model: Model, state: Any) -> None:
    for name in ("name_state", "render_text", "render_rgb"):
        if (function := getattr(model, name)) is None:
            continue
        try:
            frame = function(model.params, state.copy())
        except Exception as error:
            raise ModelFault(
                f"{model.name}: {name} raised {type(error).__name__}: {error}, in state {state}"
            ) from error
        is_image = isinstance(frame, np.ndarray) and frame.dtype == np.uint8 and frame.shape[2:] == (3,)
        if not (is_image if name == "render_rgb" else isinstance(frame, str)):
            wanted = "a (height, width, 3) array of uint8" if name == "render_rgb" else "a str"
            raise ModelFault(f"{model.name}: {name} returned {frame!r:.60}, but must return {wanted}")
