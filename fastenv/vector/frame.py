"""What the two stepping kernels share: their results, and the checks made before anything changes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv.backend import actions
from fastenv.backend.simd import WIDTH
from fastenv.backend.unchecked import are_free, viewed_as

SPAN = 4 * WIDTH  # environments in a vector of bytes

# What happens to an environment whose episode has ended. The single Env goes on as it is.
NEXT_STEP, SAME_STEP, DISABLED, GO_ON = range(4)

# The stages of a step: see that the caller has let go of the results, read the actions, and the stepper's two.
CLAIM, READ, ATTEMPT, FINISH = 1, 2, 4, 8
UNCLAIMED = READ | ATTEMPT | FINISH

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
    """The arrays are padded to whole vectors, but for the template."""

    mode: int
    num_actions: int
    actions: NDArray[Any]  # checked, and narrowed
    low: NDArray[np.uint32]  # the key of each environment's episode
    high: NDArray[np.uint32]
    addresses: NDArray[np.int64]  # for reading the actions
    results_template: Any
    attempt: Callable[..., int]  # the part of a step that may be refused, and then changes nothing
    finish: Callable[..., None]
    keep_final: Callable[..., Any]  # writes the results that only SAME_STEP has, or does nothing


def step(world: Any, frame: Frame, envs: Any, results: Any, stages: int, given: Any) -> int:
    """Take these stages of a step. `results` is a tuple of arrays, and `given` whatever the user passed."""
    if stages & CLAIM and not are_free(results, frame.results_template):
        return RESULTS_IN_USE
    out = viewed_as(results, frame.results_template)
    if stages & READ and not actions.read(given, frame.addresses, frame.num_actions, frame.actions[: len(out.rewards)]):
        return UNUSUAL_ACTIONS
    status = frame.attempt(world, frame, envs, out) if stages & ATTEMPT else STEPPED
    if stages & FINISH and status == STEPPED:
        frame.finish(world, frame, envs, out)
    return status
