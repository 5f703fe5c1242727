import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastenv import ModelFault, batch, tcp
from tests import draws
from tests.games import TWINS, lamps, mask_of, nim, twin_of, walker
from tests.mdps import SEEDS, Mdp, Outcome, mdps


def play_along(twin, model, count, seed):
    keys, rng = [draws.key(seed, 0, row) for row in range(count)], np.random.default_rng(seed)
    states, expected = batch.reset(model, count, seed=seed), [twin.start(key) for key in keys]
    for step in range(1, 7):
        assert (states.dtype, states.shape) == (model.state_dtype, (count, model.state_width))
        assert list(map(tuple, states.tolist())) == expected
        assert batch.legal(model, states).tolist() == [mask_of(twin, state) for state in expected]
        assert batch.observe(model, states).tolist() == list(map(twin.observe, expected))
        assert batch.terminal(model, states).tolist() == list(map(twin.terminal, expected))
        assert batch.player(model, states).tolist() == list(map(twin.player, expected))
        actions = [0 if twin.terminal(state) else int(rng.choice(twin.legal(state))) for state in expected]
        stepped = [
            (state, 0) if twin.terminal(state) else twin.step(state, action, key, step)
            for state, action, key in zip(expected, actions, keys, strict=True)
        ]
        before = states
        states, rewards, terminated = batch.step(model, before, actions, seed=seed, step=step)
        assert list(map(tuple, before.tolist())) == expected
        expected = [state for state, _ in stepped]
        assert rewards.tolist() == [np.float32(reward) for _, reward in stepped]
        assert terminated.tolist() == list(map(twin.terminal, expected))


@pytest.mark.parametrize("name", TWINS)
@settings(max_examples=8)
@given(count=st.integers(0, 12), seed=SEEDS)
def test_games_follow_their_rules(name, count, seed):
    for model in (TWINS[name].model, TWINS[name].model.plain()):
        play_along(TWINS[name], model, count, seed)


@given(mdps(), st.integers(0, 30), SEEDS)
def test_finite_models_follow_their_rules(mdp, count, seed):
    twin = twin_of(mdp)
    play_along(twin, twin.model, count, seed)
    play_along(twin, twin.model.plain(), count, seed)


def test_rows_do_not_depend_on_threads_or_on_each_other(monkeypatch):
    def run(count, threads):
        monkeypatch.setattr(batch, "thread_count", lambda _: threads)
        return batch.step(walker, batch.reset(walker, count, seed=1), np.arange(count) % 2, seed=1)

    for whole, shared, few in zip(run(300_001, 1), run(300_001, 4), run(10, 1), strict=True):
        assert (whole == shared).all()
        assert (whole[:10] == few).all()


def test_no_seed_is_a_fresh_seed():
    assert (batch.reset(walker, 9) != batch.reset(walker, 9)).any()


@pytest.mark.parametrize(
    "states",
    [
        [[2, 0], [7, 1]],
        np.array([[2, 0], [7, 1]], np.uint64),
        np.array([[2, 0], [7, 1]], ">i4"),
        np.array([[2, 7], [0, 1]], np.int8).T,
        np.array([[7, 1], [2, 0]], np.int8)[::-1],
        np.frombuffer(bytes([2, 0, 7, 1]), np.int8).reshape(2, 2),
    ],
)
def test_states_in_any_integer_layout(states):
    assert batch.step(nim, states, np.uint8([1, 9, 2])[::2])[0].tolist() == [[0, 1], [4, 0]]


def test_results_have_the_stated_types():
    model = tcp.model()
    states = batch.reset(model, 3, seed=0)
    results = *batch.step(model, states, [0, 1, 2]), batch.legal(model, states), batch.observe(model, states)
    assert [each.dtype for each in results] == [np.int32, np.float32, bool, bool, np.int32]


BROKEN = Mdp(1, [Outcome(1, 0)], [{0: [Outcome(0.5, 0)]}, {0: [Outcome(1, 0, np.inf)]}]).model()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda: batch.step(nim, [[5, 0], [1, 0]], [2, 2]),
            ModelFault,
            "nim, row 1, action take 3: there are not that many stones",
        ),
        (lambda: batch.step(BROKEN, [[0]], [0]), ModelFault, "the probabilities"),
        (lambda: batch.step(BROKEN, [[1]], [0]), ModelFault, "the reward is not a finite float32"),
        (lambda: batch.step(nim, [[5, 0]], [3]), ValueError, r"actions\[0\] is 3, but an action is from 0 to 2"),
        (lambda: batch.step(nim, [[5, 0]], [-1]), ValueError, r"actions\[0\] is -1"),
        (lambda: batch.step(nim, [[5, 0]], [1.0]), TypeError, "actions must be integers"),
        (lambda: batch.step(nim, [[5, 0]], 1), ValueError, r"actions must have shape \(1,\)"),
        (lambda: batch.step(nim, [[5, 0]], [1], step=0), ValueError, "step must be at least 1"),
        (lambda: batch.step(nim, [[5, 0], [5, 2]], [1, 1]), ValueError, r"states\[1\] is \[5 2\], which is not"),
        (lambda: batch.legal(nim, [[10, 0]]), ValueError, "not a state of nim"),
        (lambda: batch.terminal(nim, [[-1, 0]]), ValueError, "not a state of nim"),
        (lambda: batch.observe(walker, [[np.nan, 0]]), ValueError, "not a state of walker"),
        (lambda: batch.legal(nim, [[261, 0]]), ValueError, r"states\[0, 0\] is 261, but it must fit in int8"),
        (lambda: batch.legal(lamps, np.full((1, 40), -1)), ValueError, "must fit in uint64"),
        (lambda: batch.legal(dataclasses.replace(walker, state_dtype="f4"), [[1e39, 0]]), ValueError, "must fit"),
        (lambda: batch.legal(nim, [[5.0, 0.0]]), TypeError, "must be integers"),
        (lambda: batch.legal(nim, [5, 0]), ValueError, r"states must have shape \(n, 2\)"),
        (lambda: batch.rows(walker, [[0, 0]]), ValueError, "not declared finite"),
        (lambda: batch.reset(nim, -1), ValueError, "count must be at least 0"),
        (lambda: batch.reset(nim, 1, seed=2**64), ValueError, "seed must be at most"),
        (lambda: batch.reset("nim", 1), TypeError, "expected a fastenv.Model"),
        (lambda: batch.reset(lamps, 2**32), MemoryError, "4,294,967,296 states would take 1,374.4 GB"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
