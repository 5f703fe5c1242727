"""One GologGym environment."""

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from fastenv import checks
from fastenv.golog.codegen.observation import observation_places, observation_shape
from fastenv.golog.model import TIME_LIMIT, GologModel
from fastenv.golog.python.callbacks import Callback, Callbacks, time_limit
from fastenv.golog.python.lower import from_python
from fastenv.golog.python.state import GologAction, GologState
from fastenv.gologgym.versions import VERSIONS, Slots
from fastenv.model.pickling import HoldsCallbacks
from fastenv.turns import Turn

_USUAL_ACTIONS, _OBSERVED = (int, np.int64), np.dtype(np.int32)


class _CompiledForm:
    """Like a property, but a subclass remains free to use the name for an attribute of its own."""

    def __get__(self, env: "GologGymEnv | None", owner: type) -> Any:
        return self if env is None else env._compile()


class GologGymEnv(HoldsCallbacks, gymnasium.Env[Any, Any]):
    """It calls the callbacks on a real `state`, which users may read, write and copy. `model` is the compiled form.

    A subclass may call `__init__` with no arguments, and bring its own spaces, `reset` and `step`.
    """

    metadata = {"render_modes": ["human", "ansi"], "render_fps": 4}  # noqa: RUF012
    model = _CompiledForm()  # compiled anew at each use, since the callbacks' globals may have changed

    def __init__(
        self,
        initial_state: GologState | None = None,
        goal_function: Callback | None = None,
        actions: Sequence[GologAction] | None = None,
        reward_function: Callback | None = None,
        terminal_condition: Callback | None = None,
        time_constraint: float | None = None,
        *,
        version: int = 0,
        render_mode: str | None = None,
    ) -> None:
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise ValueError(f"there is no render_mode {render_mode!r}: choose from human, ansi")
        self.render_mode, self.time_constraint, self._turn = render_mode, time_limit(time_constraint), Turn()
        self.goal_function: Any = goal_function
        self.reward_function = self.default_reward_function if reward_function is None else reward_function
        self.terminal_condition = terminal_condition
        self._version = VERSIONS[checks.whole_number("version", version, 0, len(VERSIONS) - 1)]
        self.initial_state = GologState() if initial_state is None else initial_state
        self.actions: list[GologAction] = []
        self.action_arg_combinations: list[tuple[int, tuple[Any, ...]]] = []
        self.action_space = self.observation_space = spaces.Discrete(1)
        self._slots: Slots | None = None
        self._shape: tuple[int, ...] = (0,)
        self._places: list[tuple[Any, Callable[[Any], Any]]] = []  # each fluent's name, and where a value's 1 goes
        if initial_state is not None or goal_function is not None or actions is not None:
            self._describe(Callbacks.of(initial_state, goal_function, actions, reward_function, terminal_condition))
        self._start()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        with self._turn:
            self._start()
            return self.get_observation(), {}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        combinations = self.action_arg_combinations
        if self._slots is not None:
            action = self._slots.number(action)
        elif type(action) not in _USUAL_ACTIONS or not 0 <= action < len(combinations):
            action = self._checked(action)
        number, arguments = combinations[action] if action < len(combinations) else (None, ())
        with self._turn:
            state = self.state
            if number is not None and (chosen := self.actions[number]).precondition(state, *arguments):
                chosen.effect(state, *arguments)
                reward = self.reward_function(state)
                self._at_goal = bool(self.goal_function(state))
            else:
                reward = self._version.illegal_reward
                self._at_goal = self._at_goal and bool(self.goal_function(state))  # the user may have changed the state
            self.time += 1
            terminated = self._at_goal or bool(self.terminal_condition and self.terminal_condition(state))
            truncated = self.time_constraint is not None and self.time >= self.time_constraint
            self.done = terminated or truncated
            return self.get_observation(), reward, terminated, truncated, {}

    def action_masks(self) -> NDArray[np.bool_]:
        """One flag for each of `action_arg_combinations`, in every version."""
        tests, combinations = [action.precondition for action in self.actions], self.action_arg_combinations
        with self._turn:
            state = self.state
            holds = [1 if tests[number](state, *arguments) else 0 for number, arguments in combinations]
        return np.frombuffer(bytearray(holds), np.bool_)

    def get_observation(self) -> NDArray[np.int32]:
        observation = np.zeros(self._shape, _OBSERVED)
        cells, fluents = observation.data, self.state.fluents
        for name, place_of in self._places:
            place = place_of(fluents[name].value)
            if place is not None:
                cells[place] = 1
        return observation

    def default_reward_function(self, state: GologState) -> float:
        return 100 if self.goal_function(state) else -1

    def generate_valid_args(self, action_index: int) -> list[tuple[Any, ...]]:
        return self.actions[action_index].generate_valid_args(self.state)

    def render(self, mode: str | None = None) -> str | None:
        """Returns the text in the mode "ansi", and otherwise prints it."""
        text = "\n".join(f"{name} is {fluent.value}" for name, fluent in self.state.fluents.items())
        if (mode or self.render_mode) == "ansi":
            return text
        print(text)
        return None

    def __deepcopy__(self, memo: dict[int, Any]) -> "GologGymEnv":
        """A search copies the environment for every node, so what never changes is shared."""
        fixed = self.initial_state, self.actions, self.action_arg_combinations, self._places, self._slots, self.spec
        memo.update({id(each): each for each in (*fixed, self.observation_space)})
        twin = memo[id(self)] = copy.copy(self)
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin

    def _checked(self, action: Any) -> int:
        if not self.action_arg_combinations:
            raise RuntimeError("this environment has no domain: pass one to GologGymEnv.__init__, or override step")
        scalar = action[()] if isinstance(action, np.ndarray) else action
        return checks.whole_number("action", scalar, 0, len(self.action_arg_combinations) - 1)

    def _compile(self, dead_end_reward: float = 0.0) -> GologModel:
        reward = None if self.reward_function == self.default_reward_function else self.reward_function
        domain = self.initial_state, self.goal_function, self.actions, reward, self.terminal_condition
        limit = self.time_constraint or TIME_LIMIT
        return from_python(*domain, limit, illegal_reward=self._version.illegal_reward, dead_end_reward=dead_end_reward)

    def _describe(self, callbacks: Callbacks) -> None:
        self.actions, self.action_arg_combinations = list(callbacks.actions), callbacks.combinations
        self._slots = Slots(callbacks) if self._version.slots else None
        self.action_space = self._slots.space if self._slots else spaces.Discrete(len(callbacks.combinations))
        self._shape = observation_shape(callbacks.fluents, self._version.row_per_fluent)
        self.observation_space = spaces.Box(0, 1, self._shape, _OBSERVED.type)
        firsts = observation_places(callbacks.fluents, row_per_fluent=False)
        for row, (name, fluent) in enumerate(zip(self.initial_state.fluents, callbacks.fluents, strict=True)):
            places = [(row, n) if self._version.row_per_fluent else firsts[row] + n for n in range(fluent.observed)]
            self._places.append((name, _finder(fluent.values[: fluent.observed], places)))

    def _start(self) -> None:
        self.state = copy.deepcopy(self.initial_state)
        self.state.actions = list(self.actions)
        self.time, self.done, self._at_goal = 0, False, False


def _finder(domain: Sequence[Any], places: Sequence[Any]) -> Callable[[Any], Any]:
    try:
        return dict(zip(reversed(domain), reversed(places), strict=True)).get
    except TypeError:  # lists as values
        return functools.partial(_search, domain, places)


def _search(domain: Sequence[Any], places: Sequence[Any], value: Any) -> Any:
    return places[domain.index(value)] if value in domain else None
