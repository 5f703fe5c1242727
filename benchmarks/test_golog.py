"""Compiled Golog domains beside hand-written masks and beside their own callbacks in plain Python."""

import functools
import json

import gymnasium as gym
import numpy as np
import pytest

import fastenv
from benchmarks.peers import blocksworld_masks
from benchmarks.peers.plain_golog import PlainEnv, quick_blocksworld
from benchmarks.timing import best_rate, in_new_process
from examples import blocksworld_callbacks, pacman_callbacks
from fastenv.golog import domains

BATCH, STEPS = 4096, 64
CALLBACKS = {
    "3 blocks": quick_blocksworld(blocksworld_callbacks.blocksworld("abc")),
    "8 blocks": quick_blocksworld(blocksworld_callbacks.blocksworld("abcdefgh")),
    "5×5 Pacman": pacman_callbacks.domain,
}


def random_play(envs):
    """(STEPS, num_envs) uniform legal actions, which repeat the same episodes after a reset."""
    random, (_, info), actions = np.random.default_rng(0), envs.reset(seed=0), []
    for _ in range(STEPS):
        actions.append(
            (info["action_mask"] * (1 + random.random(info["action_mask"].shape, np.float32))).argmax(axis=1)
        )
        info = envs.step(actions[-1])[-1]
    return np.array(actions)


def replaying(env, actions, with_masks):
    """One environment through some of the episodes. An ending takes a step to reset, as in the vector."""
    columns = actions.T[:8].tolist()

    def run():
        for column in columns:
            env.reset()
            ended = False
            for action in column:
                ended = env.reset() and False if ended else env.step(action)[2]
                if with_masks:
                    env.action_masks()
        return STEPS * len(columns)

    return run


@pytest.mark.parametrize(("peer", "target"), [("NumPy by hand", 10), ("Numba bitsets by hand", 0.5)])
def test_masks(race, peer, target):
    model = domains.blocksworld(8)
    envs = fastenv.VectorEnv(model, BATCH)
    random_play(envs)
    states = envs.states[~fastenv.batch.terminal(model, envs.states)]
    below = fastenv.batch.observe(model, states).reshape(-1, 8, 9).argmax(axis=2).astype(np.int8)
    packed = (below.astype(np.uint32) << 4 * np.arange(8, dtype=np.uint32)).sum(axis=1, dtype=np.uint32)
    by_hand = functools.partial(
        *(blocksworld_masks.with_numpy, below) if "NumPy" in peer else (blocksworld_masks.with_bitsets, packed)
    )
    assert np.array_equal(by_hand(), fastenv.batch.legal(model, states))

    def run():
        return len(fastenv.batch.legal(model, states))

    race("masks, 8 blocks", run, peer, lambda: best_rate(lambda: len(by_hand())), target, "states/s")


@pytest.mark.parametrize("name", ["8 blocks", "5×5 Pacman"])
def test_steps_with_masks(race, name):
    envs = gym.make_vec("Golog-v0", num_envs=BATCH, **CALLBACKS[name])
    actions = random_play(envs)

    def run():
        envs.reset(seed=0)
        for batch in actions:
            envs.step(batch)
        return actions.size

    plain = replaying(PlainEnv(**CALLBACKS[name]), actions, with_masks=True)
    race(f"steps with masks, {name}", run, "plain callbacks", lambda: best_rate(plain), 300)


@pytest.mark.parametrize("name", CALLBACKS)
def test_single_step(race, name):
    actions = random_play(gym.make_vec("Golog-v0", num_envs=8, **CALLBACKS[name]))
    ours, plain = (
        replaying(env, actions, False) for env in (gym.make("Golog-v0", **CALLBACKS[name]), PlainEnv(**CALLBACKS[name]))
    )
    race(f"one `Golog-v0`, {name}", ours, "plain callbacks", lambda: best_rate(plain), 1)


@pytest.mark.parametrize("name", ["pacman", "elevator"])
def test_bundled_domain(race, name):
    model = getattr(domains, name)()
    race(f"`rollout`, bundled {name}", lambda: fastenv.rollout(model, episodes=20_000, seed=0).steps)


def test_planning(race):
    model = fastenv.golog.from_python(**CALLBACKS["8 blocks"] | {"goal_function": lambda state: False})
    race("`plan`, all 394,353 states of 8 blocks", lambda: fastenv.golog.plan(model) or 394_353, unit="states/s")


COMPILING = """
import json, time
import benchmarks.timing, fastenv.golog.domains, fastenv.vector
from examples import pacman_callbacks
started = time.perf_counter()
envs = fastenv.VectorEnv({model}, 64)
envs.reset()
envs.step([0] * 64)
print(json.dumps([time.perf_counter() - started, benchmarks.timing.peak_bytes() / 1e6]))
"""


@pytest.mark.parametrize(
    ("name", "model", "has_target"),
    [
        ("5×5 Pacman", "fastenv.golog.from_python(**pacman_callbacks.domain)", True),
        ("20 blocks", "fastenv.golog.domains.blocksworld(20)", True),
        ("32 blocks (1,056 actions)", "fastenv.golog.domains.blocksworld(32)", False),
        ("100 blocks (10,100 actions)", "fastenv.golog.domains.blocksworld(100)", False),
    ],
)
def test_compiling(note, tmp_path, name, model, has_target):
    program = COMPILING.format(model=model)
    (cold, megabytes), (cached, _) = (json.loads(in_new_process("-c", program, cache=tmp_path)[0]) for _ in range(2))
    note(f"cold compile, {name} (peak {megabytes:.0f} MB)", cold, target=15 if has_target else None, unit="s")
    note(f"from the cache, {name}", cached, target=1 if has_target else None, unit="s")
