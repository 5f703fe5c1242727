"""How the direct player picks an action: uniformly among the legal ones, or with the user's function."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv import checks
from fastenv.backend.masks import random_action, uniform_legal
from fastenv.backend.simd import record
from fastenv.backend.snapshot import Snapshot
from fastenv.model import Model, random
from fastenv.model import rules as contract
from fastenv.model.rules import Rules

BAD_ACTION = -100


class Chooser(NamedTuple):
    choose: Callable[..., tuple[int, int]]  # returns an action, and a fault or 0
    policy: Any
    arguments: tuple[Any, ...]
    observation: NDArray[Any]
    desk: Any  # a record with a `mask`, whose length the compiler then knows
    shown_mask: NDArray[np.int8]  # a read-only view of it, since the answer is checked against it


def snapshot_of(policy: Callable[..., Any], arguments: Any) -> Snapshot:
    if not isinstance(arguments, tuple):
        raise TypeError(f"policy_args must be a tuple, such as (weights,), not a {type(arguments).__name__}")
    snapshot = Snapshot(policy)
    try:
        inspect.signature(snapshot.function).bind("observation", "mask", "chance", *arguments)
    except TypeError as error:
        extra = f" and {len(arguments)} more from policy_args" * bool(arguments)
        raise TypeError(f"a policy function takes (observation, mask, chance){extra}: {error}") from None
    return snapshot


def chooser(model: Model, policy: Any, arguments: tuple[Any, ...]) -> Chooser:
    desk = record(mask=(np.int8, (model.num_actions,)))
    shown = desk.mask.view()
    shown.flags.writeable = False
    observation = np.zeros(0 if policy is None else model.observation_size, model.observation_space.dtype)
    return Chooser(_uniformly if policy is None else _by_policy, policy, arguments, observation, desk, shown)


def checking_its_answer(policy: Callable[..., Any]) -> Callable[..., Any]:
    """In plain Python, a policy can return anything."""
    return lambda *arguments: checks.real_number("the policy's action", policy(*arguments))


def bad_action_error(model: Model, walk: Any, mask: NDArray[np.int8], where: str) -> ValueError:
    if 0 <= walk["answer"] < model.num_actions and walk["answer"] == int(walk["answer"]):
        name, legal = model.action_names[int(walk["answer"])], np.array2string(mask.nonzero()[0], threshold=20)
        reason = f" ({name}), which is not legal in state {walk['state']}: choose where the mask is 1, here {legal}"
    else:
        reason = f", but an action is an integer from 0 to {model.num_actions - 1}"
    return ValueError(f"{model.name}, {where}: the policy chose {walk['answer']:.17g}{reason}")


def _uniformly(rules: Rules, chooser: Chooser, walk: Any, low: int, high: int, clock: int) -> tuple[int, int]:
    action = random_action(rules, walk["state"], chooser.desk.mask, random.draw(low, high, clock, random.ACTION))
    return action, contract.DEAD_END if action < 0 else 0


def _by_policy(rules: Rules, chooser: Chooser, walk: Any, low: int, high: int, clock: int) -> tuple[int, int]:
    mask = chooser.desk.mask
    contract.write_live_mask(rules, walk["state"], mask)
    if uniform_legal(mask, 0) < 0:
        return 0, contract.DEAD_END
    contract.write_observation(rules, walk["state"], chooser.observation)
    chance = random.Key(random.draw(low, high, clock, random.ACTION), random.draw(high, low, clock, random.ACTION))
    answer = chooser.policy(chooser.observation, chooser.shown_mask, chance, *chooser.arguments)
    if 0 <= answer < len(mask) and answer == np.int64(answer) and mask[np.int64(answer)]:
        return np.int64(answer), 0  # type: ignore[return-value]
    walk["answer"] = answer
    return 0, BAD_ACTION
