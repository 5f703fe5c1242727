"""Random domains and programs, compared with the oracle on the states that they reach."""

import collections
import random

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st

import fastenv
from fastenv.golog import GologError
from fastenv.golog.errors import TooLarge
from fastenv.model import ModelFault
from tests.golog.gpp.inventor import Inventor
from tests.golog.gpp.lockstep import Lockstep, load
from tests.golog.gpp.sketch import text_of

KINDS = pytest.mark.parametrize(
    ("large", "program"),
    [(False, False), (True, False), (False, True), (True, True)],
    ids=["small", "large", "small program", "large program"],
)
UNSOUND = "these probabilities must not be negative"


def walked(generator, large, program):
    """None if the domain is refused for something that the inventor cannot see coming."""
    sketch = Inventor(generator, large, program).invent()
    try:
        return Lockstep(sketch, generator).run()
    except BaseException as error:
        if isinstance(error, TooLarge) or (isinstance(error, GologError) and error.problem.startswith(UNSOUND)):
            return None
        error.add_note(text_of(sketch))
        raise


def agree(large, program, examples):
    seen = collections.Counter()

    @hypothesis.settings(max_examples=examples, phases=[hypothesis.Phase.generate])
    @hypothesis.given(st.randoms(use_true_random=True))
    def check(generator):
        walk = walked(generator, large, program)
        seen.update(walk.seen if walk else ["refused"])

    check()
    assert seen["refused"] < examples / 10
    assert all(seen[what] for what in ("step", "illegal", "fault", "chance", *["open_choice"] * program)), seen


@KINDS
def test_models_agree_with_the_oracle(large, program):
    agree(large, program, 70)


@pytest.mark.long
@KINDS
def test_many_models_agree_with_the_oracle(large, program):
    agree(large, program, 250)


def stepped(model, row, action):
    """Several times, for several outcomes."""
    try:
        return [part.tolist() for part in fastenv.batch.step(model, [row] * 4, [action] * 4, seed=action)]
    except ModelFault as fault:
        return str(fault)


@pytest.mark.parametrize(
    ("large", "program", "first_seed", "features"),
    [
        (False, False, 7, ["def probability_0", "reals, 0 +", "digit(index"]),
        (True, False, 111, ["set_once(after", "for chunk", "bits_from(state"]),
        (True, False, 390, ["while left", " / ", "def probability_1"]),
        (False, True, 30, ["def test_1", "assign@", "def probability_0"]),
        (True, True, 347, ["def test_0", "for chunk", "open"]),
    ],
)
def test_compiled_equals_plain(large, program, first_seed, features):
    for seed in range(first_seed, 2000):
        generator = random.Random(seed)
        walk = walked(generator, large, program)
        if walk and len(walk.rows) > 4 and all(feature in walk.model.source for feature in features):
            break
    else:
        pytest.fail("no domain has these features")
    plain, compiled, rows = walk.model, load(walk.sketch), np.array(walk.rows)
    masks = fastenv.batch.legal(plain, rows)
    np.testing.assert_array_equal(fastenv.batch.legal(compiled, rows), masks)
    np.testing.assert_array_equal(fastenv.batch.observe(compiled, rows), fastenv.batch.observe(plain, rows))
    for row, mask in zip(rows, masks, strict=True):
        for action in [*np.flatnonzero(mask)[:6].tolist(), generator.randrange(len(mask))]:
            assert stepped(compiled, row, action) == stepped(plain, row, action)
