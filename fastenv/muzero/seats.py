"""Games in progress, and those who can play them: an agent, UCT or chance."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from fastenv import batch, checks, extras, mcts
from fastenv.model import Model
from fastenv.muzero.game import MuZeroGame
from fastenv.muzero.game_vector import GameVectorEnv
from fastenv.muzero.task import Task
from fastenv.vector import VectorEnv

BASELINES = ("random", "uct")
UCT_SIMULATIONS = 1000
_MOST_MODEL_ENVS, _MOST_GAME_ENVS = 1024, 16
Rows = NDArray[np.intp]
Chooser = Callable[[Rows], NDArray[Any]]


def contestants(given: Sequence[Any], source: Any) -> tuple[list[Any], Any]:
    """Agents or the names of baselines, from those or from runs' folders, and the game that they will play."""
    if source is None:
        source = next((each.model for each in given if getattr(each, "model", None) is not None), None)
    if source is None:
        raise TypeError("pass the game to play as well: only an agent that was trained on a model knows its own")
    players = []
    for each in given:
        if isinstance(each, os.PathLike) or (isinstance(each, str) and each not in BASELINES):
            if not Path(each).is_dir():
                raise ValueError(f"{str(each)!r} is no player: give {', '.join(BASELINES)} or the folder of a run")
            each = extras.require("fastenv.muzero.agent", "muzero", "a saved agent").Agent.load(each, source)
        elif not isinstance(each, str) and not hasattr(each, "record"):
            raise TypeError(f"a player must be an Agent, {', '.join(map(repr, BASELINES))} or a folder, not {each!r}")
        players.append(each)
    return players, source


class Table:
    """Up to `count` games. One that ends stays as it is, to be looked at, until `restart`.

    The frames to skip and the time limit are, unless given, those that the first agent was trained with.
    """

    def __init__(self, source: Any, count: int, players: Sequence[Any], seed: int | None, **options: Any) -> None:
        settings = [each.settings for each in players if not isinstance(each, str)]
        self.rules = {name: options.get(name) for name in ("frame_skip", "max_episode_steps")}
        if settings:
            self.rules |= {name: getattr(settings[0], name) for name, value in self.rules.items() if value is None}
        options |= self.rules
        self.model = source if isinstance(source, Model) else None
        self.envs: Any
        self.action_names: Sequence[str]
        if self.model is None:
            mode = AutoresetMode.DISABLED
            self.envs = envs = GameVectorEnv(source, min(count, _MOST_GAME_ENVS), autoreset_mode=mode, **options)
            seen, actions = envs.single_observation_space, envs.action_names
            self.task, self.action_names = Task.of_spaces(envs.name, seen, len(actions), envs.num_players), actions
        else:
            self.task, self.action_names = Task.of_model(self.model), self.model.action_names
            self.envs = _model_envs(self.model, min(count, _MOST_MODEL_ENVS), options)
        self.count, self.chance = self.envs.num_envs, np.random.default_rng(checks.seed_or_entropy(seed))
        self._depth = max((each.history for each in settings), default=1) - 1
        self.ages = np.zeros(self.count, np.int64)

    def start(self) -> None:
        self._arrive(*self.envs.reset(seed=self._seed()))
        self._history = np.repeat(self.observations[:, None], self._depth, axis=1)

    def step(self, actions: NDArray[Any]) -> tuple[NDArray[np.float32], NDArray[np.bool_], NDArray[np.bool_]]:
        """The movers' rewards, which games have ended, and which of those were cut short."""
        if self._depth:
            self._history = np.concatenate((self._history[:, 1:], self.observations[:, None]), axis=1)
        had_moves = self.masks.any(axis=1)  # a model may start with none
        observations, rewards, terminated, truncated, info = self.envs.step(np.maximum(actions, 0))
        self._arrive(observations, info)
        self.ages += had_moves
        # A dead end ends an episode, as it does in self-play and in a search.
        terminated = terminated | ~had_moves | ~(self.masks.any(axis=1) | truncated)
        return rewards * had_moves, terminated | truncated, truncated & ~terminated

    def restart(self, ended: NDArray[np.bool_]) -> None:
        self._arrive(*self.envs.reset(options={"reset_mask": ended}))
        self._history[ended], self.ages[ended] = self.observations[ended, None], 0

    def close(self) -> None:
        self.envs.close()

    def random_actions(self, rows: Rows) -> NDArray[np.intp]:
        return (self.chance.random((len(rows), self.task.num_actions)) + self.masks[rows]).argmax(axis=1)

    def chooser(self, player: Any, simulations: int | None) -> Chooser:
        """A function from some of the games to the player's moves in them."""
        if simulations is not None:
            simulations = checks.whole_number("simulations", simulations, 1)
        if player == "random":
            return self.random_actions
        if player != "uct" and (differences := player.task.differences(self.task)):
            raise ValueError(f"{player} is for another game: it has {'; '.join(differences)}")
        if player != "uct" and player.model is None:
            return lambda rows: player.act(
                self.observations[rows], self.masks[rows], history=self._history[rows], simulations=simulations
            )
        if (model := self.model) is None:
            raise TypeError(
                f"{player} needs the states of a fastenv.Model, and {self.task.name} is a game without them"
            )
        if player == "uct":
            options: dict[str, Any] = {"simulations": simulations or UCT_SIMULATIONS, "progress": False}
            return lambda rows: mcts.search(model, self.states[rows], seed=self._seed(), **options).action
        agent = player.on(model)
        return lambda rows: agent.act(self.states[rows], simulations=simulations)

    def _seed(self) -> int:
        return int(self.chance.integers(2**62))

    def _arrive(self, observations: NDArray[Any], info: dict[str, Any]) -> None:
        self.observations, self.masks = observations, info["action_mask"] != 0
        if self.model is None:
            self.players = info["player"]
        else:
            self.states = self.envs.states
            self.players = batch.player(self.model, self.states)


def _model_envs(model: Model, count: int, options: dict[str, Any]) -> VectorEnv:
    if options["frame_skip"] not in (None, 1):
        raise ValueError(f"frame_skip is for games and environments, and {model.name} is a model")
    limit = options["max_episode_steps"]
    if limit is None:  # a player that walks in circles must not hold up the match for ever
        limit = model.max_episode_steps or MuZeroGame.max_episode_steps
    return VectorEnv(model, count, max_episode_steps=limit, autoreset_mode=AutoresetMode.DISABLED, render_mode="ansi")
