"""Gymnasium's conventions: the arguments that our VectorEnvs take, what we ask of anyone's, and what a space holds."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from numpy.typing import NDArray

from fastenv import checks


def autoreset_mode(mode: AutoresetMode | str) -> AutoresetMode:
    for known in AutoresetMode:
        if mode in (known, known.value, known.name, known.name.lower()):
            return known
    raise ValueError(f"there is no autoreset_mode {mode!r}: choose from {', '.join(m.value for m in AutoresetMode)}")


def autoreset_mode_of(envs: VectorEnv) -> AutoresetMode:
    """One that does not say has Gymnasium's default."""
    return autoreset_mode(envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))


def require_host_arrays(envs: VectorEnv, purpose: str) -> None:
    """A wrapper may well convert the arrays, so only a bare environment is refused."""
    if envs.unwrapped is envs and getattr(envs, "device", None) == "cuda":
        raise ValueError(f"{purpose} takes NumPy arrays, but these environments are on a GPU: use the device cpu")


def seeds(seed: Any, num_envs: int) -> tuple[NDArray[np.bool_], NDArray[np.uint64]]:
    """Which environments `reset(seed=seed)` seeds, and with what."""
    if seed is None or type(seed) is int or np.ndim(seed) == 0:
        first = 0 if seed is None else checks.whole_number("seed", seed, 0, checks.SEEDS - num_envs)
        return np.full(num_envs, seed is not None), np.arange(num_envs, dtype=np.uint64) + first
    if len(seed) != num_envs:
        raise ValueError(f"there are {len(seed):,} seeds for {num_envs:,} environments")
    if isinstance(seed, np.ndarray) and seed.ndim == 1 and seed.dtype.kind in "iu":
        checks.refuse_where(seed < 0, "seed", seed, "it must be at least 0")
        return np.ones(num_envs, np.bool_), seed.astype(np.uint64)
    numbers = [0 if each is None else checks.seed_or_entropy(each) for each in seed]
    return np.array([each is not None for each in seed]), np.array(numbers, np.uint64)


def chosen(options: dict[str, Any] | None, num_envs: int) -> NDArray[np.bool_]:
    """Which environments `reset(options=options)` resets."""
    if not options or "reset_mask" not in options:
        return np.ones(num_envs, np.bool_)
    mask = np.array(options["reset_mask"])
    if mask.dtype != np.bool_:
        raise TypeError(f"reset_mask must be boolean, not {mask.dtype}")
    if mask.shape != (num_envs,):
        raise ValueError(f"reset_mask must have shape ({num_envs},), not {mask.shape}")
    return mask


def bounds(space: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """The least and the most of each element of a space of arrays, flat."""
    if isinstance(space, spaces.Box):
        least, most = space.low, space.high
    elif isinstance(space, spaces.MultiBinary):
        least, most = np.zeros(space.shape, int), np.ones(space.shape, int)
    else:
        least, most = space.start, space.start + (space.n if isinstance(space, spaces.Discrete) else space.nvec) - 1
    return np.ravel(least), np.ravel(most)


def reset_needed(ended: NDArray[Any]) -> ResetNeeded:
    return ResetNeeded(
        f"the episode of environment {ended.argmax()} has ended, and autoreset is disabled: "
        'call reset(options={"reset_mask": terminated | truncated}) first'
    )
