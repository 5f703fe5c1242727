"""A Gymnasium VectorEnv as the VecEnv of Stable-Baselines3."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from fastenv import conventions, extras
from fastenv.adapters.sb3_spaces import Actions, Observations

if TYPE_CHECKING:
    from stable_baselines3.common import vec_env
    from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices
else:
    vec_env = extras.require("stable_baselines3.common.vec_env", "sb3", "fastenv.adapters.sb3")

__all__ = ["VecEnv"]

# These reach SB3 in other ways. A mask in every dict would take longer than the step itself.
_OWN_KEYS = frozenset(["action_mask", "_action_mask", "final_obs", "_final_obs", "final_info", "_final_info"])


class VecEnv(vec_env.VecEnv):
    """Steps `envs` with one call, in any autoreset mode. `action_masks()` serves MaskablePPO."""

    def __init__(self, envs: gymnasium.vector.VectorEnv) -> None:
        if not isinstance(envs, gymnasium.vector.VectorEnv):
            raise TypeError(
                f"envs must be a Gymnasium VectorEnv, not {envs!r}: use gymnasium.make_vec or fastenv.VectorEnv"
            )
        conventions.require_host_arrays(envs, "Stable-Baselines3")
        self.vector_env = envs
        self._resets_itself = conventions.autoreset_mode_of(envs) is AutoresetMode.SAME_STEP
        self._observations = Observations(envs.single_observation_space)
        self._actions = Actions(envs.single_action_space)
        self._all, self._blanks = np.arange(envs.num_envs), [{"TimeLimit.truncated": False}] * envs.num_envs
        self._chosen: Any = None
        self._masks: Any = None
        self._started = self._trusts_reset_mask = False
        super().__init__(envs.num_envs, self._observations.space, self._actions.space)
        self.metadata = {**envs.metadata, **self.metadata}

    def reset(self) -> Any:
        if any(options != self._options[0] for options in self._options):
            raise ValueError("a VectorEnv is reset as a whole, so set_options must give all the same options")
        observations, info = self.vector_env.reset(seed=self._seeds[0], options=dict(self._options[0]) or None)
        self._reset_seeds()
        self._reset_options()
        self._started, self._masks = True, info.get("action_mask")
        self.reset_infos = [{} for _ in range(self.num_envs)]
        _spread(info, self._all, self.reset_infos)
        return self._observations.converted(observations)

    def step_async(self, actions: NDArray[Any]) -> None:
        self._chosen = self._actions.converted(actions)

    def step_wait(self) -> tuple[Any, NDArray[np.float32], NDArray[np.bool_], list[dict[str, Any]]]:
        raw, rewards, terminated, truncated, info = self.vector_env.step(self._chosen)
        observations, rewards = self._observations.converted(raw), np.array(rewards, np.float32)
        dones, self._masks = terminated | truncated, info.get("action_mask")
        infos: list[dict[str, Any]] = list(map(dict.copy, self._blanks))
        ended = dones.nonzero()[0]
        if not _OWN_KEYS.issuperset(info):
            _spread(info, self._all[~dones] if self._resets_itself and len(ended) else self._all, infos)
        if len(ended):
            finals = self._observations.each_of(info["final_obs"] if self._resets_itself else raw, ended)
            for row, final, is_terminal in zip(ended.tolist(), finals, terminated[ended].tolist(), strict=True):
                infos[row]["TimeLimit.truncated"], infos[row]["terminal_observation"] = not is_terminal, final
                self.reset_infos[row] = {}
            if self._resets_itself:
                _spread(info.get("final_info", {}), ended, infos)
                # Gymnasium's RecordEpisodeStatistics reports beside the reset's info.
                _spread({key: info[key] for key in ("episode", "_episode") if key in info}, ended, infos)
            else:
                observations, info = self._reset_ended(dones, observations)
            _spread(info, ended, self.reset_infos)
        return observations, rewards, dones, infos

    def action_masks(self) -> NDArray[np.bool_]:
        """(num_envs, actions): those that are legal now, or all if the environments do not say."""
        if not isinstance(self.action_space, spaces.Discrete):
            raise TypeError(
                f"masks need Discrete actions, not {self.vector_env.single_action_space}: "
                "of the GologGym ids, use Golog-v0 or Golog-v4"
            )
        if not self._started:
            raise ResetNeeded("call reset() before asking for masks")
        shape = self.num_envs, int(self.action_space.n)
        return np.ones(shape, np.bool_) if self._masks is None else np.array(self._masks, np.bool_)

    def close(self) -> None:
        self.vector_env.close()

    def get_images(self) -> Sequence[NDArray[Any] | None]:
        return self.env_method("render") if self.render_mode == "rgb_array" else [None] * self.num_envs

    def get_attr(self, attr_name: str, indices: "VecEnvIndices" = None) -> list[Any]:
        """The environments share the VectorEnv's attributes."""
        owner = self if attr_name == "action_masks" else self._owner(attr_name)
        return [getattr(owner, attr_name)] * len(self._rows(indices))

    def set_attr(self, attr_name: str, value: Any, indices: "VecEnvIndices" = None) -> None:
        self._require_all(f"set {attr_name}", indices)
        setattr(self._owner(attr_name), attr_name, value)

    def env_method(self, method_name: str, *arguments: Any, indices: "VecEnvIndices" = None, **named: Any) -> list[Any]:
        """`action_masks` and `render` answer for each environment. Any other method is the VectorEnv's, called once."""
        if method_name in ("action_masks", "render"):
            answers: Any = self.action_masks() if method_name == "action_masks" else self.vector_env.render()
            answers = [None] * self.num_envs if answers is None else answers
            return list(answers) if indices is None else [answers[row] for row in self._rows(indices)]
        method = getattr(self._owner(method_name), method_name)
        self._require_all(f"call {method_name}", indices)
        return [method(*arguments, **named)] * self.num_envs

    def env_is_wrapped(self, wrapper_class: type[Any], indices: "VecEnvIndices" = None) -> list[bool]:
        return [any(isinstance(layer, wrapper_class) for layer in self._layers())] * len(self._rows(indices))

    def _reset_ended(self, dones: NDArray[np.bool_], before: Any) -> tuple[Any, dict[str, Any]]:
        masks = None if self._masks is None else np.array(self._masks)
        raw, info = self.vector_env.reset(options={"reset_mask": dones.copy()})
        observations = self._observations.converted(raw)
        if not self._trusts_reset_mask and not dones.all():
            pairs = zip(_arrays(before), _arrays(observations), strict=True)
            if not all(np.array_equal(old[~dones], new[~dones], equal_nan=True) for old, new in pairs):
                raise ValueError(
                    f"{self.vector_env} ignores reset_mask, and so cannot be reset one environment at a time: "
                    "make it with autoreset_mode=AutoresetMode.SAME_STEP"
                )
            self._trusts_reset_mask = True
        if masks is not None:
            # Gymnasium's own VectorEnvs report only on the environments that they reset.
            masks[dones] = info["action_mask"][dones]
            self._masks = masks
        return observations, info

    def _layers(self) -> list[Any]:
        layers: list[Any] = [self.vector_env]
        while isinstance(layers[-1], gymnasium.vector.VectorWrapper):
            layers.append(layers[-1].env)
        return layers

    def _owner(self, name: str) -> Any:
        return next((layer for layer in self._layers() if hasattr(layer, name)), self.vector_env.unwrapped)

    def _rows(self, indices: "VecEnvIndices") -> list[int]:
        chosen = [indices] if isinstance(indices, np.integer) else self._get_indices(indices)
        return [range(self.num_envs)[row] for row in chosen]

    def _require_all(self, deed: str, indices: "VecEnvIndices") -> None:
        if len(set(self._rows(indices))) != self.num_envs:
            raise ValueError(f"cannot {deed} for indices {indices} alone: the environments are one VectorEnv")


def _spread(info: dict[str, Any], rows: NDArray[np.intp], infos: Any) -> None:
    """Copy a batch's info into those rows' dicts. A key with an underscore says which rows have the key without."""
    for key, values in info.items():
        if key in _OWN_KEYS or (key.startswith("_") and key[1:] in info):
            continue
        present = info.get(f"_{key}")
        having = rows if present is None else rows[np.asarray(present, np.bool_)[rows]]
        places = having.tolist()
        if isinstance(values, dict):
            inner: dict[int, Any] = {row: {} for row in places}
            _spread(values, having, inner)
            each: Any = inner.values()
        else:
            each = values[having] if isinstance(values, np.ndarray) else [values[row] for row in places]
        for row, value in zip(places, each, strict=True):
            infos[row][key] = value


def _arrays(batch: Any) -> list[NDArray[Any]]:
    return list(batch.values()) if isinstance(batch, dict) else [batch]
