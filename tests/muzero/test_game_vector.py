"""Games as a VectorEnv, in this process and in workers."""

import copy
import gc
import importlib.util
import os
import pickle
import signal
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.error import ClosedEnvironmentError, ResetNeeded
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from fastenv.muzero import GameEnv, GameError, GameVectorEnv, game_vector, vector_env
from tests import processes
from tests.muzero.own_games import Arcade, Faulty, Nim, Walk


def workers_of(envs):
    return [psutil.Process(process.pid) for process in envs._batch._processes]


def are_gone(started):
    def alive(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 30
    while any(map(alive, started)) and time.monotonic() < deadline:
        time.sleep(0.02)
    return not any(map(alive, started))


def assert_same(ours, theirs):
    for key in ("action_mask", "player"):
        assert np.array_equal(ours[key][theirs[f"_{key}"]], theirs[key][theirs[f"_{key}"]])


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(("game", "workers"), [(Walk, 0), (Nim, 0), (Walk, 2)])
def test_it_plays_as_gymnasiums_own(game, workers, mode):
    oracle = SyncVectorEnv([lambda: GameEnv(game())] * 5, autoreset_mode=mode)
    rng, endings = np.random.default_rng(0), np.zeros(2)
    with GameVectorEnv(game, 5, autoreset_mode=mode, workers=workers) as envs:
        (seen, info), (expected, _) = envs.reset(seed=3), oracle.reset(seed=3)
        for _ in range(40):
            assert np.array_equal(seen, expected) and seen in envs.observation_space
            actions = ((1 + rng.random(info["action_mask"].shape)) * info["action_mask"]).argmax(axis=1)
            (seen, *outcome, info), (expected, *their_outcome, theirs) = envs.step(actions), oracle.step(actions)
            assert np.array_equal(outcome, their_outcome) and info.keys() == theirs.keys()
            assert_same(info, theirs)
            ended = outcome[1] | outcome[2]
            endings += outcome[1].sum(), outcome[2].sum()
            if mode is AutoresetMode.SAME_STEP and ended.any():
                assert np.array_equal(info["final_obs"][ended], np.stack(theirs["final_obs"][ended]))
                assert np.array_equal(info["_final_obs"], ended)
                assert_same(info["final_info"], theirs["final_info"])
            if mode is AutoresetMode.DISABLED and ended.any():
                with pytest.raises(ResetNeeded, match="reset_mask"):
                    envs.step(actions)
                options = {"reset_mask": ended}
                (seen, info), (expected, theirs) = envs.reset(options=options), oracle.reset(options=options)
                assert_same(info, theirs)
    assert endings[0] and (endings[1] or game is Nim)


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
@pytest.mark.parametrize(("name", "limit"), [("CartPole-v1", 14), ("FrozenLake-v1", 5), ("Taxi-v4", 9)])
def test_environments_play_as_in_gymnasiums_own(name, limit, mode):
    def make():
        return gym.make(name, max_episode_steps=limit)

    rng = np.random.default_rng(0)
    for source, given in ((name, limit), (make, None), (make, limit + 3), (make, -1)):
        envs = GameVectorEnv(source, 4, max_episode_steps=given, autoreset_mode=mode, workers=0)
        oracle, cuts = SyncVectorEnv([make] * 4, autoreset_mode=mode), 0
        assert np.array_equal(envs.reset(seed=1)[0], oracle.reset(seed=1)[0])
        for actions in rng.integers(envs.single_action_space.n, size=(40, 4)):
            (*ours, info), (seen, rewards, terminated, truncated, theirs) = envs.step(actions), oracle.step(actions)
            assert all(map(np.array_equal, ours, (seen, rewards, terminated, truncated & ~terminated)))
            assert "final_obs" not in info or not info["final_obs"][~info["_final_obs"]].any()
            if mode is AutoresetMode.SAME_STEP:
                assert (info["action_mask"] == theirs.get("action_mask", 1)).all()
            cuts += ours[3].sum()
        assert cuts


class Scripted(gym.Env):
    observation_space, action_space = gym.spaces.Box(-9, 9, (2,)), gym.spaces.Discrete(2)
    still, opened = np.zeros(2, np.float32), 0

    def __init__(self, result=None):
        self.result = result
        Scripted.opened += 1

    def reset(self, seed=None, options=None):
        return self.still, {}

    def step(self, action):
        return self.result if action else (self.still, 0.0, False, False, {})

    def close(self):
        Scripted.opened -= 1


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ((np.float32([0, np.nan]), 0.0, False, False, {}), "returned an observation that holds nan"),
        ((np.float32([0, np.nan]), 0.0, True, False, {}), "returned an observation that holds nan"),
        ((np.float32([0]), 0.0, False, False, {}), "returned an observation of shape"),
        ((Scripted.still, 1e39, False, False, {}), "returned the reward 1e"),
        ((Scripted.still, 0.0, False, None, {}), "returned done = None"),
        ((Scripted.still, 0.0, False, {}), "raised ValueError: not enough values"),
        ((Scripted.still, 0.0, False, False, None), "raised TypeError"),
    ],
)
def test_an_environments_bad_step_is_named_and_all_that_were_made_are_closed(result, message):
    before = Scripted.opened
    with vector_env(lambda: Scripted(result), 3, workers=0) as envs, pytest.raises(GameError, match=f"step {message}"):
        envs.reset()
        envs.step([0, 1, 0])
    assert Scripted.opened == before


def test_options_and_the_render_mode_reach_an_environment():
    with GameVectorEnv("CartPole-v1", 2, workers=0) as envs:
        envs.reset()
        options = {"low": 0.125, "high": 0.125, "reset_mask": np.array([False, True])}
        assert (envs.reset(options=options)[0] == 0.125).all(axis=1).tolist() == [False, True] and len(options) == 3
        assert (envs.reset()[0] < 0.1).all()
    with GameVectorEnv("ALE/Pong-v5", 1, render_mode="rgb_array") as envs:
        assert np.array_equal(envs.reset()[0], envs.render()) and envs.metadata["render_fps"] == 30
        # ALE pickles only its arguments, so a copy would silently play from the start.
        with copy.deepcopy(envs) as other, pytest.raises(ResetNeeded):
            other.step([0])
    with pytest.raises(ValueError, match="made with render_mode=None"):
        GameVectorEnv(gym.make("CartPole-v1"), 2, render_mode="rgb_array")


def test_copies_must_have_the_same_actions():
    counts = iter([3, 3, 2])
    with pytest.raises(GameError, match="returned 2, but another instance has 3"):
        vector_env(type("Odd", (Walk,), {"get_num_actions": lambda _: next(counts)}), 2, workers=0).reset()


@pytest.mark.parametrize("workers", [0, 1])
def test_threads_take_turns(workers):
    with vector_env(Walk(pause=1e-4), 2, workers=workers) as envs, ThreadPoolExecutor(4) as pool:
        runs = []
        for each in (map, pool.map):
            envs.reset(seed=0)
            runs.append(sorted(each(lambda _: repr(envs.step([2, 2])), range(60))))
    assert runs[0] == runs[1]


def test_another_thread_can_close_games_that_hang():
    envs = vector_env(Faulty("hangs", after=0), 1, workers=1)
    envs.reset()
    started = workers_of(envs)
    with ThreadPoolExecutor(1) as pool:
        stepping = pool.submit(envs.step, [0])
        while not envs._batch._last_call(0).endswith("get_next_state"):
            time.sleep(0.01)
        envs.close()
        with pytest.raises(ClosedEnvironmentError, match=r"closed during Faulty\.get_next_state"):
            stepping.result()
    assert are_gone(started)


def test_a_fork_leaves_its_parents_games_alone_and_starts_its_own():
    script = """
        import os, signal, threading, time, warnings
        from gymnasium.error import ResetNeeded
        from fastenv.muzero import vector_env
        from tests.muzero.own_games import Faulty, Walk

        away, here = (vector_env(Walk(slip=0), 2, workers=workers) for workers in (1, 0))
        busy = vector_env(Faulty("hangs", after=0), 1, workers=0)
        for envs in (away, here, busy):
            envs.reset(seed=0)
        threading.Thread(target=busy.step, args=([0],), daemon=True).start()
        while busy._lock.acquire(blocking=False):
            busy._lock.release()
            time.sleep(0.01)
        warnings.simplefilter("ignore", DeprecationWarning)
        if not os.fork():
            signal.alarm(60)
            for envs in (away, busy):
                try:
                    envs.step([1] * envs.num_envs)
                except ResetNeeded as error:
                    print("fork" in str(error))
                envs.reset()
            print(away.step([0, 0])[0][:, 0], here.step([2, 2])[0][:, 0], flush=True)
            away.close()
            os._exit(0)
        print(os.wait()[1], away._board.orders.tolist(), away.step([2, 2])[0][:, 0])
    """
    assert processes.output_of(script).splitlines() == ["True", "True", "[-1. -1.] [1. 1.]", "0 [-1, -1] [1. 1.]"]


def test_a_full_disk_is_an_error_before_any_worker_starts(monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: Path("/dev/full").open("r+b"))  # noqa: SIM115
    with pytest.raises(OSError, match="No space left"):
        vector_env(Walk, 2, workers=1).reset()


def test_the_form_that_learners_get():
    envs = vector_env(Nim(), 3)
    _, info = envs.reset()
    assert (envs.num_players, info["player"].tolist(), info["action_mask"].dtype) == (2, [0, 0, 0], np.int8)
    assert envs.step([1, 1, 0])[4]["player"].tolist() == [1, 1, 1]
    _, rewards, terminated, _, info = envs.step([1, 0, 0])
    assert (rewards.tolist(), rewards.dtype, terminated.tolist()) == ([1, 0, 0], np.float32, [True, False, False])
    assert info["action_mask"].tolist() == [[1, 1], [1, 0], [1, 1]] and envs.render() == ("||||", "|", "||")


def test_results_are_the_callers_and_copies_of_an_env_differ():
    original = gym.make("CartPole-v1")
    original.reset(seed=0)
    envs = vector_env(original, 4)
    first = envs.reset()[0]
    kept = first.copy()
    envs.step([0] * 4)
    assert np.array_equal(first, kept) and len(np.unique(first, axis=0)) == 4


def test_a_time_limit_replaces_that_of_an_id():
    envs = vector_env("MountainCar-v0", 1, max_episode_steps=210)
    envs.reset(seed=0)
    assert [envs.step([1])[3][0] for _ in range(210)] == [False] * 209 + [True]
    assert vector_env("MountainCar-v0", 1).max_episode_steps == 200


def test_only_slow_games_get_workers(monkeypatch):
    monkeypatch.setattr(game_vector, "thread_count", lambda _: 4)
    assert [GameVectorEnv(Walk(pause=pause), count).workers for pause, count in ((0, 3), (0.005, 3), (0.005, 1))] == [
        0,
        3,
        0,
    ]
    game = type("Walk", (Walk,), {"lock": threading.Lock()})(pause=0.005)
    with pytest.warns(RuntimeWarning, match="Walk cannot be sent to worker processes"):
        assert GameVectorEnv(game, 3).workers == 0
    with pytest.raises(TypeError, match="workers=0"):
        GameVectorEnv(game, 3, workers=1)


def test_atari_plays_the_same_in_workers():
    def frames(workers):
        with vector_env(Arcade(), 2, workers=workers, max_episode_steps=8) as envs:
            envs.reset(seed=0)
            steps = [envs.step([1, 3 + step % 2]) for step in range(8)]
            assert envs.frame_skip == 4 and envs.single_action_space.n == 18 and steps[-1][3].all()
            return np.array([step[0] for step in steps])

    here = frames(0)
    assert here.shape == (8, 2, 210, 160, 3) and here.dtype == np.uint8 and (here[0] != here[6]).any()
    assert np.array_equal(here, frames(1))


@pytest.mark.parametrize("workers", [0, 1])
def test_copies_go_on_with_the_same_random_numbers(workers):
    with GameVectorEnv(Walk, 3, workers=workers) as envs:
        envs.reset(seed=0)
        envs.step([2] * 3)
        copies = [envs, pickle.loads(pickle.dumps(envs)), copy.deepcopy(envs)]
        runs = [[each.step([2] * 3)[0] for _ in range(20)] for each in copies]
    assert np.array_equal(runs[0], runs[1]) and np.array_equal(runs[0], runs[2])


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("nan", r"Faulty\.get_next_state returned an observation that holds nan"),
        ("raises", r"(?s)Faulty\.get_next_state raised KeyError.*own_games\.py"),
        ("exits", r"died \(exit status 3\), and its last call was Faulty\.get_next_state"),
        ("is killed", r"signal 9\), and its last call was Faulty\.get_next_state"),
        ("exits, leaving a child", r"exit status 3.*Faulty\.get_next_state"),
    ],
)
def test_a_fault_in_a_worker_is_named_and_leaves_no_process(fault, message):
    envs = vector_env(Faulty(fault, after=1), 2, workers=1 + (fault == "exits"))
    envs.reset()
    envs.step([0, 0])
    started = workers_of(envs)
    with pytest.raises(GameError, match=message):
        envs.step([0, 0])
    assert not any(process.is_running() for process in started)
    with pytest.raises(ResetNeeded):
        envs.step([0, 0])


def test_ctrl_c_ends_a_game_that_hangs_and_reset_starts_again():
    envs = vector_env(Faulty("hangs", after=0), 1, workers=1)
    envs.reset()
    started = workers_of(envs)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        envs.step([0])
    assert are_gone(started) and envs.reset()[0].tolist() == [[0, 0]]
    started = workers_of(envs)
    del envs
    gc.collect()
    assert are_gone(started)


def test_a_script_needs_no_main_guard_nor_torch_and_its_workers_die_with_it(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("""if True:
        import sys, time
        sys.modules["torch"] = None
        import fastenv

        class Own(fastenv.muzero.MuZeroGame):
            reset = lambda self: [0]
            get_num_actions = lambda self: 2
            def get_next_state(self, action, player):
                if action:
                    print("stuck", flush=True)
                    time.sleep(300)
                return [1], len({"torch", "numba"} & sys.modules.keys()), False

        try:
            fastenv.muzero.train(Own)
        except ModuleNotFoundError as error:
            print(error)
        envs = fastenv.muzero.vector_env(Own, 1, workers=1)
        envs.reset()
        print(envs.step([0])[1], flush=True)
        envs.step([1])
    """)
    with processes.start(script) as process:
        try:
            lines = [process.stdout.readline().decode().strip() for _ in range(3)]
            started = psutil.Process(process.pid).children()
        finally:
            process.kill()
        assert len(started) == 1 and are_gone(started), process.stderr.read()
    assert 'pip install ".[muzero]"' in lines[0] and lines[1:] == ["[0.]", "stuck"]


def test_workers_get_what_they_could_not_import(tmp_path, monkeypatch):
    (tmp_path / "stray.py").write_text("""if True:
        import threading, gymnasium as gym

        class Locked(gym.Env):
            observation_space = action_space = gym.spaces.Discrete(9)
            def __init__(self, start):
                self.start, self.lock = start, threading.Lock()
            def reset(self, seed=None, options=None):
                return self.start, {}
    """)
    spec = importlib.util.spec_from_file_location("stray", tmp_path / "stray.py")
    monkeypatch.setitem(sys.modules, "stray", module := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(module)
    monkeypatch.setitem(gym.registry, "Stray-v0", EnvSpec("Stray-v0", module.Locked, kwargs={"start": 7}))
    with vector_env("Stray-v0", 2, workers=1) as envs:
        envs.reset()
        with pytest.raises(TypeError, match="Stray-v0 cannot be pickled"):
            pickle.dumps(envs)
        assert envs.reset(options={"reset_mask": np.array([True, False])})[0].tolist() == [7, 7]


def test_misuse_is_refused():
    shared = gym.make("CartPole-v1")
    with pytest.raises(GameError, match="a new environment each time"):
        vector_env(lambda: shared, 2)
    with pytest.raises(GameError, match=r"Same\.make_fresh_instance returned the same game"):
        vector_env(type("Same", (Walk,), {"make_fresh_instance": lambda self: self}), 2)
    with pytest.raises(MemoryError, match="use fewer"):
        vector_env(type("Vast", (Walk,), {"reset": lambda self: np.zeros(10**6)}), 10**6, workers=0)
    envs = vector_env(Walk, 2)
    with pytest.raises(ResetNeeded):
        envs.reset(options={"reset_mask": np.array([True, False])})
    envs.reset()
    with pytest.raises(ValueError, match=r"actions\[1\] is 3"):
        envs.step([0, 3])
    envs.step([1, 1])
    envs.close()
    for use in (envs.reset, envs.render, lambda: envs.step([1, 1])):
        with pytest.raises(ClosedEnvironmentError):
            use()
