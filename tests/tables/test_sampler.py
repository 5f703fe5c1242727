import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastenv import backend
from fastenv.backend.simd import WIDTH, span
from fastenv.tables import Transitions
from fastenv.tables.sampler import Searchable, Tree, fastest, merged
from tests import draws
from tests.uncompiled import uncompiled


def pick_all(sampler, sources, bits, successors, rewards):
    for group in range(len(bits) // WIDTH):
        at = span(group, WIDTH)
        successors[at], rewards[at] = sampler.pick(sampler, sources[at], bits[at])


def check(distributions):
    """Each distribution is a list of (weight, successor, reward). Tries the bits around every threshold."""
    shares = [[weight / sum(each[0] for each in listed) for weight, _, _ in listed] for listed in distributions]
    _, successor, reward = zip(*itertools.chain(*distributions), strict=True)
    first = np.cumsum([0, *map(len, distributions)])
    sampler = fastest(merged(Transitions(first, np.concatenate(shares), np.uint32(successor), np.float32(reward))))
    cases = [
        (source, min(max(math.floor(total * 2**32) + step, 0), 2**32 - 1))
        for source, listed in enumerate(shares)
        for total in itertools.accumulate([0, *listed] if listed else [])
        for step in (-1, 0, 1)
    ]
    cases += cases[:1] * (-len(cases) % WIDTH)
    found = np.zeros(len(cases), np.uint32), np.zeros(len(cases), np.float32)
    backend.call(pick_all, sampler, *np.array(cases, np.uint32).T.copy(), *found)
    expected = [distributions[source][draws.pick(shares[source], bits)][1:] for source, bits in cases]
    assert list(zip(*found, strict=True)) == expected
    return sampler


OUTCOMES = st.tuples(st.sampled_from([1, 2, 7, 1e-9, 1e-13]), st.integers(0, 3), st.sampled_from([0.0, -1.5]))


@given(st.lists(st.lists(OUTCOMES, max_size=20), min_size=1, max_size=6).filter(any), st.integers(1, 12))
def test_the_bits_around_each_threshold(distributions, repeats):
    with uncompiled():
        check(distributions * repeats)


@pytest.mark.parametrize(
    ("sources", "repeats", "most", "layout"),
    [(3, 1, 1, Tree), (9, 9, 3, Tree), (3, 1, 16, Tree), (3, 1, 17, Searchable), (1100, 1, 2, Searchable)],
)
def test_compiled_layouts(sources, repeats, most, layout):
    rng = np.random.default_rng(0)
    listed = [[(rng.random(), n + s, n / 4) for n in range(most - s % most)] for s in range(sources)]
    assert isinstance(check(listed * repeats), layout)
