"""A batch of simulations, against Gymnasium's own batch of single ones."""

import multiprocessing

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from tests.ns3.probing import ACTION, DRAW, RUN, STEP

SETTINGS = [{"steps": 2, "text": "a"}, {"overAt": 3}, {}, {"overAt": 0}]


@pytest.mark.parametrize("mode", AutoresetMode)
def test_each_autoreset_mode_equals_gymnasiums(make, mode):
    options = {"max_episode_steps": 4, "truncate_at_end": True}
    ours = make(4, settings=SETTINGS, autoreset_mode=mode, **options)
    singles = [make(settings=each, **options) for each in SETTINGS]
    theirs = SyncVectorEnv([lambda env=env: env for env in singles], autoreset_mode=mode)
    assert ours.metadata["autoreset_mode"] is mode
    assert data_equivalence(ours.reset(seed=5), theirs.reset(seed=5), exact=True)
    for actions in np.random.default_rng(0).integers(3, size=(12, 4)):
        found, expected = ours.step(actions), list(theirs.step(actions))
        expected[1] = expected[1].astype(np.float32)
        assert data_equivalence(found, tuple(expected), exact=True)
        if mode is AutoresetMode.DISABLED:
            with pytest.raises(ResetNeeded, match="has ended"):
                ours.step(actions)
            resets = [each.reset(options={"reset_mask": found[2] | found[3]})[0] for each in (ours, theirs)]
            assert np.array_equal(*resets)


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
@pytest.mark.parametrize("batch_size", [None, 2])
def test_first_ready_stepping_gives_each_simulation_its_lockstep_trajectory(make, mode, batch_size):
    def entries(observations, rewards, terminated, truncated, info):
        finals = info.get("final_obs", [None] * len(rewards))
        rows = zip(observations.tolist(), rewards, terminated, truncated, info["info"], map(str, finals), strict=True)
        return list(rows)

    envs = make(4, settings=SETTINGS, autoreset_mode=mode, batch_size=batch_size)
    observations, _ = envs.reset(seed=1)
    expected, found = [], [[] for _ in range(4)]
    for _ in range(8):
        results = envs.step((observations[:, DRAW] * 3).astype(int))
        observations = results[0]
        expected.append(entries(*results))
    envs.async_reset(seed=1)
    while min(map(len, found)) < 9:
        results = envs.recv()
        ids = results[4]["env_id"]
        assert len(ids) == (batch_size or len(ids))
        for lane, entry in zip(ids, entries(*results), strict=True):
            found[lane].append(entry)
        envs.send((results[0][:, DRAW] * 3).astype(int), ids)
    assert [list(step) for step in zip(*(each[1:9] for each in found), strict=True)] == expected


def test_recv_does_not_wait_for_the_slowest(make):
    envs = make(2, settings=[{"fault": "hang"}, {}])
    envs.reset()
    envs.send([0, 0])
    for step in range(1, 5):
        observations, *_, info = envs.recv()
        assert (info["env_id"].tolist(), observations[0, STEP]) == ([1], step)
        envs.send([0], [1])


def test_misuse_of_send_and_recv_sends_nothing(make):
    envs = make(3)
    for call in (
        envs.recv,
        lambda: envs.step([0, 0, 0]),
        lambda: envs.reset(options={"reset_mask": [True, True, False]}),
    ):
        with pytest.raises(ResetNeeded):
            call()
    envs.reset()
    with pytest.raises(ResetNeeded, match="0 are due"):
        envs.recv()
    for ids in ([0, 0], [0, 3], [0, -1], [0.0, 1.0], [[0, 1]], [0]):
        with pytest.raises(ValueError, match=r"env_ids|shape"):
            envs.send([1, 1], ids)
    with pytest.raises(ValueError, match=r"actions\[2\] is 3"):
        envs.step([0, 1, 3])
    envs.send([], [])
    envs.send([2], [1])
    with pytest.raises(ResetNeeded, match="simulation 1 has not been received"):
        envs.step([0, 0, 0])
    with pytest.raises(ResetNeeded, match="waits for 2 results, but 1"):
        envs.recv(2)
    assert envs.recv()[0][:, ACTION].tolist() == [2]
    assert envs.step([0, 0, 0])[0][:, STEP].tolist() == [1, 2, 1]


def test_without_copies_the_batch_is_the_shared_memory(make):
    envs = make(2, copy=False)
    observations, _ = envs.reset()
    assert envs.step([1, 2])[0] is observations is envs.observations
    assert observations.flags.c_contiguous and observations[:, ACTION].tolist() == [1, 2]
    observations.resize(1, 10)
    envs.send([0], [1])
    assert envs.recv()[0][:, STEP].tolist() == [2]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning", "ignore:.*fork.*:RuntimeWarning")
def test_a_fork_cannot_take_its_parents_results(make):
    envs = make(2)
    envs.async_reset()
    child = multiprocessing.get_context("fork").Process(target=pytest.raises, args=(ResetNeeded, envs.recv))
    child.start()
    child.join()
    assert child.exitcode == 0 and envs.recv(2)[0][:, STEP].tolist() == [0, 0]


def test_options_and_seeds_reach_only_the_simulations_that_reset(make):
    envs = make(3, text="old")
    envs.reset(seed=[3, None, 9])
    options = {"reset_mask": np.array([False, True, False]), "text": "new"}
    observations, info = envs.reset(seed=20, options=options)
    assert observations[:, RUN].tolist() == envs.run_numbers == [3, 21, 9]
    assert info["info"].tolist() == ["old", "new", "old"] and len(options) == 2


def test_streams_keep_to_their_simulation(make):
    envs = make(3, settings=[{"streamed": 2}, {}, {"streamed": 500}])
    envs.reset()
    info = envs.step([0, 0, 0])[4]
    assert info["_stream"].tolist() == [True, False, True]
    assert [(stream.env_id, len(stream)) for stream in info["stream"][::2]] == [(0, 2), (2, 500)]


def test_gymnasiums_wrappers_work(make):
    envs = gym.wrappers.vector.DictInfoToList(gym.wrappers.vector.RecordEpisodeStatistics(make(2, steps=2)))
    envs.reset()
    envs.step([0, 0])
    assert [info["episode"]["r"] for info in envs.step([0, 0])[4]] == [3, 3]


def test_64_simulations(make):
    envs = make(64, steps=10)
    envs.reset(seed=0)
    for step in range(1, 13):
        observations = envs.step(np.arange(64) % 3)[0]
        assert (observations[:, STEP] == step % 11).all()
    assert len(set(envs.pids)) == len(set(observations[:, RUN])) == 64
