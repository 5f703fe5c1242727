import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fastenv import backend
from fastenv.backend.masks import uniform_bit, uniform_legal


@given(st.integers(1, 900), st.sampled_from([0, 0.02, 0.3, 1]), st.integers(0, 2**32 - 1))
def test_the_draw_is_the_legal_action_of_its_rank(length, density, seed):
    random = np.random.default_rng(seed)
    mask = ((random.random(length) < density) * random.choice([1, -1, 64], length)).astype(np.int8)
    legal = np.flatnonzero(mask).tolist()
    words = np.packbits(np.pad(mask != 0, (0, -length % 32)), bitorder="little").view(np.uint32)
    for bits in (0, 2**32 - 1, *random.integers(2**32, size=20).tolist()):
        expected = legal[bits * len(legal) >> 32] if legal else -1
        assert backend.call(uniform_legal, mask, bits) == uniform_legal(mask, bits) == expected
        assert backend.call(uniform_bit, words, len(words), bits) == uniform_bit(words, len(words), bits) == expected
