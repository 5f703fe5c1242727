"""Games that advance together, a move a round, and what they leave for the replay."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from fastenv import batch, checks, mcts
from fastenv.model import Model
from fastenv.muzero.frames import Frames
from fastenv.muzero.game_vector import vector_env
from fastenv.muzero.replay import Positions
from fastenv.muzero.settings import Settings
from fastenv.muzero.targets import CUT, ENDS, OTHER_PLAYER, SAME_PLAYER
from fastenv.muzero.task import Task
from fastenv.vector import VectorEnv

_MOST_FRESH_STARTS = 100


def task_of(source: Any) -> Task:
    if isinstance(source, Model):
        return Task.of_model(source)
    with vector_env(source, 1, workers=0) as envs:
        return Task.of_spaces(envs.name, envs.single_observation_space, len(envs.action_names), envs.num_players)


def open_games(source: Any, settings: Settings) -> gymnasium.vector.VectorEnv:
    count, limit = settings.num_envs, settings.max_episode_steps
    if isinstance(source, Model):
        return VectorEnv(source, count, max_episode_steps=limit, autoreset_mode=AutoresetMode.SAME_STEP)
    return vector_env(source, count, frame_skip=settings.frame_skip, max_episode_steps=limit, workers=settings.workers)


def search_value(found: mcts.Found) -> NDArray[np.float32]:
    """The mean of Q under the improved policy. The root's own mean would count the bad moves that were only tried."""
    tried = found.visits > 0
    weights = np.where(tried, found.policy + 1e-12, 0)
    return (weights * np.where(tried, found.q, 0)).sum(axis=1) / weights.sum(axis=1)


class SelfPlay:
    """Games differ in how often they move at random, so some are near the policy's best and some stray far."""

    def __init__(self, envs: Any, settings: Settings, frames: Frames, chance: np.random.Generator) -> None:
        self._envs, self._frames, self._chance, count = envs, frames, chance, settings.num_envs
        self._model = envs.model if isinstance(envs, VectorEnv) else None
        self._keeps_states = not settings.learns_dynamics
        self._epsilon = settings.exploration * ((np.arange(count) + 0.5) / count) ** 3
        self._reported = np.arange(count) <= (count - 1) // 4
        self._ages, self._returns = np.zeros(count, np.int32), np.zeros(count)
        self._stack = np.zeros((count, settings.history, *frames.shape), frames.dtype)
        observations, info = envs.reset(seed=int(chance.integers(2**31)))
        self._arrive(observations, info, np.ones(count, np.bool_))

    def play(self, found: mcts.Found) -> tuple[dict[str, NDArray[Any]], NDArray[np.float64], NDArray[np.int32]]:
        """One move of each game, after this search of `positions`.

        Returns the round for the replay, and the returns and lengths of the episodes that ended in the
        quarter of the games that explores least.
        """
        before, movers, ages = self.positions, self._players, self._ages
        random = (self._chance.random(before.mask.shape) + before.mask).argmax(axis=1)
        explored = (self._chance.random(len(ages)) < self._epsilon) & (random != found.action)
        action = np.where(explored, random, found.action)
        observations, reward, terminated, truncated, info = self._envs.step(action)
        checks.refuse_where(~np.isfinite(reward), "the reward of game ", reward, "it must be finite")
        terminated = terminated | self._arrive(observations, info, terminated | truncated)
        ended = terminated | truncated
        turn = np.where(self._players == movers, SAME_PLAYER, OTHER_PLAYER)
        returns = self._returns + np.where(movers == 0, reward, -reward)
        self._ages, self._returns = np.where(ended, 0, ages + 1), np.where(ended, 0, returns)
        record = {
            "frame": before.frames[:, -1],
            "mask": before.mask,
            "state": before.state,
            "age": ages,
            "action": action,
            "reward": reward,
            "sequel": np.where(terminated, ENDS, np.where(truncated, CUT, turn)),
            "explored": explored,
            "policy": found.policy,
            "value": search_value(found),
        }
        return record, returns[ended & self._reported], ages[ended & self._reported] + 1

    def _arrive(self, observations: NDArray[Any], info: dict[str, Any], fresh: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Returns which episodes came to a dead end. That ends them, as it does in a search."""
        stuck = ~info["action_mask"].any(axis=1)
        for _ in range(_MOST_FRESH_STARTS):
            if (movable := info["action_mask"].any(axis=1)).all():
                break
            observations, info = self._envs.reset(options={"reset_mask": ~movable})
        else:
            raise ValueError("no action is legal at the start of an episode, so there is nothing to learn")
        if self._model is not None:  # a game's are checked already
            self._frames.checked("observations", observations)
        frame = self._frames.of(observations).astype(self._frames.dtype, copy=False)[:, None]
        self._stack = np.concatenate((self._stack[:, 1:], frame), axis=1)
        if self._stack.shape[1] > 1:
            self._stack[fresh | stuck] = frame[fresh | stuck]
        states = np.zeros((len(frame), 0), np.int8) if self._model is None else self._envs.states
        self._players = info["player"] if self._model is None else batch.player(self._model, states)
        self.positions = Positions(
            self._stack, info["action_mask"] != 0, states[:, : None if self._keeps_states else 0]
        )
        return stuck & ~fresh
