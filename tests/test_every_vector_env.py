"""A state machine mistreats one environment, which must go on just as its twin that is only reset and stepped."""

import contextlib
import copy
import pickle
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.error import ClosedEnvironmentError, ResetNeeded
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

import fastenv
from fastenv.golog import GologAction, GologGymEnv, GologState
from fastenv.muzero import GameEnv, MuZeroGame
from fastenv.ns3.errors import SimulationError
from tests.vector_envs import COUNT, MAKERS

SEEDS = st.integers(0, 2**63)
MASKS = st.lists(st.booleans(), min_size=COUNT, max_size=COUNT).map(np.array)
FORMS = [np.ndarray.tolist, lambda actions: actions.astype(np.uint8), lambda actions: actions.repeat(2, 0)[::2]]
SPOILERS = [
    lambda actions: actions[1:],
    lambda actions: np.concatenate([actions[1:], actions[:1] * 0 - 1]),
    lambda actions: actions + 2**40,
    lambda actions: actions + 0.5,
    lambda actions: actions * np.nan,
    lambda actions: actions.astype(str),
    lambda actions: None,
]


class Twins(RuleBasedStateMachine):
    def __init__(self, kind, mode):
        super().__init__()
        self.kind, self.mode, self.made = kind, mode, []

    @initialize(seed=SEEDS)
    def make(self, seed):
        self.made = [MAKERS[self.kind](autoreset_mode=self.mode, max_episode_steps=4) for _ in range(2)]
        self.mistreated, self.twin = self.made
        self.space = copy.deepcopy(self.twin.action_space)
        self.space.seed(seed)
        with pytest.raises(ResetNeeded):
            self.mistreated.step(self.actions())
        self.ended = np.zeros(COUNT, bool)
        self.reset(seed)

    def actions(self):
        return self.space.sample().astype(np.int64)

    def agree(self, found, expected):
        assert data_equivalence(found, expected, exact=True)

    @rule(seed=st.none() | SEEDS)
    def reset(self, seed):
        self.agree(self.mistreated.reset(seed=seed), self.twin.reset(seed=seed))
        self.ended[:] = False

    @rule(mask=MASKS)
    def reset_some(self, mask):
        mask |= self.ended
        options = {"reset_mask": mask}
        found, expected = self.mistreated.reset(options=options), self.twin.reset(options=options)
        self.agree(found, expected)
        assert "reset_mask" in options and np.all(found[1].get("_action_mask", True))
        self.ended[:] = False

    @rule(form=st.sampled_from(FORMS), steps=st.integers(1, 6))
    def step(self, form, steps):
        for actions in (self.actions() for _ in range(steps)):
            if self.mode is AutoresetMode.DISABLED and self.ended.any():
                with pytest.raises(ResetNeeded):
                    self.mistreated.step(form(actions))
                return
            found, expected = self.mistreated.step(form(actions)), self.twin.step(actions)
            self.agree(found, expected)
            self.ended = expected[2] | expected[3]
            for array in found[:4]:
                array[...] = 1  # the results are the caller's

    @rule(spoil=st.sampled_from(SPOILERS))
    def step_wrongly(self, spoil):
        with pytest.raises((ValueError, TypeError, ResetNeeded)):
            self.mistreated.step(spoil(self.actions()))

    @rule(arguments=st.sampled_from([{"seed": -1}, {"seed": [1]}, {"options": {"reset_mask": np.ones(9, bool)}}]))
    def reset_wrongly(self, arguments):
        with pytest.raises((ValueError, TypeError)):
            self.mistreated.reset(**arguments)

    @rule(clone=st.sampled_from([copy.deepcopy, lambda envs: pickle.loads(pickle.dumps(envs))]))
    def close_and_go_on_with_a_copy(self, clone):
        original, self.mistreated = self.mistreated, clone(self.mistreated)
        self.made.append(self.mistreated)
        original.close()
        original.close()
        if "ns3" in self.kind:  # a process cannot be copied
            self.reset(None)

    def teardown(self):
        for envs in self.made:
            envs.close()


WITH_PROCESSES = ("game, workers", "ns3", "ns3, by id")  # each takes a second to start
KINDS = [pytest.param(kind, marks=[pytest.mark.long] * (kind in ("game, workers", "ns3, by id"))) for kind in MAKERS]


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("kind", KINDS)
def test_mistreatment_changes_nothing(kind, mode):
    examples = 2 if kind in WITH_PROCESSES else 5
    run_state_machine_as_test(
        lambda: Twins(kind, mode), settings=settings(max_examples=examples, stateful_step_count=20)
    )


@pytest.mark.long
@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("kind", [kind for kind in MAKERS if kind not in WITH_PROCESSES])
def test_much_mistreatment_changes_nothing(kind, mode):
    run_state_machine_as_test(lambda: Twins(kind, mode), settings=settings(max_examples=20, stateful_step_count=15))


def test_no_class_is_left_out():
    def ours(base):
        below = {each for child in base.__subclasses__() for each in ours(child)}
        return below | {base} if base.__module__.startswith("fastenv.") else below

    made = set()
    for kind in MAKERS.keys() - {"game, workers"}:
        with contextlib.closing(MAKERS[kind]()) as envs:
            made.add(type(envs))
    assert made == ours(gym.vector.VectorEnv)


@contextlib.contextmanager
def started(kind, **options):
    with contextlib.closing(MAKERS[kind](max_episode_steps=4, **options)) as envs:
        envs.reset(seed=0)
        envs.action_space.seed(0)
        yield envs


def on_two_threads(work):
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(2) as pool:
            return list(pool.map(work, range(2)))
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.parametrize("kind", KINDS)
def test_steps_from_two_threads_are_whole_steps(kind):
    def play(envs, steps):
        results = [envs.step(actions) for _ in range(steps)]
        return [repr(([each.tolist() for each in arrays], info.get("action_mask"))) for *arrays, info in results]

    steps = 15 if "ns3" in kind else 300
    with started(kind) as shared, started(kind) as alone:
        actions = alone.action_space.sample()
        first, second = on_two_threads(lambda _: play(shared, steps))
        assert sorted(first + second) == sorted(play(alone, 2 * steps))


@pytest.mark.parametrize("kind", KINDS)
def test_closing_from_another_thread_ends_in_results_or_an_error(kind):
    def step_or_close(closes):
        for step in range(30):
            if closes and step == 3:
                return envs.close()
            with contextlib.suppress(ClosedEnvironmentError, ResetNeeded, SimulationError):
                assert envs.step(actions)[0] in envs.observation_space
        return None

    with started(kind) as envs:
        actions = envs.action_space.sample()
        on_two_threads(step_or_close)
        assert envs.closed


def test_each_thread_on_a_single_env_gets_the_result_of_its_own_action():
    def step(params, state, action, outcome):
        state[0], state[1] = state[0] + 1, action
        return float(action), 0

    def play(action):
        results = [env.step(action) for _ in range(3000)]
        assert {(seen[1], reward) for seen, reward, *_ in results} == {(action, action)}
        return [seen[0] for seen, *_ in results]

    rules = {"reset": lambda params, state, outcome: None, "step": step, "terminal": lambda params, state: False}
    shape = {"state_width": 2, "observation_space": gym.spaces.Box(0, 6000, (2,), np.int32)}
    env = fastenv.Env(
        fastenv.Model(name="echo", action_names=["a", "b"], outcomes=fastenv.Outcomes(), **rules, **shape)
    )
    env.reset(seed=0)
    first, second = on_two_threads(play)
    assert sorted(first + second) == list(range(1, 6001))


class Echo(MuZeroGame):
    def reset(self):
        self.seen = np.zeros(2)
        return self.seen

    def get_next_state(self, action, player):
        count = self.seen[0]
        time.sleep(1e-6)
        self.seen[:] = count + 1, action
        return self.seen, action, False

    def get_num_actions(self):
        return 2


def echoing_callbacks():
    def note(state, action):
        count = state.fluents["count"].value
        state.fluents["last"].set_value(action)
        time.sleep(1e-6)
        state.fluents["count"].set_value(count + 1)

    state = GologState()
    state.add_fluent("count", range(401), 0)
    state.add_fluent("last", [0, 1], 0)
    actions = [GologAction("note", lambda state, action: True, note, [[0, 1]])]
    return GologGymEnv(state, lambda state: False, actions, lambda state: state.fluents["last"].value)


@pytest.mark.parametrize(
    ("make", "count_in"),
    [(lambda: GameEnv(Echo()), lambda seen: seen[0]), (echoing_callbacks, np.argmax)],
    ids=["game", "callbacks"],
)
@pytest.mark.parametrize("copied", [lambda env: env, copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_threads_take_turns_at_an_env_that_runs_python(make, count_in, copied):
    def play(action):
        results = [env.step(action) for _ in range(200)]
        assert {reward for _, reward, *_ in results} == {action}
        return [count_in(seen) for seen, *_ in results]

    env = copied(make())
    env.reset(seed=0)
    first, second = on_two_threads(play)
    assert sorted(first + second) == list(range(1, 401))
