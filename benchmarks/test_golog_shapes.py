"""Golog domains of four shapes, each beside a hand-written model of it that goes through the same runner."""

import functools
import json

import gymnasium as gym
import numpy as np
import pytest

import fastenv
from benchmarks.golog_shapes import LightsOut, Logistics, Packages, Sokoban
from benchmarks.peers import golog_by_hand
from benchmarks.test_golog import COMPILING, random_play
from benchmarks.timing import best_rate, in_new_process
from fastenv.tables.reachable import Search

PEER, TARGET, BATCH = "Numba by hand", 0.5, 512
# The usual size, and about ten times the actions, boxes, pairs of packages or cells.
SHAPES = {
    "logistics": (golog_by_hand.logistics, Logistics(), Logistics(8, 30, 36)),
    "Sokoban": (golog_by_hand.sokoban, Sokoban(), Sokoban(32, 50)),
    "packages": (golog_by_hand.packages, Packages(), Packages(304, 76)),
    "lights out": (golog_by_hand.lights_out, LightsOut(), LightsOut(32)),
}
each_shape = pytest.mark.parametrize("name", SHAPES)


@functools.cache
def models(name, tenfold=False):
    by_hand, shape = SHAPES[name][0], SHAPES[name][1 + tenfold]
    return shape.model(), by_hand(shape)


@pytest.fixture
def beside(race):
    def time(work, ours, theirs, unit="steps/s"):
        race(work, ours, PEER, lambda: best_rate(theirs, 0.2), TARGET, unit)

    return time


def replay(envs, actions):
    envs.reset(seed=0)
    for batch in actions:
        envs.step(batch)
    return actions.size


@pytest.mark.parametrize("name", [*SHAPES, "Sokoban as callbacks"])
def test_steps_with_masks(beside, name):
    ours, theirs = (fastenv.VectorEnv(model, BATCH) for model in models(name.removesuffix(" as callbacks")))
    if name not in SHAPES:
        ours = gym.make_vec("Golog-v0", num_envs=BATCH, **Sokoban().callbacks())
    actions = random_play(theirs)
    for envs in (ours, theirs):
        envs.reset(seed=0)
    for batch in actions:
        (*results, info), (*expected, expected_info) = ours.step(batch), theirs.step(batch)
        assert all(map(np.array_equal, [*results, info["action_mask"]], [*expected, expected_info["action_mask"]]))
    beside(f"steps with masks, {name}", *(functools.partial(replay, envs, actions) for envs in (ours, theirs)))


@each_shape
def test_rollouts_at_ten_times_the_size(beside, name):
    def play(model):
        return fastenv.rollout(model, episodes=32, seed=0, threads=1)

    ours, theirs = models(name, tenfold=True)
    assert np.array_equal(play(ours).returns, play(theirs).returns)
    beside(f"`rollout`, {name} at 10 times the size", lambda: play(ours).steps, lambda: play(theirs).steps)


@each_shape
def test_uct(beside, name):
    def search(model, simulations=1000):
        root = fastenv.batch.reset(model, 1, seed=0)
        fastenv.mcts.search(model, root, simulations=simulations, rollout_steps=50, gamma=0.95, seed=0, threads=1)
        return simulations

    beside(f"UCT, {name}", *(functools.partial(search, model) for model in models(name)), "simulations/s")


def test_breadth_first_search(beside):
    def count(model):
        return sum(found.stop - found.start for found in Search(model, 2**22).batches(""))

    shape = Logistics(2, 4, 6)
    ours, theirs = (functools.partial(count, model) for model in (shape.model(), golog_by_hand.logistics(shape)))
    assert ours() == theirs()
    beside(f"`plan`'s search, {ours():,} states of logistics", ours, theirs, "states/s")


def test_running_a_program(note, tmp_path):
    shape, file = Logistics(2, 3, 6), tmp_path / "logistics.gpp"
    file.write_text(shape.text())
    steps = len(fastenv.golog.plan(shape.model()).actions)
    for cache in ("cold", "warm"):
        printed, seconds = in_new_process("-m", "fastenv", "golog", "run", file, cache=tmp_path)
        assert f"ended after {steps} steps" in printed
        note(f"`golog run`, a `search` for {steps} steps of logistics, {cache} cache", seconds, unit="s")


@pytest.mark.parametrize("shape", ["Sokoban()", "Sokoban(32, 50)", "Packages()", "Packages(304, 76)"])
def test_compiling(note, tmp_path, shape):
    program = "from benchmarks import golog_shapes" + COMPILING.format(model=f"golog_shapes.{shape}.model()")
    (cold, megabytes), (cached, _) = (json.loads(in_new_process("-c", program, cache=tmp_path)[0]) for _ in range(2))
    note(f"cold compile, `{shape}` (peak {megabytes:.0f} MB)", cold, target=15, unit="s")
    note(f"from the cache, `{shape}`", cached, target=1, unit="s")
