import numpy as np
import pytest

from fastenv.backend import simd
from tests.backend import primitives


@pytest.mark.parametrize("width", [1, 2 * simd.WIDTH])
@pytest.mark.parametrize("check", primitives.CHECKS)
def test_primitives_equal_their_bodies(check, width):
    for seed in range(3):
        check(np.random.default_rng(seed), width)


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.uint32, np.uint64, np.float32])
def test_arithmetic_is_numpys(dtype):
    for seed in range(10):
        primitives.arithmetic(np.random.default_rng(seed), simd.WIDTH, dtype)


def test_arrays_and_fields_start_on_cache_lines():
    arrays = [simd.aligned_zeros((size, 3), np.int16) for size in range(1, 20)]
    records = simd.records(3, flag=np.uint8, values=(np.float32, 17), total=np.int64)
    arrays += [records[name][index:] for name in records.dtype.names for index in range(3)]
    assert {array.ctypes.data % 64 for array in arrays} == {0}
