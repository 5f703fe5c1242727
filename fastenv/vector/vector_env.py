"""Many environments of one model as a Gymnasium VectorEnv."""

import copy as copying
from collections.abc import Sequence
from typing import Any

import gymnasium
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from fastenv import backend, checks, conventions, cuda
from fastenv.model import Model
from fastenv.vector import frame, rendering
from fastenv.vector.engine import Engine

_MODES = {
    AutoresetMode.NEXT_STEP: frame.NEXT_STEP,
    AutoresetMode.SAME_STEP: frame.SAME_STEP,
    AutoresetMode.DISABLED: frame.DISABLED,
}


class VectorEnv(gymnasium.vector.VectorEnv):
    """`num_envs` environments, stepped by one kernel call. `info["action_mask"]` holds the legal actions.

    `max_episode_steps` defaults to the model's limit, and −1 lifts it. With `copy=False`, every call
    returns the same arrays and overwrites them. Bad input or a fault leaves every environment as it was.
    A long step is shared among at most `threads` threads, by default one for each core.

    With `device="cuda"` the environments and the results stay on the GPU. `arrays` then says whose arrays
    the results are: "torch", "cupy" or "jax". By default they offer DLPack and the CUDA array interface.
    """

    def __init__(
        self,
        model: Model,
        num_envs: int = 1,
        *,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        copy: bool = True,
        render_mode: str | None = None,
        device: str = "cpu",
        arrays: str | None = None,
        threads: int | None = None,
    ) -> None:
        backend.rules(model)
        self.model, self.render_mode, self.copy = model, render_mode, copy
        self.autoreset_mode = conventions.autoreset_mode(autoreset_mode)
        self.metadata = {**rendering.metadata(model, render_mode), "autoreset_mode": self.autoreset_mode}
        self.max_episode_steps = model.time_limit(max_episode_steps)
        self._on_gpu, self.device = cuda.uses_gpu(device), str(device)
        arguments = model, num_envs, self.max_episode_steps, _MODES[self.autoreset_mode], copy
        if self._on_gpu:
            from fastenv.vector.on_gpu import GpuEngine

            self._engine: Any = GpuEngine(*arguments, arrays)
        elif arrays is None:
            self._engine = Engine(*arguments, threads)
        else:
            raise ValueError(f"arrays={arrays!r} is for the device cuda: on the CPU the results are NumPy's")
        self._same_step = self.autoreset_mode is AutoresetMode.SAME_STEP
        self.num_envs = self._engine.count
        self.single_observation_space = copying.deepcopy(model.observation_space)
        self.single_action_space = spaces.Discrete(model.num_actions)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    @property
    def states(self) -> NDArray[Any]:
        """A copy of the (num_envs, width) states, for `fastenv.batch`."""
        return self._engine.states

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray[Any], dict[str, Any]]:
        """An integer seeds environment i with `seed + i`. `options={"reset_mask": mask}` resets only some."""
        results = None
        if self._on_gpu and seed is None and options:
            results = self._engine.reset_in_place(options.get("reset_mask"))
        if results is None:
            if seed is None and not self._engine.started:
                seed = checks.seed_or_entropy(None)  # so that `np_random_seed` repeats the episodes
            seeding = None if seed is None else conventions.seeds(seed, self.num_envs)
            chosen = conventions.chosen(options, self.num_envs) if options else None
            results = self._engine.reset(seeding, chosen)
            if seeding and seeding[0][0] and (chosen is None or chosen[0]):
                super().reset(seed=int(seeding[1][0]))
        return results.observations, {"action_mask": results.masks, "_action_mask": results.has_mask}

    def step(self, actions: Any) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any], NDArray[Any], dict[str, Any]]:
        if self._same_step:
            return self._step_and_reset(actions)
        observations, rewards, terminated, truncated, masks, has_mask = self._engine.step(actions)
        return observations, rewards, terminated, truncated, {"action_mask": masks, "_action_mask": has_mask}

    def render(self) -> tuple[Any, ...]:
        return rendering.frames(self._engine, self.render_mode)

    def _step_and_reset(self, actions: Any) -> Any:
        results = self._engine.step(actions)
        *main, masks, has_mask, final, final_masks, has_final, has_final_info, has_final_mask = results
        info: dict[str, Any] = {"action_mask": masks, "_action_mask": has_mask}
        if self._on_gpu or has_final[has_final.argmax()]:  # several times faster than `any`
            info["final_obs"], info["_final_obs"] = final, has_final
            info["final_info"] = {"action_mask": final_masks, "_action_mask": has_final_mask}
            info["_final_info"] = has_final_info
        return *main, info
