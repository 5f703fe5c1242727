import copy
import dataclasses
import pickle
import sys
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode

from fastenv import Env, ModelFault, VectorEnv, tcp
from tests.games import nim
from tests.mdps import Mdp, Outcome
from tests.processes import output_of
from tests.uncompiled import uncompiled

CLIENT = tcp.model("client")
MODELS = {"packed": CLIENT, "direct": dataclasses.replace(CLIENT, finite=None), "plain": CLIENT.plain()}


def started(count=5, model=CLIENT, **options):
    envs = VectorEnv(model, count, **{"max_episode_steps": 4} | options)
    envs.reset(seed=0)
    return envs


def actions_at(step, count=5):
    return np.random.default_rng(step).integers(5, size=count)


def arrays_in(results):
    if isinstance(results, np.ndarray):
        return [results]
    return [array for part in (results.values() if isinstance(results, dict) else results) for array in arrays_in(part)]


def assert_same_future(envs, other, steps=12):
    for step in range(steps):
        actions = actions_at(step, envs.num_envs)
        np.testing.assert_equal(envs.step(actions), other.step(actions))


SIZES = pytest.mark.parametrize("count", [5, 1500, 5000])  # plain arrays, aligned ones, and steps without the GIL


@SIZES
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize("hold", [lambda array: array, lambda array: array[1:][::2], memoryview, np.from_dlpack])
def test_nothing_that_the_caller_holds_is_overwritten(count, mode, hold):
    envs, kept = started(count, autoreset_mode=mode), []
    for step in range(60):
        results = envs.reset() if step % 29 == 0 else envs.step(actions_at(step, count))
        arrays = arrays_in(results)
        array = arrays[step // 3 % len(arrays)]
        array.view(np.uint8).fill(7)
        kept.append(hold(array))
        del results, arrays, array
    assert all(set(np.asarray(each).tobytes()) == {7} for each in kept)


@SIZES
def test_a_weak_reference_never_sees_later_results(count):
    envs = started(count)
    reference = weakref.ref(envs.step(actions_at(0, count))[1])
    reference().fill(7)
    for step in range(4):
        envs.step(actions_at(step, count))
        assert reference() is None or (reference() == 7).all()


def reshape(array):
    array.shape = (1, *array.shape[::-1])


def flatten(array):
    array.shape = (-1,)


def retype(array):
    array.dtype = f"u{array.itemsize}"


def freeze(array):
    array.flags.writeable = False


def restride(array):
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        array.strides = (0,) * array.ndim


def scribble(array):
    array.fill(0 if array.all() else 1)


@SIZES
@pytest.mark.parametrize("spoil", [reshape, flatten, retype, freeze, restride, scribble])
def test_what_the_caller_did_to_old_results_never_shows(count, spoil):
    envs, untouched = (started(count, autoreset_mode="SameStep") for _ in range(2))
    for step in range(36):
        found, expected = (arrays_in(each.step(actions_at(step, count))) for each in (envs, untouched))
        for position in range(len(expected)):
            np.testing.assert_array_equal(found[position], expected[position], strict=True)
            assert found[position].flags.writeable
        spoil(found[step // 3 % len(found)])
        del found


def test_results_that_were_dropped_are_used_again():
    envs = started()
    allocate, calls = envs._engine._allocate, []
    envs._engine._allocate = lambda: calls.append(1) or allocate()
    for step in range(10):
        results = envs.step(actions_at(step))
    assert results and not calls


def test_a_single_env_hands_out_copies():
    env = Env(nim.plain())
    first, info = env.reset(seed=0)
    kept = copy.deepcopy((first, info))
    while not env.step(0)[2]:
        pass
    np.testing.assert_equal((first, info), kept)


@pytest.mark.parametrize("model", MODELS)
def test_without_copies_the_same_arrays_come_back(model):
    envs, copying = started(model=MODELS[model], copy=False), started()
    first = arrays_in(envs.step(actions_at(0)))
    copying.step(actions_at(0))
    assert_same_future(envs, copying)
    assert list(map(id, arrays_in(envs.step(list(actions_at(1)))))) == list(map(id, first))
    assert envs.reset()[0] is first[0]


@pytest.mark.parametrize("model", MODELS)
def test_without_copies_a_reshaped_result_is_still_filled_in_rightly(model):
    envs, copying = started(model=MODELS[model], copy=False), started()
    for step in range(6):
        for found, expected in zip(*(arrays_in(each.step(actions_at(step))) for each in (envs, copying)), strict=True):
            assert found.tobytes() == expected.tobytes()
            found.shape = (1, 1, -1)


@pytest.mark.parametrize(
    "convert",
    [
        list,
        lambda actions: tuple(actions.tolist()),
        lambda actions: np.repeat(actions, 2)[::2],
        lambda actions: actions[::-1].copy()[::-1],
        lambda actions: pickle.loads(pickle.dumps(actions)),
        lambda actions: np.frombuffer(b"." + actions.tobytes(), actions.dtype, offset=1),
        np.ma.array,
        *(lambda actions, dtype=dtype: actions.astype(dtype) for dtype in ("i1", "u1", "i2", "i4", "u8", ">i8", "q")),
    ],
)
def test_actions_in_any_integer_form(convert):
    envs, other = started(), started()
    for step in range(8):
        np.testing.assert_equal(envs.step(convert(actions_at(step))), other.step(actions_at(step)))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda envs: envs.step(np.int64([0, 0, 0, 0, 5])), ValueError, r"actions\[4\] is 5, but an action is from 0"),
        (lambda envs: envs.step(np.int32([0, -1, 0, 0, 0])), ValueError, r"actions\[1\] is -1"),
        (lambda envs: envs.step(np.int64([256, 0, 0, 0, 0])), ValueError, r"actions\[0\] is 256"),
        (lambda envs: envs.step(np.int64([2**32, 0, 0, 0, 0])), ValueError, r"actions\[0\] is 4294967296"),
        (lambda envs: envs.step(np.zeros(5)), TypeError, "actions must be integers, not float64"),
        (lambda envs: envs.step(np.zeros(5, bool)), TypeError, "actions must be numeric"),
        (lambda envs: envs.step(None), TypeError, "actions must be numeric, not None"),
        (lambda envs: envs.step(np.zeros(4, int)), ValueError, r"shape \(5,\), not \(4,\)"),
        (lambda envs: envs.step(np.zeros((5, 1), int)), ValueError, r"shape \(5,\), not \(5, 1\)"),
        (lambda envs: envs.step(0), ValueError, r"shape \(5,\), not \(\)"),
        (lambda envs: envs.reset(seed=-1), ValueError, "seed must be at least 0"),
        (lambda envs: envs.reset(seed=2**64 - 1), ValueError, "seed must be at most"),
        (lambda envs: envs.reset(seed=[1, 2]), ValueError, "2 seeds for 5 environments"),
        (lambda envs: envs.reset(seed=[1, 2, 3, 4, 0.5]), TypeError, "seed must be an integer"),
        (lambda envs: envs.reset(options={"reset_mask": [1, 0, 0, 0, 0]}), TypeError, "reset_mask must be boolean"),
        (lambda envs: envs.reset(options={"reset_mask": [True]}), ValueError, r"reset_mask must have shape \(5,\)"),
    ],
)
def test_bad_input_changes_nothing(model, call, error, message):
    envs, other = (started(model=MODELS[model], copy=False) for _ in range(2))
    with pytest.raises(error, match=message):
        call(envs)
    assert_same_future(envs, other)


@pytest.mark.parametrize("action", [5, -1, np.int64(5), 1.0, True, "1", None, [1], np.array([1]), np.array(1.0)])
def test_a_bad_action_for_a_single_env_changes_nothing(action):
    env, other = Env(CLIENT), Env(CLIENT)
    env.reset(seed=0), other.reset(seed=0)
    with pytest.raises((TypeError, ValueError), match="action must be"):
        env.step(action)
    for good in (np.array(1), np.uint8(2), 3, np.int64(4)) * 4:
        assert env.step(good)[:4] == other.step(int(good))[:4]


def test_reset_comes_first():
    envs = VectorEnv(CLIENT, 2)
    for call in (
        lambda: envs.step([0, 0]),
        lambda: envs.reset(options={"reset_mask": np.array([True, False])}),
        lambda: envs.states,
        lambda: copy.deepcopy(envs).step([0, 0]),
        lambda: Env(CLIENT).step(0),
    ):
        with pytest.raises(ResetNeeded, match="reset"):
            call()


@pytest.mark.parametrize("model", MODELS)
def test_without_autoreset_an_ended_episode_must_be_reset(model):
    envs, other = (started(model=MODELS[model], autoreset_mode="disabled") for _ in range(2))
    assert_same_future(envs, other, 4)
    options = {"reset_mask": np.arange(5) != 3}
    envs.reset(options=options), other.reset(options=options)
    with pytest.raises(ResetNeeded, match="environment 3 has ended"):
        envs.step(actions_at(0))
    envs.reset(options={"reset_mask": ~options["reset_mask"]}), other.reset(options={"reset_mask": np.arange(5) == 3})
    assert_same_future(envs, other, 4)


MASKED = Mdp(3, [Outcome(1, 0)], [{0: [Outcome(0.5, 0, 1), Outcome(0.5, 0, 2, True)]}])


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize("copies", [True, False])
def test_a_fault_changes_nothing(mode, copies):
    envs, other = (started(30, MASKED.model(), autoreset_mode=mode, copy=copies) for _ in range(2))
    for _ in range(8):
        np.testing.assert_equal(*(each.step(np.zeros(30, int)) for each in (envs, other)))
        last = np.flatnonzero(envs.states[:, 0] == 0)[-1]
        with pytest.raises(ModelFault, match=f"environment {last}, action a2: that action is masked"):
            envs.step(2 * (np.arange(30) >= last))
        assert (envs.states == other.states).all()


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"num_envs": 0}, ValueError, "num_envs must be at least 1"),
        ({"num_envs": 2.0}, TypeError, "num_envs must be an integer"),
        ({"max_episode_steps": 0}, ValueError, "max_episode_steps must be at least 1"),
        ({"autoreset_mode": "never"}, ValueError, "no autoreset_mode 'never'"),
        ({"model": "client"}, TypeError, "expected a fastenv.Model"),
        (
            {"model": dataclasses.replace(CLIENT, state_width=10**4), "num_envs": 10**9},
            MemoryError,
            "1,000,000,000 environments would take 80,082.0 GB",
        ),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        VectorEnv(**{"model": CLIENT} | arguments)


def through_read_only_buffers(envs):
    """As Ray passes objects between processes."""
    buffers = []
    payload = pickle.dumps(envs, 5, buffer_callback=buffers.append)
    frozen = [bytes(buffer) for buffer in buffers]
    return pickle.loads(payload, buffers=frozen)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP], ids=lambda mode: mode.name)
@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda envs: pickle.loads(pickle.dumps(envs)), through_read_only_buffers]
)
def test_a_copy_keeps_the_streams(model, mode, duplicate):
    envs = started(40, MODELS[model], autoreset_mode=mode, max_episode_steps=10)
    for step in range(21):
        envs.step(actions_at(step, 40))
    other = duplicate(envs)
    assert_same_future(envs, other, 25)
    np.testing.assert_equal(envs.reset(), other.reset())


def test_a_copy_of_a_single_env_keeps_its_stream():
    env = Env(CLIENT, max_episode_steps=5)
    env.reset(seed=0), env.reset(), env.step(1)
    other = pickle.loads(pickle.dumps(env))
    for action in actions_at(0, 30):
        np.testing.assert_equal(env.step(action), other.step(action))


def test_stepping_as_plain_python_refuses_bad_actions_too():
    with uncompiled(), pytest.raises(ValueError, match=r"actions\[0\] is -300"):
        started().step(np.full(5, -300))


@pytest.mark.parametrize(("count", "model"), [(5, "packed"), (5000, "packed"), (5000, "direct"), (5, "plain")])
def test_steps_from_two_threads_are_whole_steps(count, model):
    def digest(envs, steps):
        return [hash(b"".join(each.tobytes() for each in arrays_in(envs.step(actions)))) for _ in range(steps)]

    envs, actions, interval = started(count, MODELS[model]), actions_at(1, count), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(2) as pool:
            first, second = pool.map(digest, [envs] * 2, [300] * 2)
    finally:
        sys.setswitchinterval(interval)
    assert sorted(first + second) == sorted(digest(started(count, MODELS[model]), 600))


def test_a_fork_while_another_thread_steps():
    script = """
        import os, signal, threading, numpy as np, fastenv

        def work():
            while not done:
                envs.step(actions)

        envs, done = fastenv.VectorEnv(fastenv.tcp.model(), 200_000, max_episode_steps=5), False
        actions, _ = np.zeros(200_000, int), envs.reset(seed=0)
        (thread := threading.Thread(target=work)).start()
        statuses = []
        for _ in range(10):
            if not (child := os.fork()):
                signal.alarm(30)
                truncated = np.array([envs.step(actions)[3] for _ in range(6)])
                os._exit(int(truncated.all(axis=1).sum() != 1))  # no environment is a step ahead of another
            statuses.append(os.waitpid(child, 0)[1])
        done = True
        print(set(statuses))
    """
    assert output_of(script) == "{0}"


def test_a_fork_after_threads():
    script = """
        import multiprocessing, gymnasium, fastenv

        def work(_):
            out = fastenv.rollout(model, episodes=10**5, seed=0, threads=2)
            run = fastenv.tabular.train(model, agents=100, episodes=50, seed=0, threads=2)
            return out.mean_return, run.q.tobytes(), envs.step([1] * 5000)[0].tobytes()

        model = fastenv.tcp.model()
        envs = fastenv.VectorEnv(model, 5000)
        envs.reset(seed=0)
        work(0)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.map(work, [0]) == [work(0)]
        forked = gymnasium.make_vec("fastenv/Tcp-v0", 2, "async", vector_kwargs={"context": "fork"})
        print(forked.reset(seed=0)[0].tolist() == envs.reset(seed=0)[0][:2].tolist())
        forked.close()
    """
    assert output_of(script) == "True"
