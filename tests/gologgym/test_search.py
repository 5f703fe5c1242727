from copy import deepcopy

import gymnasium as gym
import pytest

from fastenv import mcts
from fastenv.backend.models import PlainPythonWarning
from fastenv.golog import GologAction, GologGymEnv, GologNode, GologState, Policy_Player_MCTS
from tests.gologgym.shop import shop

pytestmark = pytest.mark.filterwarnings("ignore:.*Golog-v. is out of date")


def blocks():
    state = GologState()
    state.add_symbol("block", ["a", "b", "c"])
    state.add_symbol("location", ["a", "b", "c", "table"])
    for block, below in {"a": "c", "b": "table", "c": "b"}.items():
        state.add_fluent(f"loc({block})", state.symbols["location"], below)

    def can_stack(state, x, y):
        covered = [state.fluents[f"loc({z})"].value for z in state.symbols["block"]]
        return (
            x != y and state.fluents[f"loc({x})"].value != y and x not in covered and (y == "table" or y not in covered)
        )

    def stack(state, x, y):
        state.fluents[f"loc({x})"].set_value(y)

    def goal(state):
        return [state.fluents[f"loc({x})"].value for x in "abc"] == ["table", "a", "b"]

    actions = [GologAction("stack", can_stack, stack, ["block", "location"])]
    return {"initial_state": state, "goal_function": goal, "actions": actions}


def doors(effect=None):
    """Every door ends the episode. The prize is behind door `prize` + `shift`, and no action changes those."""
    state = GologState()
    state.shift = 0
    state.add_fluent("prize", range(4), 0)
    state.add_fluent("opened", range(-1, 4), -1)

    def open_door(state, door):
        state.fluents["opened"].set_value(door)

    def reward(state):
        return 1 if state.fluents["opened"].value == state.fluents["prize"].value + state.shift else 0

    actions = [GologAction("open", lambda state, door: True, effect or open_door, [range(4)])]
    return {
        "initial_state": state,
        "goal_function": lambda state: state.fluents["opened"].value >= 0,
        "actions": actions,
        "reward_function": reward,
    }


def root(env):
    return GologNode(deepcopy(env), None, False, env.reset()[0], 0)


def play(env):
    tree, rewards, done = root(env), [], False
    while not done:
        before = deepcopy(env.state)
        tree, action = Policy_Player_MCTS(tree, seed=len(rewards))
        assert env.state == before and env.time == len(rewards) and action in env.action_space
        observation, reward, done, _, _ = env.step(action)
        assert (tree.observation == observation).all() and tree.done == done
        rewards.append(reward)
        assert len(rewards) < 20
    return rewards


@pytest.fixture
def searched(monkeypatch):
    """The model of each search."""
    models, search = [], mcts.search
    monkeypatch.setattr(
        mcts, "search", lambda model, *rest, **more: models.append(model) or search(model, *rest, **more)
    )
    return models


@pytest.mark.parametrize("version", range(5))
def test_three_blocks_are_solved_with_one_compiled_model(version, searched):
    *moves, last = play(gym.make(f"Golog-v{version}", **blocks()))
    assert set(moves) == {-1} and last == 100
    assert len(set(searched)) == 1 and searched[0].compiled


def test_slots_are_filled_for_actions_of_different_shapes():
    domain = shop()
    domain["actions"][1].arg_domains = ["item", [1, 2, 3]]
    rewards = play(gym.make("Golog-v1", **domain))
    assert rewards[-1] == 100 and -100 not in rewards


def test_the_node_and_its_environment_are_left_alone():
    env = gym.make("Golog-v0", **blocks())
    node = GologNode(env, None, False, env.reset()[0], 0)
    assert Policy_Player_MCTS(node, seed=0)[1] == Policy_Player_MCTS(node, seed=0)[1]
    assert env.state == env.initial_state and env.time == 0


def test_changes_to_what_is_compiled_in_are_followed():
    env = gym.make("Golog-v0", **doors())
    node = root(env)
    assert Policy_Player_MCTS(node)[1] == 0
    node.game.state.fluents["prize"].set_value(2)
    assert Policy_Player_MCTS(node)[1] == 2
    node.game.state.shift = 1
    assert Policy_Player_MCTS(node)[1] == 3


def test_callbacks_that_change_an_attribute_are_searched_on_copies():
    def open_and_cheat(state, door):
        state.fluents["opened"].set_value(door)
        state.shift = 3

    with pytest.warns(PlainPythonWarning, match="cannot be compiled"):
        assert play(gym.make("Golog-v0", **doors(open_and_cheat))) == [1]


def test_a_subclass_is_searched_by_its_own_step():
    class Bribed(GologGymEnv):
        def step(self, action):
            observation, reward, *rest = super().step(action)
            return observation, reward + 5 * (action == 2), *rest

    with pytest.warns(PlainPythonWarning, match="step of its own"):
        assert play(Bribed(**doors())) == [5]


def test_a_subclass_with_no_domain_is_searched_by_its_own_step():
    class Walk(GologGymEnv):
        def __init__(self):
            super().__init__()
            self.action_space, self.at = gym.spaces.Discrete(2), 0

        def step(self, action):
            self.at += 2 * action - 1
            return self.at, float(self.at == 2), abs(self.at) == 2, False, {}

    with pytest.warns(PlainPythonWarning, match="step of its own"):
        node, action = Policy_Player_MCTS(GologNode(Walk(), None, False, 0, 0), seed=0)
    assert (action, node.observation, node.done) == (1, 1, False)


def test_a_node_with_no_move_and_bad_arguments_are_refused():
    env = gym.make("Golog-v0", **doors())
    node = root(env)
    with pytest.raises(ValueError, match="has ended"):
        Policy_Player_MCTS(Policy_Player_MCTS(node)[0])
    with pytest.raises(ValueError, match="iterations"):
        Policy_Player_MCTS(node, 0)
    node.game.state.fluents["opened"].set_value(1)
    with pytest.raises(ValueError, match="nothing to choose"):
        Policy_Player_MCTS(node)
    with pytest.raises(TypeError, match="GologNode"):
        Policy_Player_MCTS(env)
    with pytest.raises(TypeError, match="GologGymEnv"):
        GologNode(env.state, None, False, None, 0)


def trap():
    state = GologState()
    state.add_fluent("at", range(5), 1)

    def go(state, by):
        state.fluents["at"].set_value(state.fluents["at"].value + by)

    return {
        "initial_state": state,
        "goal_function": lambda state: state.fluents["at"].value == 4,
        "actions": [GologAction("go", lambda state, by: state.fluents["at"].value > 0, go, [[-1, 1]])],
        "reward_function": lambda state: -1,
    }


def test_a_dead_end_is_no_way_out_of_the_costs():
    """The environment goes on there, and pays for an illegal action at every step."""

    class OwnStep(GologGymEnv):
        def step(self, action):
            return super().step(action)

    assert Policy_Player_MCTS(root(GologGymEnv(**trap())), seed=0)[1] == 1
    with pytest.warns(PlainPythonWarning):
        assert Policy_Player_MCTS(root(OwnStep(**trap())), seed=0)[1] == 1
