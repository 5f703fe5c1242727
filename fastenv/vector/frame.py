"""What the two stepping kernels share: their results, and the checks made before anything changes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv.backend.simd import WIDTH
from fastenv.backend.unchecked import are_free, is_like, viewed_as

SPAN = 4 * WIDTH  # environments in a vector of bytes

# What happens to an environment whose episode has ended. The single Env goes on as it is.
NEXT_STEP, SAME_STEP, DISABLED, GO_ON = range(4)

# What a step returns. Unless it has stepped, it has changed nothing.
STEPPED, RESULTS_IN_USE, UNUSUAL_ACTIONS, NEEDS_RESET, FAULT = range(5)


class Results(NamedTuple):
    observations: NDArray[Any]  # (n, ...)
    rewards: NDArray[np.float32]
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]
    masks: NDArray[np.int8]  # (n, actions)
    has_mask: NDArray[np.bool_]


class SameStepResults(NamedTuple):
    observations: NDArray[Any]
    rewards: NDArray[np.float32]
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]
    masks: NDArray[np.int8]
    has_mask: NDArray[np.bool_]
    final_observations: NDArray[Any]  # zeros, like the next, where the episode goes on
    final_masks: NDArray[np.int8]
    has_final_observation: NDArray[np.bool_]
    has_final_info: NDArray[np.bool_]
    has_final_mask: NDArray[np.bool_]


class Frame(NamedTuple):
    """The arrays are padded to whole vectors, but for the templates."""

    mode: int
    num_actions: int
    actions: NDArray[Any]  # checked, and narrowed
    low: NDArray[np.uint32]  # the key of each environment's episode
    high: NDArray[np.uint32]
    int32_template: NDArray[np.int32]
    int64_template: NDArray[np.int64]
    results_template: Any
    advance: Callable[..., int]
    keep_final: Callable[..., Any]  # writes the results that only SAME_STEP has, or does nothing


def step(world: Any, frame: Frame, envs: Any, results: Any, fresh: bool, actions: Any) -> int:
    """Step every environment, writing to `results` if they are `fresh` or no longer in the caller's hands."""
    if not (fresh or are_free(results, frame.results_template)):
        return RESULTS_IN_USE
    if is_like(actions, frame.int64_template):
        in_range = _narrow(frame, viewed_as(actions, frame.int64_template), np.uint64)
    elif is_like(actions, frame.int32_template):
        in_range = _narrow(frame, viewed_as(actions, frame.int32_template), np.uint32)
    else:
        in_range = False
    if not in_range:
        return UNUSUAL_ACTIONS
    return frame.advance(world, frame, envs, viewed_as(results, frame.results_template))


def _narrow(frame: Frame, actions: NDArray[Any], unsigned: Any) -> bool:
    highest = unsigned(0)
    for index in range(len(actions)):
        highest = max(highest, unsigned(actions[index]))
        frame.actions[index] = unsigned(actions[index])
    return highest < unsigned(frame.num_actions)
