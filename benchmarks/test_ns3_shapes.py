"""The bridge on spaces and actions that it was not tuned to, each beside its own best case.

The scenario shows one container at every step and ignores its actions, so only the bridge is timed.
"""

import contextlib

import numpy as np
import psutil
import pytest
from stable_baselines3.common.vec_env import DummyVecEnv

import fastenv
from benchmarks.test_ns3 import stepping
from benchmarks.timing import best_rate
from tests.ns3.probing import PROGRAMS


def box(fields):
    return f"B,float,1,{4 * fields}"


def dictionary(count, item=None):
    return ",".join([f"M,{count}", *(f"key{n},{item or box(1)}" for n in range(count))])


# Each space, its fields of four floats, and its target beside a flat Box.
SPACES = {
    "a Dict of 3": (dictionary(3), 3, 0.6),
    "a Dict of 50": (dictionary(50), 50, None),
    "50 fields, nested 3 deep": (dictionary(5, f"T,2,{dictionary(5)},{dictionary(5)}"), 50, None),
}
FORMS = {
    "lists": np.ndarray.tolist,
    "strided float64": lambda actions: actions.astype(np.float64).repeat(2, axis=-1)[..., ::2],
}


@pytest.fixture
def make():
    """An Env, or with `count` a VectorEnv, that observes and takes this space."""
    with contextlib.ExitStack() as stack:

        def make(space, count=None, **settings):
            program, settings = PROGRAMS / "probe.cc", {"mode": "deaf", "space": space, **settings}
            if count is None:
                return stack.enter_context(fastenv.ns3.Env(program, settings=settings))
            return stack.enter_context(fastenv.ns3.VectorEnv(program, count, settings=settings))

        yield make


def playing(env, form=lambda actions: actions):
    return stepping(env, form(env.action_space.sample()), max(10, 1000 // getattr(env, "num_envs", 1)))


def rate_of(env):
    run = playing(env)
    return lambda: best_rate(run, 0.5)


def call(count):
    return "`Env.step`" if count is None else f"`VectorEnv.step`, {count}"


@pytest.mark.parametrize(
    ("count", "name"), [*((None, name) for name in SPACES), (7, "a Dict of 3"), (64, "a Dict of 50")]
)
def test_fields(race, make, count, name):
    space, fields, target = SPACES[name]
    peer = rate_of(make(box(fields), count))
    race(f"{call(count)}, {name} each way", playing(make(space, count)), "a flat Box", peer, target)


@pytest.mark.parametrize(("count", "form"), [(None, "lists"), (None, "strided float64"), (7, "lists")])
def test_forms_of_actions(race, make, count, form):
    env = make(box(3), count)
    race(f"{call(count)}, actions as {form}", playing(env, FORMS[form]), "a float32 array", rate_of(env), 0.6)


def test_a_batch_of_one(race, make):
    race(call(1), playing(make(box(3), 1)), call(None), rate_of(make(box(3))), 0.6)


def test_text(race, make):
    race(f"{call(7)}, with text", playing(make(box(3), 7, textSize=40)), "no text", rate_of(make(box(3), 7)), 0.6)


def test_ten_times_the_fields(note, make):
    few, many = (count * rate_of(make(dictionary(count)))() for count in (50, 500))
    note(f"{call(None)}, a Dict of 500 each way", many, "a Dict of 50", few, 0.6, "fields/s")


def test_ten_times_the_simulations(note, make):
    rates = []
    for count in (32, 320):
        envs = make(box(3), count)
        rates.append(rate_of(envs)())
        private = sum(psutil.Process(pid).memory_full_info().uss for pid in envs.pids)
        note(f"memory of its own in each of {count} simulations", private / count / 1e6, unit="MB")
        envs.close()
    note(call(320), rates[1], "32 simulations", rates[0], 0.6)


def test_a_dict_through_sb3(race, make):
    def through(envs):
        return stepping(envs, np.zeros(7, int), 100)

    space = dictionary(3)
    ours = fastenv.adapters.sb3.VecEnv(make(space, 7, mode="still"))
    theirs = through(DummyVecEnv([lambda: make(space, mode="still")] * 7))
    race("`sb3.VecEnv.step`, 7, a Dict of 3", through(ours), "`DummyVecEnv`", lambda: best_rate(theirs, 0.5), 2)
