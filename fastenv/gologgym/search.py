"""GologGym's tree search interface, on the compiled search."""

import copy
import math
import pickle
import warnings
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from fastenv import checks, mcts
from fastenv.backend.models import PlainPythonWarning
from fastenv.golog import GologModel, GologState
from fastenv.golog.model import value_of_being_stuck
from fastenv.gologgym.env import GologGymEnv
from fastenv.model import Model, Outcomes

ITERATIONS = 100
GAMMA = 0.95  # with no discount, the lengths of random rollouts drown the difference between moves
_COMPILED_ROLLOUT, _COPIED_ROLLOUT = 100, 50  # steps


class _Compiled(NamedTuple):
    model: GologModel
    setting: Any  # the rest of the state, and the discount, that it was compiled with


class GologNode:
    """A position in an episode. `game` is an environment in that position, and the search never steps it."""

    def __init__(self, game: Any, parent: "GologNode | None", done: bool, observation: Any, action_index: Any) -> None:
        if not isinstance(getattr(game, "unwrapped", None), GologGymEnv):
            raise TypeError(f"GologNode takes a GologGymEnv, not {game!r}")
        self.game, self.parent, self.done = game, parent, done
        self.observation, self.action_index = observation, action_index
        self._compiled: _Compiled | None = None

    def _root(self, gamma: float) -> tuple[Model, NDArray[Any]] | None:
        """None if only the environment itself knows its rules."""
        env = self.game.unwrapped
        if type(env).step is not GologGymEnv.step or (self._compiled and not self._compiled.model.compiled):
            return None
        setting = _setting(env.state), gamma
        if self._compiled and self._compiled.setting == setting:
            try:
                fluents = {str(name): fluent.value for name, fluent in env.state.fluents.items()}
                return self._compiled.model, self._compiled.model.state(fluents)
            except ValueError:  # a fluent that is compiled in has changed
                pass
        from_here = copy.deepcopy(env)
        from_here.initial_state = from_here.state
        # The actions stay those of the environment, even if the symbols that they range over have changed.
        from_here.actions = [copy.copy(action) for action in env.actions]
        for action in from_here.actions:
            action.arg_domains = action.domains(env.initial_state)
        self._compiled = _Compiled(model := GologGymEnv._compile(from_here, _dead_end_reward(env, gamma)), setting)
        return (model, model.state()) if model.compiled else None


def Policy_Player_MCTS(
    node: GologNode, iterations: int = ITERATIONS, *, gamma: float = GAMMA, seed: int | None = None
) -> tuple[GologNode, Any]:
    """Search from a node. Returns the node that the best action leads to, and that action as `step` takes it."""
    if not isinstance(node, GologNode):
        raise TypeError(f"Policy_Player_MCTS takes a GologNode, not {node!r}")
    iterations, env = checks.whole_number("iterations", iterations, 1), node.game.unwrapped
    if node.done:
        raise ValueError("the episode has ended at this node: reset the environment, and make a new GologNode")
    gamma = checks.fraction("gamma", gamma)
    root = node._root(gamma)
    model, state = root or _copying_model(env, _dead_end_reward(env, gamma))
    left = None if env.time_constraint is None else max(1, env.time_constraint - env.time)
    steps = min(_COMPILED_ROLLOUT if root else _COPIED_ROLLOUT, left or _COMPILED_ROLLOUT)
    found = mcts.search(
        model,
        [state],
        simulations=iterations,
        seed=seed,
        gamma=gamma,
        max_depth=left,
        rollout_steps=steps,
        progress=False,
    )
    if not found.has_action[0]:
        raise ValueError("there is nothing to choose: no action is legal, or the goal or terminal condition holds")
    action, game = _in_space(env, int(found.action[0])), copy.deepcopy(node.game)
    observation, _, terminated, truncated, _ = game.step(action)
    child = GologNode(game, None, bool(terminated or truncated), observation, action)
    child._compiled = node._compiled
    return child, action


def _dead_end_reward(env: GologGymEnv, gamma: float) -> float:
    """The environment does not end there, but pays for an illegal action at every step."""
    return value_of_being_stuck(env._version.illegal_reward, gamma)


def _setting(state: GologState) -> Any:
    """All that the callbacks can read in a state, but for the fluents' values."""
    rest = {name: value for name, value in vars(state).items() if name not in ("fluents", "actions")}
    contents = rest, [(name, fluent.domain) for name, fluent in state.fluents.items()]
    try:
        return pickle.dumps(contents)
    except (pickle.PicklingError, TypeError, AttributeError):
        return repr(contents)


def _in_space(env: GologGymEnv, ground: int) -> Any:
    if not isinstance(env.action_space, spaces.MultiDiscrete):
        return ground
    slots = np.zeros(len(env.action_space), np.int64)
    for number, action in enumerate(env.actions):
        sizes = [len(domain) for domain in action.domains(env.initial_state)]
        if ground < math.prod(sizes):
            slots[: 1 + len(sizes)] = [number, *map(int, np.unravel_index(ground, sizes))]
            break
        ground -= math.prod(sizes)
    return slots


def _copying_model(env: GologGymEnv, dead_end_reward: float) -> tuple[Model, NDArray[Any]]:
    """A state is the number of a copy of the environment. As in GologGym, a step is taken to be repeatable."""
    has_domain = bool(env.action_arg_combinations)
    if not has_domain and not isinstance(env.action_space, spaces.Discrete):
        raise TypeError(f"an environment with no domain must have a Discrete action space, not {env.action_space}")
    if type(env).step is not GologGymEnv.step:
        problem = f"{type(env).__name__} has a step of its own, so the search copies it in plain Python, far slower"
        warnings.warn(problem, PlainPythonWarning, stacklevel=3)
    count = int(env.action_space.n) if isinstance(env.action_space, spaces.Discrete) else 0
    count = count or len(env.action_arg_combinations)

    def mask_of(game: GologGymEnv) -> NDArray[np.bool_]:
        has_masks = has_domain or type(game).action_masks is not GologGymEnv.action_masks
        return np.asarray(game.action_masks(), np.bool_) if has_masks else np.ones(count, np.bool_)

    games, masks = [env], [mask_of(env)]

    def step(params: None, state: NDArray[Any], action: int, outcome: int) -> tuple[float, int]:
        games.append(game := copy.deepcopy(games[state[0]]))
        _, reward, terminated, truncated, _ = game.step(_in_space(game, int(action)))
        masks.append(np.zeros(count, np.bool_) if terminated or truncated else mask_of(game))
        state[0] = len(games) - 1
        return float(reward) + dead_end_reward * (not (terminated or truncated or masks[-1].any())), 0

    def legal(params: None, state: NDArray[Any], mask: NDArray[np.int8]) -> None:
        mask[:] = masks[state[0]]

    model = Model(
        name=type(env).__name__,
        state_width=1,
        action_names=[str(number) for number in range(count)],
        observation_space=spaces.Discrete(2**31 - 1),
        reset=lambda params, state, outcome: None,
        step=step,
        terminal=lambda params, state: not masks[state[0]].any(),
        legal=legal,
        outcomes=Outcomes(),
        compiled=False,
    )
    return model, np.zeros(1, np.int32)
