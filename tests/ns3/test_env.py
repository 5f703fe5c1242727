"""Episodes, seeds, settings and streams of one simulation."""

import copy
import multiprocessing
import os
import pickle
import threading
from fractions import Fraction

import numpy as np
import pytest
from gymnasium.error import ClosedEnvironmentError, ResetNeeded
from gymnasium.utils.env_checker import check_env

import fastenv
from tests.ns3.probing import ACTION, DRAW, RAND, RUN, STEP


def endings(env, steps):
    env.reset()
    return [env.step(1)[2:4] for _ in range(steps)]


def test_a_plus_b_rewards_the_sum():
    with fastenv.ns3.Env("a-plus-b", settings={"rounds": 20}) as env:
        observation, info = env.reset(seed=0)
        assert info == {"info": ""}
        for turn in range(20):
            observation, reward, terminated, truncated, _ = env.step([observation.sum() + turn % 2])
            assert (reward, terminated, truncated) == (1 - turn % 2, turn == 19, False)


def test_gymnasiums_own_checks():
    with fastenv.ns3.Env("a-plus-b") as env, pytest.warns(UserWarning, match="symmetric and normalized"):
        check_env(env, skip_render_check=True)


def test_a_step_carries_the_action_and_the_reward(make):
    env = make(text="hello")
    env.reset()
    observation, *rest = env.step(2)
    assert observation[[STEP, ACTION]].tolist() == [1, 2]
    assert rest == [1.5, False, False, {"info": "hello"}]
    assert [type(each) for each in rest[:3]] == [float, bool, bool]


@pytest.mark.parametrize(
    ("keywords", "last"),
    [
        ({"overAt": 2}, (True, False)),
        ({"overAt": 2, "truncate_at_end": True}, (True, False)),
        ({"overAt": 2, "steps": 2, "truncate_at_end": True}, (True, False)),
        ({"steps": 2}, (True, False)),
        ({"steps": 2, "truncate_at_end": True}, (False, True)),
        ({"max_episode_steps": 2}, (False, True)),
        ({"fault": "exit0", "faultAt": 2}, (True, False)),
    ],
)
def test_how_an_episode_ends(make, keywords, last):
    env = make(**keywords)
    for _ in range(2):
        assert endings(env, 2) == [(False, False), last]
        with pytest.raises(ResetNeeded, match="has ended"):
            env.step(0)


def test_an_episode_that_is_over_at_once_ends_at_its_first_step(make):
    assert endings(make(overAt=0), 1) == [(True, False)]


def test_the_seed_is_the_run_number_and_each_episode_has_a_new_one(make):
    env = make()
    runs = [np.array([env.reset(seed=seed)[0], env.reset()[0], env.reset()[0]]) for seed in (7, 8, 2**64 - 1, 7)]
    assert (runs[0][0, RUN], runs[1][0, RUN]) == (7, 8)
    assert np.array_equal(runs[0], runs[3])
    for field in (RUN, DRAW, RAND):
        assert len(set(np.concatenate(runs[:3])[:, field])) == 9
    assert env.run_number == runs[3][2, RUN]


def test_the_seeds_0_and_1_differ_in_rand_too(make):
    assert len(set(make(2).reset(seed=0)[0][:, RAND])) == 2


def test_without_a_seed_the_scenarios_own_run_number_starts_the_sequence(make):
    first, second = ([env.reset()[0][RUN] for _ in range(3)] for env in (make(), make()))
    assert first == second and first[0] == 12345 and len(set(first)) == 3
    assert make(2).reset()[0][:, RUN].tolist() == [12345, 12346]
    with fastenv.ns3.VectorEnv("a-plus-b", 2) as envs, fastenv.ns3.Env("a-plus-b") as env:
        envs.reset(), env.reset()
        assert len({*envs.run_numbers, env.run_number}) == 3


@pytest.mark.parametrize("setter", ["file", "bind"])
def test_other_ways_to_set_the_run_number_count_as_set_run_does(make, setter):
    env, usual = make(setter=setter), make()
    for seed in (None, None, 7, None):
        assert env.reset(seed=seed)[0][RUN] == usual.reset(seed=seed)[0][RUN]


def test_the_setting_rngrun_is_a_seed(make):
    env = make(RngRun=5)
    assert [env.reset()[0][RUN] == 5 for _ in range(2)] == [True, False]
    assert (env.reset(options={"RngRun": "6"})[0][RUN], env.reset(seed=1)[0][RUN]) == (6, 1)
    assert make(2, RngRun=5).reset()[0][:, RUN].tolist() == [5, 6]


def test_settings_survive_a_reset_and_options_change_them(make):
    env = make(text="first", steps=1)
    assert [env.reset()[1]["info"] for _ in range(2)] == ["first", "first"]
    assert env.reset(options={"text": "second"})[1]["info"] == "second"
    assert env.reset()[1]["info"] == "second"
    assert env.reset(options={"settings": {"flag": True}})[1]["info"] == "flag"
    assert env.reset(options={"flag": False})[1]["info"] == "second"
    assert env.reset(options={"flag": None})[1]["info"] == "flag"
    assert env.settings == {"text": "second", "steps": 1, "flag": None}
    assert env.step(0)[2]


def test_numbers_are_written_so_that_ns3_reads_them_whole(make):
    env = make()
    cases = {1e18: "1000000000000000000.0", np.float32(2**60): f"{2**60}.0", Fraction(1, 4): "0.25", 1e-9: "1e-09"}
    assert {value: env.reset(options={"text": value})[1]["info"] for value in cases} == cases


def test_settings_pass_through_no_shell(make, tmp_path):
    text = "a b; touch made && $(touch made) `touch made` 'é\" > made\n*"
    assert make(text=text, cwd=tmp_path).reset()[1]["info"] == text
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"settings": {"a=b": 1}}, "cannot name a setting"),
        ({"settings": {"text": [1]}}, "must be a number, a bool, a path or text"),
        ({"settings": {"text": "a\0"}}, "zero byte"),
        ({"settings": {"text": "a" * 70_000}}, "at most 65,536 fit"),
        ({"settings": "--steps=1"}, "must be a dict"),
        ({"settings": {"nothing": 1}}, "(?s)status 1 before its first observation.*--nothing=1"),
        ({"timeout": 0}, "timeout must be"),
        ({"cwd": "/no/such/folder"}, "not a folder"),
        ({"max_episode_steps": 0}, "at least 1"),
        ({"on_stream": 3}, "must be a function"),
    ],
)
def test_wrong_arguments_are_named(make, keywords, message):
    with pytest.raises((ValueError, TypeError, OSError), match=message):
        make(**keywords)


def test_the_first_episode_starts_once_and_files_are_whole(make, tmp_path):
    env = make(file="log", steps=1, cwd=tmp_path, seed=3)
    env.reset(seed=3)
    env.step(0)
    env.reset()
    assert (tmp_path / "log").read_text() == "began finished "
    env.close()
    assert (tmp_path / "log").read_text() == "began finished began "


def test_observations_are_the_callers_unless_copy_is_off(make):
    for copies, first in ((True, 0), (False, 1)):
        env = make(copy=copies)
        observation, _ = env.reset()
        env.step(0)
        env.close()
        assert observation[STEP] == first


def test_several_envs_share_the_interface(make):
    env = make(mode="sockets")
    assert [env.reset()[1]["info"], *(env.step(0)[4]["info"] for _ in range(4))] == ["a0", "b0", "a1", "b1", "a2"]


def test_a_type_of_any_module_is_found_by_name(make):
    assert make(mode="lookup", text="ns3::LteHelper").reset()[1]["info"] == "ns3::Object"


def test_streamed_observations_come_with_the_next_step(make):
    env = make(streamed=1000, textSize=300)
    env.reset(seed=0)
    observation, reward, _, _, info = env.step(2)
    stream, plain = info["stream"], make()
    assert (len(stream), observation[STEP], reward) == (1000, 1, 1.5)
    assert stream.rewards.tolist() == [1.5] * 1000
    assert stream.texts == [info["info"]] * 1000 and len(info["info"]) == 300
    plain.reset(seed=0)
    assert stream.observations[:, DRAW].tolist() == [plain.step(0)[0][DRAW] for _ in range(2000)][1000:]


def test_a_callback_takes_a_stream_as_it_comes(make):
    pieces = []
    env = make(mode="stream", streamed=1, steps=100_000, text="t", on_stream=pieces.append)
    assert env.reset()[1] == {"info": "t"}
    assert np.array_equal(np.concatenate([piece.observations[:, STEP] for piece in pieces]), np.arange(100_000))
    assert {text for piece in pieces for text in piece.texts} == {"t"}
    assert max(map(len, pieces)) < 20_000
    assert env.step(0)[2]


def test_steps_need_a_reset_and_an_open_environment(make):
    env = make()
    with pytest.raises(ResetNeeded, match="before step"):
        env.step(0)
    env.close()
    env.close()
    for call in (env.reset, lambda: env.step(0)):
        with pytest.raises(ClosedEnvironmentError):
            call()


def next_run(env, results=None):
    with pytest.raises(ResetNeeded):
        env.step(0)
    run = env.reset()[0][RUN]
    env.close()
    return run if results is None else results.put(run)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning", "ignore:.*fork.*:RuntimeWarning")
def test_a_copy_plays_the_same_next_episode_and_leaves_the_original_alone(make):
    env = make()
    env.reset(seed=4)
    runs = [next_run(copy.deepcopy(env)), next_run(pickle.loads(pickle.dumps(env)))]
    for context in map(multiprocessing.get_context, ("fork", "spawn")):
        results = context.SimpleQueue()
        child = context.Process(target=next_run, args=(env, results))
        child.start()
        child.join()
        assert child.exitcode == os.EX_OK
        runs.append(results.get())
    assert env.step(0)[0][STEP] == 1
    assert runs == [env.reset()[0][RUN]] * 4


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning", "ignore:.*fork.*:RuntimeWarning")
def test_a_fork_while_another_thread_steps_has_its_own_turn(make):
    entered, leave, context = threading.Event(), threading.Event(), multiprocessing.get_context("fork")

    def dawdle(_):
        if threading.current_thread() is stepper:
            entered.set()
            leave.wait()

    env, results = make(streamed=1, on_stream=dawdle), context.SimpleQueue()
    stepper, child = threading.Thread(target=env.step, args=[0]), context.Process(target=next_run, args=(env, results))
    env.reset(seed=4)
    stepper.start()
    entered.wait()
    child.start()
    leave.set()
    child.join(60)
    child.kill()
    assert child.exitcode == os.EX_OK and results.get() == env.reset()[0][RUN]


def test_two_threads_take_turns(make):
    env, seen = make(), []
    env.reset()
    threads = [threading.Thread(target=lambda: seen.extend([env.step(0)[1] for _ in range(200)])) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(seen) == list(range(1, 401))
