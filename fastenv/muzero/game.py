"""The class that users derive their games from."""

import abc
import contextlib
import copy
import functools
import random
from collections.abc import Callable, Sequence
from typing import Any, Self

import gymnasium
import numpy as np

from fastenv import checks

with contextlib.suppress(ModuleNotFoundError):
    import ale_py  # noqa: F401  # registers the ALE/ ids

LEAST_IMAGE_SIDE = 32
MOST_ACTIONS = 2**20


class GameError(ValueError):
    """A game raised, ended its process or returned something unusable. The message names the method."""


class MuZeroGame(abc.ABC):
    """A game that keeps its own state. Only `reset`, `get_next_state` and `get_num_actions` must be written.

    `player` is None in a game for one. With `num_players = 2` it is 1 or −1, and a reward is the mover's.
    Observations are arrays, tensors or lists, all of one shape.
    """

    num_players: int = 1
    max_episode_steps: int | None = 5_000  # in steps of the agent, whatever frames they skip; None lifts it
    frame_skip: int | None = None  # by default 4 for one player's images, and otherwise 1
    observation_space: gymnasium.Space[Any] | None = None  # by default a Box like the first observation
    action_names: Sequence[str] | None = None  # what a person types; by default the numbers

    _constructor_arguments: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        if (arguments or keywords) and cls.__init__ is object.__init__:
            raise TypeError(f"{cls.__name__}() takes no arguments")
        game = super().__new__(cls)
        object.__setattr__(game, "_constructor_arguments", (arguments, keywords))  # it may be a frozen dataclass
        return game

    @abc.abstractmethod
    def reset(self) -> Any:
        """Start an episode, and return its first observation."""

    @abc.abstractmethod
    def get_next_state(self, action: int, player: int | None) -> tuple[Any, float, bool]:
        """Make a move. Returns the observation, the reward and whether the episode is over."""

    @abc.abstractmethod
    def get_num_actions(self) -> int:
        """Actions are numbered from 0."""

    def frame_skip_step(self, action: int, player: int | None, frame_skip: int = 4) -> tuple[Any, float, bool]:
        """Repeat an action, adding up its rewards, and stop early if the episode ends."""
        total = 0.0
        for _ in range(checks.whole_number("frame_skip", frame_skip, 1)):
            observation, reward, done = self.get_next_state(action, player)
            total += reward
            if done:
                break
        return observation, total, done

    def get_invalid_actions(self, player: int | None) -> Any:
        """A flag for each action. Despite the name, 1 means that it is valid."""
        return np.ones(self.get_num_actions(), np.int8)

    def get_random_valid_action(self, state: Any = None, **kwargs: Any) -> int:
        """`player=` or `current_player=` says whose action."""
        mask = self.get_invalid_actions(kwargs.get("player", kwargs.get("current_player")))
        return int(random.choice(np.flatnonzero(np.asarray(mask))))

    def get_next_player(self, player: int | None) -> int:
        """Who moves after `player` has, in a game for two. It is given None after a reset."""
        return 1 if player is None else -player

    def get_state_for_player(self, state: Any, player: int | None) -> Any:
        """An observation as the player to move should see it, in a game for two."""
        return state

    def was_truncated(self) -> bool:
        """Whether the episode that just ended was cut short, so that its last state still has a value."""
        return False

    def get_noop(self) -> int:
        """The action that does nothing."""
        return 0

    def game_result(self, player: int | None) -> bool | None:
        """Whether the episode is over, or None if the game does not say. Learners trust a step's `done` instead."""
        return None

    def make_fresh_instance(self) -> "MuZeroGame":
        """Another game that shares nothing with this one. By default, from copies of the constructor's arguments."""
        arguments, keywords = copy.deepcopy(self._constructor_arguments)
        return type(self)(*arguments, **keywords)

    def set_seed(self, seed: int) -> None:
        """Called before a seeded reset. By default it seeds the environments and generators among the attributes."""
        for place, member in enumerate(list(vars(self).values())):
            own_seed = int(np.random.SeedSequence([seed, place]).generate_state(1)[0])
            if isinstance(member, gymnasium.Env):
                member.reset(seed=own_seed)
            elif isinstance(member, np.random.Generator):
                member.bit_generator.state = type(member.bit_generator)(own_seed).state
            elif isinstance(member, random.Random | np.random.RandomState):
                member.seed(own_seed)

    def render(self) -> Any:
        """Return text or an image, or print."""
        return None

    def close(self) -> None:
        """By default it closes the environments among the attributes."""
        for member in vars(self).values():
            if isinstance(member, gymnasium.Env):
                member.close()


def recipe(game: MuZeroGame) -> Callable[[], MuZeroGame]:
    """Makes this game in another process, from as little as possible: its attributes may not pickle."""
    if type(game).make_fresh_instance is not MuZeroGame.make_fresh_instance:
        return game.make_fresh_instance
    arguments, keywords = game._constructor_arguments
    return functools.partial(type(game), *arguments, **keywords)


def is_image(space: gymnasium.Space[Any]) -> bool:
    """Bytes of at least 32 × 32, with or without channels."""
    shape = space.shape or ()
    return space.dtype == np.uint8 and len(shape) in (2, 3) and sorted(shape)[-2] >= LEAST_IMAGE_SIDE
