"""A model as kernels see it, and the parts of the contract that every runner gets from here."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv.model import random
from fastenv.model.contract import Model, ModelFault, Outcomes

Row = NDArray[Any]

# Faults of the contract. A model's own faults are positive.
REWARD_NOT_FINITE, DEAD_END, BAD_PROBABILITIES = -1, -2, -3
PROBABILITY_TOLERANCE = 1e-6
_CONTRACT_FAULTS = {
    REWARD_NOT_FINITE: "the reward is not a finite float32",
    DEAD_END: "no action is legal, but the state is not terminal",
    BAD_PROBABILITIES: "the probabilities of the outcomes must be from 0 to 1, and add up to 1",
}
_LARGEST_REWARD = 3.4028234e38
_FEW_OUTCOMES = 4


class Shortcuts(NamedTuple):
    """Quicker ways to play at random, which a source of models may offer as `legal.shortcuts`.

    They are not a field of the model, so that they cannot outlast a `legal` or a `step` that is replaced.
    """

    step: Callable[..., tuple[float, int]]  # the one that they agree with
    draw: Callable[..., int]  # (params, state, bits) -> what `uniform_legal` would give, with no mask
    step_drawn: Callable[..., tuple[float, int]]  # `step` for a legal action; it need not make a dead end terminal


class Rules(NamedTuple):
    """The model's parameters and functions, with a default in place of each one that it leaves out."""

    params: Any
    outcomes_per_reset: int
    outcomes_per_step: int
    has_shortcuts: int
    reset: Callable[..., None]
    step: Callable[..., tuple[float, int]]
    terminal: Callable[..., bool]
    legal: Callable[..., None]
    observe: Callable[..., None]
    player: Callable[..., int]
    valid: Callable[..., bool]
    row: Callable[..., int]
    reset_probability: Callable[..., float]
    step_probability: Callable[..., float]
    chance: Callable[..., tuple[Any, int]]
    draw: Callable[..., int]  # these two only if it has shortcuts
    step_drawn: Callable[..., tuple[float, int]]


def rules_of(model: Model, prepare: Callable[[Callable[..., Any]], Any], constant: Callable[[int], int]) -> Rules:
    """`prepare` makes each function ready for a back end, and `constant` each count."""
    outcomes = model.outcomes or Outcomes()
    offered = getattr(model.legal, "shortcuts", None)
    shortcuts = offered if isinstance(offered, Shortcuts) and offered.step is model.step else None
    functions = (
        model.reset,
        model.step,
        model.terminal,
        model.legal or _every_action,
        model.observe or _the_state,
        model.player or _zero,
        model.valid or _any_row,
        model.finite.row if model.finite else _zero,
        outcomes.reset_probability or _certain_reset,
        outcomes.step_probability or _certain_step,
        _sampled_outcome if model.outcomes else _fresh_key,
        shortcuts.draw if shortcuts else _no_draw,
        shortcuts.step_drawn if shortcuts else _no_step,
    )
    counts = constant(outcomes.per_reset), constant(outcomes.per_step), constant(shortcuts is not None)
    return Rules(model.params, *counts, *map(prepare, functions))


def fault_messages(model: Model) -> dict[int, str]:
    return _CONTRACT_FAULTS | dict(enumerate(model.faults, 1))


def fault_error(model: Model, fault: int, where: str) -> ModelFault:
    return ModelFault(f"{model.name}, {where}: {fault_messages(model).get(fault, f'fault {fault}')}")


RESET = -1  # in place of an action


def start(rules: Rules, state: Row, low: int, high: int) -> int:
    """Write the first state of the episode with this key. Returns a fault, or 0."""
    chance, fault = rules.chance(rules, state, RESET, int(low), int(high), 0)
    fill(state, 0)
    rules.reset(rules.params, state, chance)
    return fault


def advance(rules: Rules, state: Row, action: int, low: int, high: int, step: int) -> tuple[float, int]:
    """Take step number `step` (from 1) in place. Returns the reward, and a fault or 0."""
    if rules.terminal(rules.params, state):
        return 0.0, 0
    return advance_live(rules, state, action, low, high, step)


def advance_live(rules: Rules, state: Row, action: int, low: int, high: int, step: int) -> tuple[float, int]:
    """`advance`, for a state that is known not to be terminal."""
    chance, fault = rules.chance(rules, state, int(action), int(low), int(high), random.clock_at(int(step)))
    if fault:
        return 0.0, fault
    return apply(rules, state, int(action), chance)


def apply(rules: Rules, state: Row, action: int, chance: Any) -> tuple[float, Any]:
    reward, fault = rules.step(rules.params, state, action, chance)
    return checked(reward, fault)


def checked(reward: Any, fault: Any) -> tuple[float, Any]:
    if not fault and not abs(reward) <= _LARGEST_REWARD:
        return 0.0, REWARD_NOT_FINITE
    return np.float64(reward), np.int64(fault)


def write_outcome(rules: Rules, state: Row, action: int, outcome: int, target: Row) -> tuple[float, Any]:
    """Write the state that one declared outcome of an action, or of RESET, leads to. Returns as `advance` does."""
    if action == RESET:
        fill(target, 0)
        rules.reset(rules.params, target, outcome)
        return 0.0, 0
    copy_row(state, target)
    return apply(rules, target, action, outcome)


def write_mask(rules: Rules, state: Row, mask: Row) -> None:
    fill(mask, 0)
    if not rules.terminal(rules.params, state):
        rules.legal(rules.params, state, mask)


def write_live_mask(rules: Rules, state: Row, mask: Row) -> None:
    fill(mask, 0)
    rules.legal(rules.params, state, mask)


def write_observation(rules: Rules, state: Row, observation: Row) -> None:
    fill(observation, 0)
    rules.observe(rules.params, state, observation)


def probability(rules: Rules, state: Row, action: int, outcome: int) -> float:
    if action == RESET:
        return np.float64(rules.reset_probability(rules.params, outcome))
    return np.float64(rules.step_probability(rules.params, state, action, outcome))


def count_outcomes(rules: Rules, action: int) -> int:
    return rules.outcomes_per_reset if action == RESET else rules.outcomes_per_step


def fill(row: Row, value: int) -> None:
    for index in range(len(row)):
        row[index] = value


def copy_row(source: Row, target: Row) -> None:
    for index in range(len(target)):
        target[index] = source[index]


def same_row(first: Row, second: Row) -> bool:
    same = True
    for index in range(len(first)):
        same &= first[index] == second[index]
    return same


def _sampled_outcome(rules: Rules, state: Row, action: int, low: int, high: int, clock: int) -> tuple[int, int]:
    """Invert the cumulative distribution, with the thresholds that `fastenv.tables` packs."""
    bits = random.draw(low, high, clock, random.OUTCOME)
    count, chosen, total, negative = count_outcomes(rules, action), 0, 0.0, False
    for outcome in range(count):
        share = probability(rules, state, action, outcome)
        if count <= _FEW_OUTCOMES:  # as a rule these are worked out before the loop over steps, and compared sooner
            reached = bits >= np.int64(random.threshold(total if (total >= 0) & (total < 1) else 1.0))
        else:
            reached = bits >= random.threshold(total)
        chosen = max(chosen, outcome * ((share > 0) & reached))  # with no branch
        negative |= share < 0
        total += share
    return chosen, 0 if math.fabs(total - 1) <= PROBABILITY_TOLERANCE and not negative else BAD_PROBABILITIES


# Within a whole kernel, LLVM makes the loop over many outcomes several times slower.
_sampled_outcome.optimised_alone = True  # type: ignore[attr-defined]


def _fresh_key(rules: Rules, state: Row, action: int, low: int, high: int, clock: int) -> tuple[random.Key, int]:
    first = random.draw(low, high, clock, random.OUTCOME)
    return random.Key(first, random.draw(high, low, clock, random.OUTCOME)), 0


def _every_action(params: Any, state: Row, mask: Row) -> None:
    fill(mask, 1)


def _no_draw(params: Any, state: Row, bits: int) -> int:
    return -1


def _no_step(params: Any, state: Row, action: int, chance: Any) -> tuple[float, int]:
    return 0.0, 0


def _the_state(params: Any, state: Row, observation: Row) -> None:
    copy_row(state, observation)


def _zero(params: Any, state: Row) -> int:
    return 0


def _any_row(params: Any, state: Row) -> bool:
    return True


def _certain_reset(params: Any, outcome: int) -> float:
    return 1.0


def _certain_step(params: Any, state: Row, action: int, outcome: int) -> float:
    return 1.0
