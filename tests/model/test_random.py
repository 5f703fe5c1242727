import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fastenv import backend
from fastenv.model import random
from tests import draws
from tests.mdps import SEEDS

WORDS = st.integers(0, 2**32 - 1)
PURPOSES = random.OUTCOME, random.ACTION, random.EXPLORATION
SIZES = [pytest.param(2**20, id="quick"), pytest.param(2**27, id="large", marks=pytest.mark.long)]
UNLIKELY = 1e-5


def test_splitmix_of_the_oracle_gives_the_published_numbers():
    assert draws.splitmix(1234567) == 6457827717110365317


@given(SEEDS, SEEDS, WORDS, st.integers(0, random.MAX_STEPS), st.sampled_from(PURPOSES))
def test_integers_arrays_and_compiled_code_draw_the_same_bits(seed, lane, episode, step, purpose):
    key = draws.key(seed, lane, episode)
    low, high = random.lane_keys(seed, lane)
    low, clock = random.later_episode(low, episode), random.clock_at(step)
    assert (low[0], high[0]) == key
    expected = draws.bits(key, step, purpose)
    assert random.draw(*key, clock, purpose) == expected
    assert random.draw(low, high, clock, purpose).tolist() == [expected]
    assert backend.call(random.draw, *key, clock, purpose) == expected


@given(WORDS, WORDS)
def test_clocks_and_episodes_can_be_read_back(low, count):
    assert random.step_at(random.clock_at(count)) == count
    assert random.episodes_between(low, random.later_episode(low, count)) == count


@given(SEEDS, st.integers(0, 10**13))
def test_episodes_go_on_in_the_next_lane(seed, episode):
    assert random.episode_key(seed, episode) == draws.key(seed, *divmod(episode, 2**32))


def all_three(chance, count, index):
    return random.uniform(chance, index), random.integer(chance, count, index), random.normal(chance, index)


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.uint64])
def test_counts_and_indices_may_be_elements_of_a_state(dtype):
    chance = random.Key(0xDEADBEEF, 0xFEEDFACE)
    bits, other = draws.bits(chance, 7), draws.bits(chance, -8)
    normal = math.sqrt(-2 * math.log(1 - bits / 2**32)) * math.cos(2 * math.pi * (other / 2**32))
    expected = bits / 2**32, bits * 200 >> 32, normal
    assert all_three(chance, dtype(200), dtype(7)) == expected
    assert backend.call(all_three, chance, dtype(200), dtype(7)) == expected


def test_thresholds_of_the_impossible_and_the_certain():
    assert random.threshold(np.array([0, 0.5, 1])).tolist() == [0, 2**31, 2**32]


def tally(counts, lows, highs, episodes, steps, offsets, bits):
    """Count tuples of leading bits. Each of `offsets` is a (lane, episode, step, purpose) apart from the base."""
    for lane in range(0, len(lows) - 1, 2):
        for episode in episodes:
            for step in steps:
                cell = 0
                for other, later, ahead, purpose in offsets:
                    low = random.later_episode(np.int64(lows[lane + other]), episode + later)
                    drawn = random.draw(low, np.int64(highs[lane + other]), random.clock_at(step + ahead), purpose)
                    cell = cell << bits | drawn >> 32 - bits
                counts[cell] += 1


def assert_uniform(keys, episodes, steps, offsets):
    bits = 12 // len(offsets)
    counts = np.zeros(4096, np.int64)
    backend.call(tally, counts, *keys, np.array(episodes), np.array(steps), tuple(offsets), bits)
    assert UNLIKELY < stats.chisquare(counts).pvalue < 1 - UNLIKELY


def apart(count, lag):
    """Starts of pairs `lag` apart, no two of which share a member."""
    numbers = np.arange(count)
    return numbers // lag * 2 * lag + numbers % lag


def two_lanes(seed):
    return random.lane_keys(seed, [0, 1])


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("lag", [1, 2, 3, 8, 89, 1024])
def test_steps_of_an_episode_are_independent(size, lag):
    for first, second in zip(PURPOSES, PURPOSES[1:] + PURPOSES[:1], strict=True):
        offsets = (0, 0, 0, first), (0, 0, lag, first if lag > 1 else second)
        assert_uniform(two_lanes(lag), np.arange(size // 64), apart(64, lag), offsets)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("purpose", PURPOSES)
def test_runs_of_steps_and_of_episodes_are_independent(size, purpose):
    count = size // 16
    assert_uniform(two_lanes(0), np.arange(count), np.arange(16) * 4, [(0, 0, n, purpose) for n in range(4)])
    assert_uniform(two_lanes(1), np.arange(count) * 4, np.arange(16), [(0, n, 0, purpose) for n in range(4)])


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("lag", [1, 2, 256, 2**16, 2**24, 2**31])
def test_episodes_of_a_lane_are_independent(size, lag):
    for purpose in PURPOSES:
        offsets = (0, 0, 0, purpose), (0, lag, 0, purpose)
        assert_uniform(two_lanes(lag), apart(size // 32, lag), np.arange(32), offsets)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("neighbours", ["lanes", "seeds", "environments of a table"])
def test_neighbouring_streams_are_independent(size, neighbours):
    numbers = np.arange(2**12, dtype=np.uint64)
    seeds, lanes = {"lanes": (0, numbers), "seeds": (numbers, 0)}.get(neighbours, (0, numbers << 32))
    offsets = (0, 0, 0, random.OUTCOME), (1, 0, 0, random.OUTCOME)
    assert_uniform(random.lane_keys(seeds, lanes), np.arange(size >> 15), np.arange(16), offsets)
    assert_uniform(tuple(words[:2] for words in random.lane_keys(seeds, lanes)), range(size >> 6), range(64), offsets)


@pytest.mark.parametrize("size", SIZES)
def test_the_purposes_of_a_step_are_independent(size):
    for purposes in (PURPOSES, PURPOSES[:2], PURPOSES[1:], PURPOSES[::2]):
        assert_uniform(two_lanes(5), np.arange(size // 32), np.arange(32), [(0, 0, 0, each) for each in purposes])


def test_a_rare_exploration_still_takes_every_action_and_meets_every_outcome():
    low, high = two_lanes(0)
    mixed = random.mix(random.later_episode(low[0], np.arange(2**23)), high[0], 0)
    mixed = mixed[random.bits_for(mixed, random.EXPLORATION) < 2**32 // 1000]
    cells = 8 * (random.bits_for(mixed, random.ACTION) >> 29) + (random.bits_for(mixed, random.OUTCOME) >> 29)
    assert stats.chisquare(np.bincount(cells, minlength=64)).pvalue > UNLIKELY


def test_millions_of_streams_have_different_keys():
    low, high = random.lane_keys(np.arange(2000)[:, None], np.arange(1000))
    keys = np.sort((high.astype(np.uint64) << 32 | low).ravel())
    assert (keys[1:] != keys[:-1]).all()
