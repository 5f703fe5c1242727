"""A state machine mistreats one environment, which must go on just as its twin that is only reset and stepped."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

import fastenv
from examples.blocksworld_callbacks import blocksworld
from tests.muzero.own_games import Walk

COUNT = 3
MAKERS = {
    "tables": lambda **options: gym.make_vec("fastenv/Tcp-v0", COUNT, **options),
    "rules": lambda **options: gym.make_vec("fastenv/CartPole-v0", COUNT, **options),
    "golog": lambda **options: gym.make_vec("Golog-v0", COUNT, **blocksworld("abc"), **options),
    "game": lambda **options: fastenv.muzero.GameVectorEnv(Walk(), COUNT, workers=0, **options),
    "ns3": lambda **options: fastenv.ns3.VectorEnv("a-plus-b", COUNT, settings={"rounds": 3}, **options),
}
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
    def __init__(self, kind):
        super().__init__()
        self.kind, self.made = kind, []

    @initialize(mode=st.sampled_from(AutoresetMode), seed=SEEDS)
    def make(self, mode, seed):
        self.made = [MAKERS[self.kind](autoreset_mode=mode, max_episode_steps=4) for _ in range(2)]
        self.mistreated, self.twin = self.made
        self.mode, self.luck = mode, np.random.default_rng(seed)
        with pytest.raises(ResetNeeded):
            self.mistreated.step(self.actions())
        self.ended = np.zeros(COUNT, bool)
        self.reset(seed)

    def actions(self):
        return self.luck.integers(2, size=self.twin.action_space.shape)

    def agree(self, found, expected):
        assert data_equivalence(found, expected, exact=True)

    @rule(seed=st.none() | SEEDS)
    def reset(self, seed):
        self.agree(self.mistreated.reset(seed=seed), self.twin.reset(seed=seed))
        self.ended[:] = False

    @rule(mask=MASKS)
    def reset_some(self, mask):
        mask |= self.ended
        self.agree(*(envs.reset(options={"reset_mask": mask}) for envs in (self.mistreated, self.twin)))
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
        if self.kind == "ns3":  # a process cannot be copied
            self.reset(None)

    def teardown(self):
        for envs in self.made:
            envs.close()


@pytest.mark.filterwarnings("ignore:.*is out of date")
@pytest.mark.parametrize("examples", [5, pytest.param(60, marks=pytest.mark.long)])
@pytest.mark.parametrize("kind", MAKERS)
def test_mistreatment_changes_nothing(kind, examples):
    run_state_machine_as_test(lambda: Twins(kind), settings=settings(max_examples=examples, stateful_step_count=15))
