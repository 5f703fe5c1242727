"""What the three domains share: their ids, frames and pickles."""

import pickle
import random

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import fastenv
from fastenv.golog.domains import blocksworld, elevator, pacman
from tests.golog.domains.exploration import graph, legal_actions, outcomes
from tests.processes import output_of

IDS = {"fastenv/Blocksworld-v0": blocksworld, "fastenv/Pacman-v0": pacman, "fastenv/Elevator-v0": elevator}


@pytest.mark.parametrize("name", IDS)
def test_the_id_passes_gymnasiums_checks(name):
    env = gym.make(name, render_mode="rgb_array")
    check_env(env.unwrapped)
    assert env.spec.max_episode_steps == IDS[name]().max_episode_steps == 1000


@pytest.mark.parametrize("name", IDS)
def test_compiled_vectors_agree_with_plain_python(name):
    envs, plain = (
        gym.make_vec(name, 8, render_mode="ansi"),
        fastenv.VectorEnv(IDS[name]().plain(), 8, render_mode="ansi"),
    )
    (_, info), chance = envs.reset(seed=0), np.random.default_rng(0)
    plain.reset(seed=0)
    for _ in range(30):
        actions = (chance.random(info["action_mask"].shape) * info["action_mask"]).argmax(axis=1)
        *results, info = envs.step(actions)
        np.testing.assert_equal((*results, info), plain.step(actions))
    assert envs.render() == plain.render()


def test_an_id_passes_its_arguments_on():
    env = gym.make("fastenv/Blocksworld-v0", start="d c b a", render_mode="ansi")
    env.reset(seed=0)
    assert [line[:3] for line in env.render().split("\n")[:4]] == ["[a]", "[b]", "[c]", "[d]"]


@pytest.mark.parametrize("make", IDS.values())
def test_a_pickle_steps_and_draws_the_same(make):
    model = make()
    copy, state = pickle.loads(pickle.dumps(model)), model.state()
    assert (copy.name, copy.hyperparameters) == (make.__name__, model.hyperparameters)
    for action in legal_actions(model, state).values():
        assert outcomes(copy, state, action) == outcomes(model, state, action)
    assert copy.render_text(copy.params, state) == model.render_text(model.params, state)
    assert np.array_equal(copy.render_rgb(copy.params, state), model.render_rgb(model.params, state))


@pytest.mark.parametrize(
    ("make", "arguments"),
    [(blocksworld, [3]), (pacman, ["######\n#Po G#\n##.###\n######"]), (elevator, [3, "1, 2"])],
)
def test_frames_have_one_size_and_show_what_the_text_does(make, arguments):
    model = make(*arguments)
    states = np.array(list(graph(model)), np.uint32)
    frames = [model.render_rgb(model.params, state) for state in states]
    texts = [model.render_text(model.params, state) for state in states]
    assert {(frame.shape[2:], frame.shape, frame.dtype.name) for frame in frames} == {((3,), frames[0].shape, "uint8")}
    pictures = [frame.tobytes() for frame in frames]
    assert len(set(pictures)) == len(set(texts)) == len(set(zip(pictures, texts, strict=True))) > 5


@pytest.mark.parametrize(
    "make",
    [
        lambda: blocksworld(100),
        lambda: blocksworld(100, start=""),
        lambda: elevator(100),
        lambda: pacman("\n".join(["#" * 64, "#PG" + "." * 60 + "#", "#" * 64])),
    ],
)
def test_large_frames_keep_their_size_and_change_with_the_state(make):
    model = make()
    state = model.state()
    (reached, _), *_ = outcomes(model, state, random.Random(0).choice(list(legal_actions(model, state).values())))
    first, second = (model.render_rgb(model.params, np.array(each, np.uint32)) for each in (state, reached))
    assert first.shape == second.shape and max(first.shape) < 1300 and (first != second).any()


def test_making_a_model_imports_no_drawing_library():
    script = """
        import sys
        from fastenv.golog.domains import pacman
        pacman()
        print({"PIL", "matplotlib"} & sys.modules.keys())
    """
    assert output_of(script) == "set()"
