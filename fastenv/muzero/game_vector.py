"""Many copies of a MuZeroGame as a Gymnasium VectorEnv."""

import contextlib
import functools
import itertools
import os
import pickle
import threading
import time
import warnings
import weakref
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import ClosedEnvironmentError, ResetNeeded
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from fastenv import checks, conventions
from fastenv.backend.threads import shares, thread_count
from fastenv.model.pickling import pickled
from fastenv.muzero.env_game import EnvGame, env_game_from, game_of
from fastenv.muzero.game import GameError, MuZeroGame, recipe
from fastenv.muzero.game_batch import GameBatch, fresh_games, games_from_recipe, saved_games
from fastenv.muzero.game_board import RESET, WAIT, Board, Layout
from fastenv.muzero.game_calls import METHODS, call, fresh_instance, label
from fastenv.muzero.game_env import GameEnv
from fastenv.muzero.game_workers import Workers

MOST_GAMES = 2**20
MOST_WORKERS = 1024
_SECONDS_PER_WORKER = 1e-3  # of each step; with less to do, a worker would take thousands of steps to repay its start
_TRIAL_STEPS, _TRIAL_SECONDS = 9, 0.05
_SAME_STEP = AutoresetMode.SAME_STEP
_OF_THIS_PROCESS = ("_batch", "_board", "_lock", "_closing", "_why_gone")
_LIVE: "weakref.WeakSet[GameVectorEnv]" = weakref.WeakSet()


class GameVectorEnv(gymnasium.vector.VectorEnv):
    """`num_envs` fresh instances of anything that `as_game` takes. `info` holds `action_mask` and `player`.

    `workers` is a number of processes, or 0 to play in this one. By default a few timed steps decide.
    After an error or Ctrl-C the games are gone, with their processes, and `reset` starts new ones. Threads take turns.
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
        self._begin_here()
        self.num_envs = checks.whole_number("num_envs", num_envs, 1, MOST_GAMES)
        self.autoreset_mode = conventions.autoreset_mode(autoreset_mode)
        if workers is not None:
            workers = min(checks.whole_number("workers", workers, 0, MOST_WORKERS), self.num_envs)
        original = game_of(game, own_limit=max_episode_steps is None, render_mode=render_mode)
        if isinstance(original, EnvGame) and game is not original and game is not original.env:
            self._closing.callback(call, original, "close")
        options: dict[str, Any] = {"frame_skip": frame_skip, "max_episode_steps": max_episode_steps}
        with GameEnv(fresh_instance(original), render_mode=render_mode, **options) as trial:
            self.workers = _workers_worth_starting(trial, self.num_envs) if workers is None else workers
        self.render_mode, self.metadata = trial.render_mode, {**trial.metadata, "autoreset_mode": self.autoreset_mode}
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
        self._labels = [label(original, method) for method in METHODS]
        options["observation_space"] = seen
        self._make: Any = functools.partial(fresh_games, original, **options)
        if self.workers:
            self._prepare_for_workers(original, options, required=workers is not None)
        self._ended, self._everyone = np.zeros(self.num_envs, np.bool_), np.ones(self.num_envs, np.bool_)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray[Any], dict[str, Any]]:
        """An integer seeds game i with `seed + i`. `options={"reset_mask": mask}` resets only some.

        Other options go to Gymnasium environments.
        """
        seeded, seeds = conventions.seeds(seed, self.num_envs)
        chosen = conventions.chosen(options, self.num_envs)
        given = {int(row): int(seeds[row]) for row in np.flatnonzero(seeded & chosen)}
        others = {name: value for name, value in (options or {}).items() if name != "reset_mask"}
        with self._lock:
            if self.closed or (self._batch is None and not chosen.all()):
                raise self._refusal("reset every environment before some")
            if 0 in given:
                super().reset(seed=given[0])
            if self._batch is None:
                self._start([self._make] * max(self.workers, 1))
                # Copies of one environment would otherwise all draw the same numbers.
                given = {row: checks.seed_or_entropy(given.get(row)) for row in range(self.num_envs)}
            self._board.orders[:] = np.where(chosen, RESET, WAIT)
            self._each("reset", given, others or None)
            self._ended &= ~chosen
            return self._board.observations.copy(), self._info()

    def step(self, actions: Any) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any], NDArray[Any], dict[str, Any]]:
        with self._lock:
            if self._batch is None:
                raise self._refusal("call reset() before step()")
            board, same_step = self._board, self.autoreset_mode is _SAME_STEP
            board.orders[:] = checks.action_array("actions", actions, self.num_envs, self._layout.num_actions)
            if not same_step and np.count_nonzero(self._ended):
                if self.autoreset_mode is AutoresetMode.DISABLED:
                    raise conventions.reset_needed(self._ended)
                board.orders[self._ended] = RESET
            self._each("step", same_step)
            self._ended = board.terminated | board.truncated
            info = self._info()
            if same_step and np.count_nonzero(self._ended):
                info |= _final_info(board, self._ended)
            outcomes = board.rewards.copy(), board.terminated.copy(), board.truncated.copy()
            return board.observations.copy(), *outcomes, info

    def render(self) -> tuple[Any, ...]:
        with self._lock:
            if self._batch is None:
                raise self._refusal("call reset() before render()")
            return tuple(itertools.chain.from_iterable(self._each("render")))

    def close_extras(self, **kwargs: Any) -> None:
        if isinstance(batch := self._batch, Workers):
            batch.is_abandoned = True
        with self._lock, self._closing:
            self.closed = True
            self._end_games()

    def __enter__(self) -> "GameVectorEnv":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            fields = {name: value for name, value in vars(self).items() if name not in _OF_THIS_PROCESS}
            fields |= {"_make": pickled(self._make), "_ended": self._ended.copy(), "saved": None}
            saved = [None] if self._batch is None else self._each("pickled")
            if problems := [each for each in saved if isinstance(each, str)]:
                raise TypeError(f"{self.name} cannot be pickled: {problems[0]}")
            if None not in saved:
                fields["saved"] = saved, [array.copy() for array in self._board]
            return fields

    def __setstate__(self, fields: dict[str, Any]) -> None:
        self._begin_here()
        vars(self).update(fields, _make=pickle.loads(fields["_make"]))
        if (saved := vars(self).pop("saved")) is not None:
            makers = [functools.partial(saved_games, games) for games in saved[0]]
            self._start([pickled(maker) for maker in makers] if self.workers else makers)
            array: Any
            for array, contents in zip(self._board, saved[1], strict=True):
                array[:] = contents

    def _begin_here(self) -> None:
        self._batch: GameBatch | Workers | None = None
        self._lock, self._closing, self._why_gone = threading.RLock(), contextlib.ExitStack(), ""
        _LIVE.add(self)

    def _follow_fork(self) -> None:
        """The workers and their board stay the parent's, and a thread that was in mid-step is no more."""
        is_idle = self._lock.acquire(blocking=False)
        self._lock = threading.RLock()
        if not is_idle or isinstance(self._batch, Workers):
            self._batch, self._why_gone = None, ": games in workers, or in mid-step, do not follow a fork"

    def _refusal(self, advice: str) -> Exception:
        if self.closed:
            return ClosedEnvironmentError("these games have been closed")
        return ResetNeeded(advice + self._why_gone)

    def _info(self) -> dict[str, Any]:
        return _info(self._board.masks.copy(), self._board.players.copy(), self._everyone)

    def _end_games(self) -> None:
        batch, self._batch = self._batch, None
        if batch is not None:
            batch.close()

    def _prepare_for_workers(self, original: MuZeroGame, options: dict[str, Any], required: bool) -> None:
        make = (
            functools.partial(env_game_from, original.make_env) if isinstance(original, EnvGame) else recipe(original)
        )
        try:
            self._make = pickled(functools.partial(games_from_recipe, make, **options))
        except Exception as error:
            problem = f"{self.name} cannot be sent to worker processes ({error})"
            if required:
                raise TypeError(f"{problem}: make it picklable, or pass workers=0") from error
            warnings.warn(f"{problem}, so its games take turns in this one", RuntimeWarning, stacklevel=3)
            self.workers = 0

    def _start(self, makers: list[Any]) -> None:
        self._board: Board
        self._why_gone = ""
        if self.workers:
            self._batch = workers = Workers(makers, shares(self.num_envs, self.workers), self._layout, self._labels)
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
                self._end_games()
            raise


def vector_env(
    source: Any,
    num_envs: int,
    *,
    frame_skip: int | None = None,
    max_episode_steps: int | None = None,
    workers: int | None = None,
) -> GameVectorEnv:
    """Copies of anything that `as_game` takes, each reset in the step that ends its episode."""
    return GameVectorEnv(
        source,
        num_envs,
        frame_skip=frame_skip,
        max_episode_steps=max_episode_steps,
        autoreset_mode=_SAME_STEP,
        workers=workers,
    )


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


def _info(masks: NDArray[Any], players: NDArray[Any], present: NDArray[np.bool_]) -> dict[str, Any]:
    return {"action_mask": masks, "_action_mask": present.copy(), "player": players, "_player": present.copy()}


def _final_info(board: Board, ended: NDArray[np.bool_]) -> dict[str, Any]:
    observations = _taken(board.final_observations)
    info = _info(_taken(board.final_masks), _taken(board.final_players), ended)
    return {"final_obs": observations, "_final_obs": ended.copy(), "final_info": info, "_final_info": ended.copy()}


def _taken(array: NDArray[Any]) -> NDArray[Any]:
    contents = array.copy()
    array.fill(0)
    return contents


def _follow_fork() -> None:
    for envs in _LIVE:
        envs._follow_fork()


if os.name == "posix":
    os.register_at_fork(after_in_child=_follow_fork)
