"""Some of a vector environment's games, played one after another into their rows of its board."""

import contextlib
import pickle
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
from gymnasium.utils import EzPickle
from numpy.typing import NDArray

from fastenv.model.pickling import pickled
from fastenv.muzero import game_calls
from fastenv.muzero.game import GameError, MuZeroGame
from fastenv.muzero.game_board import RESET, Board
from fastenv.muzero.game_calls import fresh_instance, label
from fastenv.muzero.game_outputs import seems_finite
from fastenv.muzero.referee import Referee

Maker = Callable[[int], Iterator[Referee]]
Seat = tuple[int, Referee, NDArray[Any], memoryview]  # a row, its game, and the row's observation and mask
_STEPPING = game_calls.NUMBERS["get_next_state"]


def fresh_games(original: MuZeroGame, count: int, **options: Any) -> Iterator[Referee]:
    for _ in range(count):
        yield Referee(fresh_instance(original), **options)


def games_from_recipe(recipe: Callable[[], MuZeroGame], count: int, **options: Any) -> Iterator[Referee]:
    yield Referee(first := recipe(), **options)
    yield from fresh_games(first, count - 1, **options)


def saved_games(saved: bytes, count: int) -> Iterator[Referee]:
    return iter(pickle.loads(saved))


class GameBatch:
    def __init__(self, make: Maker, rows: range, board: Board) -> None:
        self._first, self._board = rows.start, Board._make(array[rows.start : rows.stop] for array in board)
        self._seats: list[Seat] = []
        board = self._board
        # An element of a memoryview is set in a third of the time of an array's.
        cells: Any = board.rewards.data, board.terminated.data, board.truncated.data, board.players.data
        self._rewards, self._terminated, self._truncated, self._players = cells
        with contextlib.ExitStack() as closing:
            for row, referee in enumerate(make(len(rows))):
                closing.callback(referee.close)
                if referee.num_actions != board.masks.shape[1]:
                    raise GameError(
                        f"{label(referee.game, 'get_num_actions')} returned {referee.num_actions}, "
                        f"but another instance has {board.masks.shape[1]} actions"
                    )
                self._seats.append((row, referee, board.observations[row, ...], board.masks[row].data.cast("B")))
            self.close = closing.pop_all().close
        self._bare_steps: list[Any] = [referee.bare_step() for referee in self._referees]
        self._are_bare = None not in self._bare_steps

    def reset(self, seeds: dict[int, int], options: dict[str, Any] | None) -> None:
        for (row, referee, observation, mask), order in zip(self._seats, self._board.orders.tolist(), strict=True):
            if order == RESET:
                referee.reset(observation, mask, seeds.get(self._first + row), options and dict(options))
                self._players[row] = referee.mover
        self._require_finite()

    def step(self, resets_at_once: bool) -> None:
        (self._step_environments if self._are_bare else self._step_games)(resets_at_once)
        self._require_finite()

    def _step_games(self, resets_at_once: bool) -> None:
        for seat, order in zip(self._seats, self._board.orders.tolist(), strict=True):
            _, referee, observation, mask = seat
            if order == RESET:
                referee.reset(observation, mask)
                self._record(seat, (0.0, False, False), resets_at_once)
            else:
                self._record(seat, referee.step(order, observation, mask), resets_at_once)

    def _step_environments(self, resets_at_once: bool) -> None:
        """As `_step_games`. The usual step skips the referee, whose layers of calls slow a quick environment."""
        board, rewards, method = self._board, self._rewards, "get_next_state"
        outputs = self._seats[0][1].outputs  # they are all alike, and one stays in the CPU's cache
        board.terminated.fill(False)
        board.truncated.fill(False)
        for seat, step, order in zip(self._seats, self._bare_steps, board.orders.flat, strict=True):
            row, referee, observation, mask = seat
            if order == RESET:
                referee.reset(observation, mask)
                rewards[row] = 0.0
                continue
            game_calls.latest[0] = _STEPPING
            try:
                state, reward, terminated, truncated, info = last = step(order)
                done, has_mask = terminated or truncated, "action_mask" in info
            except (Exception, SystemExit) as error:
                raise game_calls.failure(referee.game, method, error) from error
            if done is False and not has_mask and (age := referee.age + 1) != referee.max_episode_steps:
                referee.age, referee.observed_by = age, method
                rewards[row] = outputs.reward(method, reward)
                observation[...] = outputs.observation(method, state)
                mask[:] = referee.all_valid
            else:
                referee.game.last = last  # type: ignore[attr-defined]
                self._record(seat, referee.judge(method, (state, reward, done), observation, mask), resets_at_once)

    def _record(self, seat: Seat, outcome: tuple[float, bool, bool], resets_at_once: bool) -> None:
        board, (row, referee, observation, mask) = self._board, seat
        self._rewards[row], self._terminated[row], self._truncated[row] = outcome
        if resets_at_once and (outcome[1] or outcome[2]):
            referee.require_finite(observation)
            board.final_observations[row], board.final_masks[row] = observation, board.masks[row]
            board.final_players[row] = referee.mover
            referee.reset(observation, mask)
        self._players[row] = referee.mover

    def render(self) -> list[Any]:
        return [referee.render() for referee in self._referees]

    def pickled(self) -> bytes | str | None:
        """Or why they cannot be, as to raise would end the games. None if a copy would forget its episodes."""
        members = (member for referee in self._referees for member in vars(referee.game).values())
        if any(isinstance(each, gymnasium.Env) and _is_made_anew(each.unwrapped) for each in members):
            return None
        try:
            return pickled(self._referees)
        except Exception as error:
            return str(error)

    @property
    def _referees(self) -> list[Referee]:
        return [referee for _, referee, _, _ in self._seats]

    def _require_finite(self) -> None:
        """One test of all the observations costs what a test of one does."""
        if not seems_finite(self._board.observations):
            for _, referee, observation, _ in self._seats:
                referee.require_finite(observation)


def _is_made_anew(env: gymnasium.Env[Any, Any]) -> bool:
    """ALE, Box2D and MuJoCo pickle only their constructor's arguments."""
    return type(env).__getstate__ is EzPickle.__getstate__
