import numpy as np
import pytest

from fastenv import backend
from fastenv.backend import Constant
from fastenv.backend.simd import across
from tests.backend.primitives import COUNT, agree, samples

WIDTHS = pytest.mark.parametrize("width", [8, 16])


def _reductions(width, values, reals, integers):
    for first in range(len(values) - width):
        lanes = values[across.span_from(first, width)]
        reals[0, first], reals[1, first] = across.lane_max(lanes), across.lane_min(lanes)
        reals[2, first] = across.lane_sum(lanes)
        integers[first] = across.first_true(lanes > 150)


def _stores(width, values, reals, integers):
    for first in range(0, len(values) - width, 5):
        at = across.span_from(first, width)
        across.store_where(reals, at, across.lane_numbers(width) < first % 7, values[at])
        across.store_where(integers, at, values[at] > 0, first)
        across.store_where(reals, at, values[at] > 50, across.repeated(values[first], width))


def _functions(width, values, words, out):
    for first in range(0, len(values), width):
        at = across.span_from(first, width)
        out[0][at], out[1][at], out[2][at] = (
            across.exp(0 - values[at]),
            across.sqrt(values[at]),
            across.as_float(words[at]),
        )


@WIDTHS
def test_reductions_equal_their_bodies(width):
    rng = np.random.default_rng(0)
    plain = (rng.normal(size=COUNT) * 100).astype(np.float32)
    for values in (plain, np.where(rng.random(COUNT) < 0.1, np.float32(-np.inf), plain)):
        agree(_reductions, Constant(width), values, np.zeros((3, COUNT), np.float32), np.zeros(COUNT, np.int64))


@WIDTHS
def test_masked_stores_equal_their_bodies(width):
    values = samples(np.random.default_rng(0), np.float32)
    agree(_stores, Constant(width), values, np.ones(COUNT, np.float32), np.ones(COUNT, np.int32))


@WIDTHS
def test_functions_equal_their_bodies_and_exp_is_accurate(width):
    values, out = np.linspace(0, 70, 2**14, dtype=np.float32), np.zeros((3, 2**14), np.float32)
    arguments = Constant(width), values, values.view(np.int32), out
    agree(_functions, *arguments)
    backend.call(_functions, *arguments)
    np.testing.assert_array_max_ulp(out[0], np.exp(-np.minimum(values, 60).astype(float)).astype(np.float32), 2)
    assert (out[1] == np.sqrt(values)).all() and (out[2] == values).all()
