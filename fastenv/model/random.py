"""Counter-based random numbers: a draw is a pure function of seed, lane, episode, step and purpose.

A seed and a lane give a 64-bit key, held as two 32-bit words. Each episode adds a constant to the `low`
word. Within an episode, a clock advances by `TICK` a step, and `draw` hashes key, clock and purpose.

The functions mask with `WORD` and never cast, so the same source gives the same bits on Python
integers, NumPy arrays, compiled scalars and SIMD lanes.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

WORD = 0xFFFFFFFF
_TWO_WORDS = 2**64 - 1
TICK = 0x9E3779B9
_PER_TICK = pow(TICK, -1, 2**32)
_EPISODE = 0x7F4A7C15
_PER_EPISODE = pow(_EPISODE, -1, 2**32)

MAX_STEPS = 10**9

# A purpose is the hash's last multiplier. These were chosen by the spectral test, so that a step's three
# draws fill the cube as evenly as 2**32 points can (0.85 or more of the bound, in pairs and together).
OUTCOME, ACTION, EXPLORATION = 0x735A2D97, 0x662DA781, 0x483CD32B


class Key(NamedTuple):
    low: int
    high: int


def mix(low: Any, high: Any, clock: Any) -> Any:
    """The part of the hash that all the draws of a step share."""
    counter = low + clock & WORD
    mixed = (counter ^ counter >> 16 ^ high) * 0x21F0AAAD & WORD
    return mixed ^ mixed >> 15 ^ low  # `low` enters again to part two episodes whose counters happen to meet


def bits_for(mixed: Any, purpose: int) -> Any:
    """32 random bits. The high ones are the best mixed: compare or scale the result, never take a modulus."""
    return mixed * purpose & WORD


def draw(low: Any, high: Any, clock: Any, purpose: int) -> Any:
    return bits_for(mix(low, high, clock), purpose)


def clock_at(step: Any) -> Any:
    """The clock at a step. The reset is step 0."""
    return step * TICK & WORD


def step_at(clock: Any) -> Any:
    return clock * _PER_TICK & WORD


def later_episode(low: Any, episodes: Any) -> Any:
    """The low word of the same lane's key, so many episodes on."""
    return low + (episodes * _EPISODE & WORD) & WORD


def episodes_between(earlier_low: Any, later_low: Any) -> Any:
    return (later_low - earlier_low & WORD) * _PER_EPISODE & WORD


def lane_keys(seeds: ArrayLike, lanes: ArrayLike) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
    """The low and high words of the first episode of each lane. The arguments broadcast."""
    seeds, lanes = (np.array(values, np.uint64, ndmin=1) for values in (seeds, lanes))
    keys = _lane_key(seeds, lanes)
    return keys.astype(np.uint32), (keys >> 32).astype(np.uint32)


def episode_key(seed: int, episode: int = 0) -> Key:
    """The key of an episode of a seed. A lane holds 2**32 episodes, and the next lane goes on from there."""
    key = _lane_key(int(seed), int(episode) >> 32)
    return Key(later_episode(key & WORD, int(episode) & WORD), key >> 32)


def compiled_episode_key(seed: Any, episode: Any) -> Key:
    """`episode_key` for a kernel, where arithmetic on single numbers wraps in silence."""
    key = _lane_key(np.uint64(seed), np.uint64(0))  # apart, so that it is worked out before a loop over episodes
    if episode >> 32:
        key = _lane_key(np.uint64(seed), np.uint64(episode >> 32))
    return Key(later_episode(np.int64(key) & WORD, np.int64(episode) & WORD), np.int64(key >> 32))  # type: ignore[arg-type]


def _lane_key(seed: Any, lane: Any) -> Any:
    return _splitmix(_splitmix(seed) + lane * 0x9E3779B97F4A7C15)


def _splitmix(words: Any) -> Any:
    words = words + 0x9E3779B97F4A7C15 & _TWO_WORDS
    words = (words ^ words >> 30) * 0xBF58476D1CE4E5B9 & _TWO_WORDS
    words = (words ^ words >> 27) * 0x94D049BB133111EB & _TWO_WORDS
    return words ^ words >> 31


def threshold(probability: Any) -> Any:
    """How many of the 2**32 values of a draw make up this probability, as a float."""
    return np.floor(probability * 2.0**32 + 0.5)


def uniform(chance: Key, index: int = 0) -> float:
    """A number in [0, 1), for a model's `reset` or `step`. Each `index` gives an independent draw."""
    return _indexed_bits(chance, index) / 2.0**32


def integer(chance: Key, count: int, index: int = 0) -> int:
    """One of 0 to `count` − 1, for `count` up to 2**31."""
    return _indexed_bits(chance, index) * _signed(count) >> 32


def normal(chance: Key, index: int = 0) -> float:
    """A standard normal number, by the Box–Muller transform."""
    radius = math.sqrt(-2.0 * math.log(1.0 - uniform(chance, index)))
    return radius * math.cos(2.0 * math.pi * uniform(chance, -1 - _signed(index)))


def _indexed_bits(chance: Key, index: int) -> int:
    return draw(chance.low, chance.high, clock_at(_signed(index)), OUTCOME)


def _signed(number: int) -> int:
    """A model may pass an element of its state, whose own type is too narrow, or unsigned."""
    return int(np.int64(number))
