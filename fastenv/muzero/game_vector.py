"""Many copies of a MuZeroGame as a Gymnasium VectorEnv."""

import contextlib
import functools
import itertools
import os
import time
import warnings
from collections.abc import Sequence
from typing import Any

import cloudpickle
import gymnasium
import numpy as np
from gymnasium.error import ClosedEnvironmentError, ResetNeeded
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from fastenv import checks, conventions
from fastenv.backend.threads import thread_count
from fastenv.model.pickling import pickled
from fastenv.muzero.env_game import game_of
from fastenv.muzero.game import GameError, MuZeroGame
from fastenv.muzero.game_batch import RESET, WAIT, Board, GameBatch, Layout, envs_from_recipe, fresh_envs, saved_envs
from fastenv.muzero.game_env import METHODS, GameEnv, fresh_instance
from fastenv.muzero.game_workers import Workers

MOST_GAMES = 2**20
MOST_WORKERS = 1024
_SECONDS_PER_WORKER = 1e-3  # of each step; with less to do, a worker would take thousands of steps to repay its start
_TRIAL_STEPS, _TRIAL_SECONDS = 9, 0.05


class GameVectorEnv(gymnasium.vector.VectorEnv):
    """`num_envs` fresh instances of anything that `as_game` takes. `info` holds `action_mask` and `player`.

    `workers` is a number of processes, or 0 to play in this one. By default a few timed steps decide.
    After an error or Ctrl-C the games are gone, with their processes, and `reset` starts new ones.
    """

    def __init__(
        self,
        game: Any,
        num_envs: int = 1,
        *,
        frame_skip: int | None = None,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        workers: int | None = None,
        render_mode: str | None = None,
    ) -> None:
        self._batch: GameBatch | Workers | None = None
        self.num_envs = checks.whole_number("num_envs", num_envs, 1, MOST_GAMES)
        self.autoreset_mode, self.render_mode = conventions.autoreset_mode(autoreset_mode), render_mode
        self.metadata = {**GameEnv.metadata, "autoreset_mode": self.autoreset_mode}
        if workers is not None:
            workers = min(checks.whole_number("workers", workers, 0, MOST_WORKERS), self.num_envs)
        original = game_of(game, own_limit=max_episode_steps is None)
        options: dict[str, Any] = {"frame_skip": frame_skip, "max_episode_steps": max_episode_steps}
        with GameEnv(fresh_instance(original), **options) as trial:
            self.workers = _workers_worth_starting(trial, self.num_envs) if workers is None else workers
        self.name, names = getattr(original, "name", type(original).__name__), trial.game.action_names
        self.action_names = tuple(map(str, range(trial.num_actions) if names is None else names))
        self.num_players, self.frame_skip = trial.num_players, trial.frame_skip
        self.max_episode_steps = trial.max_episode_steps
        self.single_observation_space, self.single_action_space = trial.observation_space, trial.action_space
        seen = trial.observation_space
        self._layout = Layout(self.num_envs, seen.shape or (), np.dtype(seen.dtype), trial.num_actions)
        checks.require_memory(3 * self._layout.size, f"{self.num_envs:,} games", "use fewer")
        self.observation_space = batch_space(seen, self.num_envs)
        self.action_space = batch_space(trial.action_space, self.num_envs)
        self._labels = [original._label(method) for method in METHODS]
        options["observation_space"] = seen
        self._make: Any = functools.partial(fresh_envs, original, **options)
        if self.workers:
            self._prepare_for_workers(original, options, required=workers is not None)
        self._ended = np.zeros(self.num_envs, np.bool_)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray[Any], dict[str, Any]]:
        """An integer seeds game i with `seed + i`. `options={"reset_mask": mask}` resets only some."""
        if self.closed:
            raise ClosedEnvironmentError("these games have been closed")
        seeded, seeds = conventions.seeds(seed, self.num_envs)
        chosen = conventions.chosen(options, self.num_envs)
        given = {int(row): int(seeds[row]) for row in np.flatnonzero(seeded & chosen)}
        if 0 in given:
            super().reset(seed=given[0])
        if self._batch is None:
            if not chosen.all():
                raise ResetNeeded("the first reset must reset every environment")
            self._start([self._make] * max(self.workers, 1))
            # Copies of one environment would otherwise all draw the same numbers.
            given = {row: checks.seed_or_entropy(given.get(row)) for row in range(self.num_envs)}
        self._board.orders[:] = np.where(chosen, RESET, WAIT)
        self._each("play", given, False)
        self._ended &= ~chosen
        return self._board.observations.copy(), _info(self._board.masks, self._board.players)

    def step(self, actions: Any) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any], NDArray[Any], dict[str, Any]]:
        if self._batch is None:
            raise ResetNeeded("call reset() before step()")
        board, same_step = self._board, self.autoreset_mode is AutoresetMode.SAME_STEP
        board.orders[:] = checks.action_array("actions", actions, self.num_envs, self._layout.num_actions)
        if self.autoreset_mode is AutoresetMode.NEXT_STEP:
            board.orders[self._ended] = RESET
        elif not same_step and self._ended.any():
            raise conventions.reset_needed(self._ended)
        self._each("play", {}, same_step)
        self._ended = ended = board.terminated | board.truncated
        info = _info(board.masks, board.players)
        if same_step and ended.any():
            info["final_obs"], info["_final_obs"] = _only(ended, board.final_observations), ended.copy()
            info["final_info"], info["_final_info"] = _info(board.final_masks, board.final_players, ended), ended.copy()
        return board.observations.copy(), board.rewards.copy(), board.terminated.copy(), board.truncated.copy(), info

    def render(self) -> tuple[Any, ...]:
        if self._batch is None:
            raise ResetNeeded("call reset() before render()")
        return tuple(itertools.chain.from_iterable(self._each("render")))

    def close_extras(self, **kwargs: Any) -> None:
        batch, self._batch = self._batch, None
        if batch is not None:
            batch.close()

    def __enter__(self) -> "GameVectorEnv":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        fields = vars(self) | {"_batch": None, "_make": pickled(self._make), "_board": None}
        if self._batch is not None:
            saved = self._each("pickled")
            if problems := [each for each in saved if isinstance(each, str)]:
                raise TypeError(f"{self.name} cannot be pickled: {problems[0]}")
            fields |= {"_batch": saved, "_board": [array.copy() for array in self._board]}
        return fields

    def __setstate__(self, fields: dict[str, Any]) -> None:
        vars(self).update(fields, _batch=None, _make=cloudpickle.loads(fields["_make"]))
        if fields["_batch"] is not None:
            makers = [functools.partial(saved_envs, saved) for saved in fields["_batch"]]
            self._start([pickled(maker) for maker in makers] if self.workers else makers)
            array: Any
            for array, saved in zip(self._board, fields["_board"], strict=True):
                array[:] = saved

    def _prepare_for_workers(self, original: MuZeroGame, options: dict[str, Any], required: bool) -> None:
        try:
            self._make = pickled(functools.partial(envs_from_recipe, original._recipe(), **options))
        except Exception as error:
            problem = f"{self.name} cannot be sent to worker processes ({error})"
            if required:
                raise TypeError(f"{problem}: make it picklable, or pass workers=0") from error
            warnings.warn(f"{problem}, so its games take turns in this one", RuntimeWarning, stacklevel=3)
            self.workers = 0

    def _start(self, makers: list[Any]) -> None:
        self._board: Board
        if self.workers:
            bounds = [self.num_envs * part // self.workers for part in range(self.workers + 1)]
            shares = [range(first, last) for first, last in itertools.pairwise(bounds)]
            self._batch = workers = Workers(makers, shares, self._layout, self._labels)
            self._board = workers.board
        else:
            self._board = self._layout.board(bytearray(self._layout.size))
            self._batch = GameBatch(makers[0], range(self.num_envs), self._board)

    def _each(self, method: str, *arguments: Any) -> list[Any]:
        batch = self._batch
        try:
            if isinstance(batch, Workers):
                return batch.each(method, *arguments)
            return [getattr(batch, method)(*arguments)]
        except BaseException:
            if isinstance(batch, Workers):
                batch.kill()
            with contextlib.suppress(GameError):
                self.close_extras()
            raise


def _workers_worth_starting(trial: GameEnv, num_envs: int) -> int:
    most = min(thread_count(None), num_envs)
    if most < 2 or os.name != "posix":
        return 0
    times: list[float] = []
    ended = True
    while len(times) < _TRIAL_STEPS and sum(times) < _TRIAL_SECONDS:
        if ended:
            _, info = trial.reset()
        started = time.perf_counter()
        _, _, terminated, truncated, info = trial.step(int(info["action_mask"].argmax()))
        times.append(time.perf_counter() - started)
        ended = terminated or truncated
    worth = min(most, int(float(np.median(times)) * num_envs / _SECONDS_PER_WORKER))
    return worth if worth > 1 else 0


def _info(masks: NDArray[Any], players: NDArray[Any], ended: NDArray[np.bool_] | None = None) -> dict[str, Any]:
    if ended is None:
        masks, players, present = masks.copy(), players.copy(), np.ones(len(masks), np.bool_)
    else:
        masks, players, present = _only(ended, masks), _only(ended, players), ended.copy()
    return {"action_mask": masks, "_action_mask": present, "player": players, "_player": present.copy()}


def _only(rows: NDArray[np.bool_], array: NDArray[Any]) -> NDArray[Any]:
    kept = np.zeros(array.shape, array.dtype)
    kept[rows] = array[rows]
    return kept
