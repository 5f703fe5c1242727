"""Many GologGym environments, on the compiled model."""

import dataclasses
import functools
import threading
from collections.abc import Sequence
from typing import Any, Self

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.vector.utils import batch_space

from fastenv import checks, conventions
from fastenv.backend.forking import make_lock
from fastenv.golog.model import Conventions
from fastenv.golog.python.callbacks import Callback, Callbacks, time_limit
from fastenv.golog.python.lower import compiled_model
from fastenv.golog.python.state import GologAction, GologState
from fastenv.gologgym.env import GologGymEnv
from fastenv.gologgym.versions import VERSIONS, Slots
from fastenv.model import Model
from fastenv.model.pickling import HoldsCallbacks
from fastenv.vector import VectorEnv


def make_vector(
    num_envs: int,
    initial_state: GologState,
    goal_function: Callback,
    actions: Sequence[GologAction] | None = None,
    reward_function: Callback | None = None,
    terminal_condition: Callback | None = None,
    time_constraint: float | None = None,
    *,
    version: int = 0,
    max_episode_steps: int | None = None,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    copy: bool = True,
    render_mode: str | None = None,
) -> gymnasium.vector.VectorEnv:
    """Callbacks that cannot be compiled get a state object for each environment, so they may keep anything in it."""
    variant = VERSIONS[checks.whole_number("version", version, 0, len(VERSIONS) - 1)]
    callbacks = Callbacks.of(initial_state, goal_function, actions, reward_function, terminal_condition)
    num_envs = checks.whole_number("num_envs", num_envs, 1)
    limits = time_limit(time_constraint), time_limit(None if max_episode_steps == -1 else max_episode_steps)
    limit = min(filter(None, limits), default=None)
    rules = Conventions(variant.illegal_reward, limit, variant.row_per_fluent, as_gologgym=True)
    slots = Slots(callbacks) if variant.slots else None
    compiled = _with_illegal_action(callbacks) if slots and slots.has_gaps else callbacks
    model = compiled_model(f"Golog-v{version}", compiled, rules)
    options: dict[str, Any] = {"autoreset_mode": conventions.autoreset_mode(autoreset_mode), "copy": copy}
    if model is None:
        domain = callbacks.initial_state, goal_function, callbacks.actions, reward_function, terminal_condition, limit
        make = functools.partial(_EnvWithMasks, *domain, version=version, render_mode=render_mode)
        return _UncompiledVectorEnv([make] * num_envs, **options)
    if slots is not None:
        return _VectorEnvWithSlots(model, num_envs, slots, render_mode=render_mode, **options)
    return _CompiledVectorEnv(model, num_envs, render_mode=render_mode, **options)


def _with_illegal_action(callbacks: Callbacks) -> Callbacks:
    """One more ground action, for `Slots.nowhere`."""
    return dataclasses.replace(callbacks, actions=[*callbacks.actions, GologAction("nothing", _never, _never)])


def _never(state: GologState) -> bool:
    return False


class _UncompiledVectorEnv(HoldsCallbacks, SyncVectorEnv):
    """With the compiled one's checks. SyncVectorEnv would step some environments before it met a bad action."""

    __slots__ = ("_lock",)  # so that it is not pickled
    _lock: threading.RLock
    _masks: Any = None

    def __new__(cls, *_: Any, **__: Any) -> Self:
        envs = super().__new__(cls)
        envs._lock = make_lock()
        return envs

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        seeded, seeds = conventions.seeds(seed, self.num_envs)
        chosen = conventions.chosen(options, self.num_envs)
        with self._lock:
            if self._masks is None and not chosen.all():
                raise ResetNeeded("the first reset must reset every environment")
            if chosen.any():
                own = [int(each) if given else None for each, given in zip(seeds, seeded, strict=True)]
                info = super().reset(seed=own, options={"reset_mask": chosen})[1]
                self._masks = np.where(chosen[:, None], info["action_mask"], 0 if chosen.all() else self._masks)
            observations = np.array(self._env_obs)
            return observations, {"action_mask": self._masks.copy(), "_action_mask": np.ones_like(chosen)}

    def step(self, actions: Any) -> Any:
        first: Any = self.envs[0]
        if first._slots is None:
            actions = checks.action_array("actions", actions, self.num_envs, len(first.action_arg_combinations))
        else:
            first._slots.numbers(actions, (self.num_envs,))
        with self._lock:
            if self._masks is None:
                raise ResetNeeded("call reset() before step()")
            if self.autoreset_mode is AutoresetMode.DISABLED and self._autoreset_envs.any():
                raise conventions.reset_needed(self._autoreset_envs)
            results = super().step(actions)
            self._masks = results[4]["action_mask"].copy()
            return results


class _CompiledVectorEnv(HoldsCallbacks, VectorEnv):
    """`gymnasium.make_vec` leaves the callbacks in its `spec`."""


class _VectorEnvWithSlots(_CompiledVectorEnv):
    def __init__(self, model: Model, num_envs: int, slots: Slots, **options: Any) -> None:
        super().__init__(model, num_envs, **options)
        self._slots = slots
        self.single_action_space, self.action_space = slots.space, batch_space(slots.space, self.num_envs)

    def reset(self, **arguments: Any) -> Any:
        observations, info = super().reset(**arguments)
        return observations, self._trimmed(info)

    def step(self, actions: Any) -> Any:
        *results, info = super().step(self._slots.numbers(actions, (self.num_envs,)))
        return *results, self._trimmed(info)

    def _trimmed(self, info: dict[str, Any]) -> dict[str, Any]:
        for each in (info, info.get("final_info", {})):
            if "action_mask" in each:
                each["action_mask"] = each["action_mask"][:, : self._slots.nowhere]
        return info


class _EnvWithMasks(GologGymEnv):
    def reset(self, **arguments: Any) -> Any:
        return super().reset(**arguments)[0], {"action_mask": self.action_masks().view(np.int8)}

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, _ = super().step(action)
        mask = np.zeros(len(self.action_arg_combinations), np.int8) if terminated else self.action_masks().view(np.int8)
        return observation, reward, terminated, truncated, {"action_mask": mask}
