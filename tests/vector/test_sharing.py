import dataclasses
import signal
import threading

import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode

from fastenv import ModelFault, VectorEnv, tcp
from fastenv.vector import sharing
from tests.vector.lockstep import run_side_by_side
from tests.vector.test_engine import MASKED, assert_same_future

COUNT, JUDGE = 8269, sharing.SharedStep._judge
CLIENT = tcp.model("client")
MODELS = {"packed": CLIENT, "direct": dataclasses.replace(CLIENT, finite=None)}


@pytest.fixture(autouse=True)
def workers(monkeypatch):
    """Makes every step but the first seem long and worth sharing, and collects the threads that take part."""
    take, seen = sharing._Part.take, set()
    monkeypatch.setattr(sharing, "_SECONDS_EACH", 1e-12)
    monkeypatch.setattr(sharing.SharedStep, "_judge", lambda *_: None)
    monkeypatch.setattr(sharing._Part, "take", lambda *arguments: seen.add(threading.get_ident()) or take(*arguments))
    return seen


def pair(model, **options):
    both = [VectorEnv(model, COUNT, threads=threads, **{"max_episode_steps": 5} | options) for threads in (3, 1)]
    for envs in both:
        envs.reset(seed=0)
        envs.step(np.zeros(COUNT, int))
    return both


@pytest.mark.parametrize("mode", AutoresetMode, ids=lambda mode: mode.name)
@pytest.mark.parametrize("model", MODELS)
def test_threads_change_no_result(model, mode, workers):
    run_side_by_side(*pair(MODELS[model], autoreset_mode=mode), 12, 0)
    assert len(workers) > 1


def test_a_short_step_starts_no_thread(monkeypatch, workers):
    monkeypatch.setattr(sharing, "_SECONDS_EACH", 60)
    assert_same_future(*pair(CLIENT), 3)
    assert not workers


@pytest.mark.parametrize(("taken", "expected"), [(0.6, list(range(30))), (1.5, [0, 2, 7, 24])])
def test_sharing_that_does_not_pay_is_paused_for_longer_each_time(monkeypatch, workers, taken, expected):
    monkeypatch.setattr(sharing.SharedStep, "_judge", lambda self, *_: JUDGE(self, 1.0, taken))
    envs, shared = pair(CLIENT)[0], []
    for _ in range(30):
        workers.clear()
        envs.step(np.zeros(COUNT, int))
        shared.append(bool(workers))
    assert np.flatnonzero(shared).tolist() == expected


def test_a_fault_on_one_thread_takes_back_the_step_of_all():
    shared, alone = pair(MASKED.model())
    live = np.flatnonzero(shared.states[:, 0] == 0)
    for first in (live[-1], live[len(live) // 2], live[0]):
        with pytest.raises(ModelFault, match=f"environment {first}, action a2"):
            shared.step(2 * (np.arange(COUNT) >= first))
    np.testing.assert_equal(*(envs.step(np.zeros(COUNT, int)) for envs in (shared, alone)))


@pytest.mark.parametrize("model", MODELS)
def test_an_ended_episode_on_one_thread_stops_the_step_of_all(model):
    both, last = pair(MODELS[model], autoreset_mode="Disabled", max_episode_steps=1), np.arange(COUNT) == COUNT - 1
    for envs in both:
        envs.reset(options={"reset_mask": ~last})
    with pytest.raises(ResetNeeded, match=f"environment {COUNT - 1} has ended"):
        both[0].step(np.ones(COUNT, int))
    for envs in both:
        envs.reset(options={"reset_mask": last})
    assert_same_future(*both, 1)


def test_ctrl_c_waits_for_the_whole_step(monkeypatch, request):
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, earlier))
    (shared, alone), take = pair(MODELS["direct"]), sharing._Part.take
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(sharing._Part, "take", lambda part, stage: take(part, stage) or interrupt(part))
        shared.step(np.ones(COUNT, int))
    alone.step(np.ones(COUNT, int))
    assert_same_future(shared, alone, 6)


def interrupt(part):
    if part.start == 0:
        signal.raise_signal(signal.SIGINT)
