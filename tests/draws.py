"""The random numbers written out again on Python integers, for the oracles."""

import math

OUTCOME, ACTION, EXPLORATION = 0x735A2D97, 0x662DA781, 0x483CD32B


def splitmix(word):
    word = (word + 0x9E3779B97F4A7C15) % 2**64
    word = (word ^ (word >> 30)) * 0xBF58476D1CE4E5B9 % 2**64
    word = (word ^ (word >> 27)) * 0x94D049BB133111EB % 2**64
    return word ^ (word >> 31)


def key(seed, lane=0, episode=0):
    high, low = divmod(splitmix((splitmix(seed) + lane * 0x9E3779B97F4A7C15) % 2**64), 2**32)
    return (low + episode * 0x7F4A7C15) % 2**32, high


def bits(key, step, purpose=OUTCOME):
    low, high = key
    word = (low + step * 0x9E3779B9) % 2**32
    word = (word ^ (word >> 16) ^ high) * 0x21F0AAAD % 2**32
    return (word ^ (word >> 15) ^ low) * purpose % 2**32


def pick(probabilities, bits):
    """The position of the share of [0, 2**32) that holds the bits."""
    chosen, before = None, 0.0
    for position, probability in enumerate(probabilities):
        if probability > 0 and bits >= math.floor(before * 2**32 + 0.5):
            chosen = position
        before += probability
    return chosen


def choice(options, bits):
    return options[bits * len(options) >> 32]
