import dataclasses
import itertools
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastenv import tcp
from fastenv.tabular import ALGORITHMS, grid, solve, train, training
from tests.games import walker
from tests.mdps import MOST_OUTCOMES, SEEDS, Mdp, Outcome, mdps, random_mdp, searched_mdps
from tests.processes import output_of
from tests.tabular import algebra, textbook
from tests.tcp.rules import MACHINES
from tests.uncompiled import uncompiled

each_algorithm = pytest.mark.parametrize("algorithm", ALGORITHMS)
CLIENT = tcp.model("client")


def check(mdp, algorithm, model=None, q=None, **arguments):
    """Train, and compare the agents at the edges of vectors and pools with the textbook's."""
    run = train(model or mdp.model(), algorithm, q=q, **arguments)
    agents, every = run.settings.agents, run.settings.record_every
    assert run.episodes == run.settings.episodes
    for agent in {0, 31, 32, 127, 128, agents // 2, agents - 1, arguments.get("watch")} & set(range(agents)):
        first_q = 0.0 if q is None else np.broadcast_to(q, run.q.shape)[agent]
        learners = textbook.learn(mdp, run.settings, agent, first_q)
        np.testing.assert_array_equal(run.q[agent].view(np.uint32), learners[0].q.view(np.uint32))
        returns, lengths = np.moveaxis([(learner.returns, learner.lengths) for learner in learners], 1, 0)
        for found, history in ((run.returns, returns), (run.lengths, lengths)):
            means = [history[:, first : first + every].mean() for first in range(0, run.episodes, every)]
            assert found[agent] == pytest.approx(np.array(means, found.dtype), rel=1e-12, abs=1e-12)
        if agent == arguments.get("watch"):
            assert_same_log(run.log, learners[0])
    counts = np.diff(run.recorded_episodes, prepend=0) * run.settings.envs
    assert run.steps == round((run.lengths * counts).sum())
    return run


def assert_same_log(log, learner):
    columns = log.episode, log.row, log.action, log.next_row, log.reward, log.terminated
    assert list(zip(*columns, strict=True)) == learner.log
    if "lambda" in learner.algorithm:
        found = {cell: trace for cell, trace in np.ndenumerate(log.traces) if trace}
        assert found == {cell: trace for cell, trace in learner.traces.items() if trace}
    else:
        assert log.traces is None


@st.composite
def requests(draw, agents, envs=(1, 1), episodes=(1, 6), every=(1, 1), decays=False):
    count, rng = draw(st.integers(*agents)), np.random.default_rng(draw(st.integers(0, 999)))

    def setting(*values):
        return rng.choice(values, count) if draw(st.booleans()) else draw(st.sampled_from(values))

    request = {
        "agents": count,
        "envs": draw(st.integers(*envs)),
        "episodes": draw(st.integers(*episodes)),
        "record_every": draw(st.integers(*every)),
        "first_episode": draw(st.sampled_from([0, 3])),
        "watch": draw(st.integers(0, count - 1) | st.none()),
        "seed": draw(SEEDS) if draw(st.booleans()) else rng.integers(2**64, size=count, dtype=np.uint64),
        "epsilon": setting(0.3, 0.0, 1.0),
        "alpha": setting(0.1, 0.3),
        "gamma": setting(0.9, 0.0, 1.0),
        "lam": setting(0.8, 0.0, 1e-4, 1.0),
        "q": draw(st.sampled_from([None, 2.5])),
    }
    if decays:
        request |= {"epsilon_decay": setting(0.7, 0.0), "alpha_decay": setting(0.6, 1.0), "alpha_min": 0.05}
        request["epsilon_min"] = request["epsilon"] / 3
    return request


@each_algorithm
def test_hundreds_of_clients(algorithm):
    check(MACHINES["client"], algorithm, CLIENT, agents=300, episodes=40, seed=7, watch=299, threads=2)


@pytest.mark.parametrize(
    ("name", "algorithm", "agents"),
    [("client", "q_learning", 1), ("client", "sarsa_lambda", 2), ("simplified", "sarsa", 3), ("full", "q_lambda", 3)],
)
def test_few_agents_on_each_machine(name, algorithm, agents):
    check(MACHINES[name], algorithm, tcp.model(name), agents=agents, episodes=12, seed=1, watch=0)


@each_algorithm
@given(mdp=mdps(actions=(1, 12)), request=requests((1, 4), episodes=(1, 4), every=(1, 3), decays=True))
@pytest.mark.parametrize("most_alone", [0, 4], ids=["in a vector", "alone"])
def test_any_shape_as_plain_python(algorithm, most_alone, mdp, request):
    with uncompiled(), mock.patch.object(training, "_MOST_ALONE", most_alone):
        check(mdp, algorithm, **request)


@pytest.mark.parametrize("name", ["simplified", "full"])
@each_algorithm
def test_machines_without_a_server_as_plain_python(name, algorithm):
    with uncompiled():
        check(MACHINES[name], algorithm, tcp.model(name), episodes=4, max_episode_steps=60, seed=2, watch=0)


@pytest.mark.parametrize(
    ("algorithm", "rows", "actions"),
    [
        ("q_learning", (1, 30), 1),
        ("sarsa", (1, 30), 9),
        ("expected_sarsa", (1, 30), 70),
        ("sarsa_lambda", (81, 84), 3),  # the largest dense traces
        ("sarsa_lambda", (86, 200), 3),  # listed
        ("q_lambda", (16, 30), 17),
    ],
)
@given(data=st.data())
def test_tables_too_large_for_registers(algorithm, rows, actions, data):
    mdp = data.draw(searched_mdps(rows, (actions, actions), limit=st.integers(1, 40)))
    check(mdp, algorithm, **data.draw(requests((3, 300))))


@pytest.mark.parametrize("algorithm", ["expected_sarsa", "q_lambda"])
@given(request=requests((3, 200), episodes=(1, 12), every=(2, 5), decays=True))
def test_decay_and_thinned_history(algorithm, request):
    check(MACHINES["client"], algorithm, CLIENT, max_episode_steps=15, **request)


@each_algorithm
@settings(max_examples=8)
@given(mdp=searched_mdps(actions=(3, 3)), request=requests((1, 2), (3, 3), (1, 4), (1, 2), decays=True))
@pytest.mark.parametrize("envs", [3, 128, 300])
def test_a_shared_table(algorithm, envs, mdp, request):
    check(mdp, algorithm, **request | {"envs": envs, "alpha": 0.05})


@each_algorithm
def test_a_table_shared_by_two_as_plain_python(algorithm):
    with uncompiled():
        check(random_mdp(0, 3, 2), algorithm, envs=2, episodes=6, seed=0, watch=0)


@each_algorithm
def test_a_table_for_each_agent_to_start_from(algorithm):
    q = np.random.default_rng(0).normal(size=(5, 16, 5)).astype(np.float32)
    before = q.copy()
    check(MACHINES["client"], algorithm, CLIENT, q=q, agents=5, episodes=5, seed=0)
    assert (q == before).all()


@pytest.mark.parametrize("rows", [30, 300], ids=["dense", "listed"])
def test_a_negligible_trace_is_dropped(rows):
    steps = [{0: [Outcome(1, (row + 1) % rows, row == 29, row == 29)]} for row in range(rows)]
    with uncompiled():
        run = check(Mdp(1, [Outcome(1, 0)], steps), "sarsa_lambda", episodes=1, gamma=0.5, lam=0.25, seed=0)
    assert np.flatnonzero(run.q).tolist() == list(range(9, 30))  # 8**-20 is the first power below 1e-18


def test_a_log_longer_than_its_buffer():
    run = check(MACHINES["client"], "q_learning", CLIENT, episodes=1000, epsilon=1, seed=0, watch=0)
    assert len(run.log.row) > 2**14


@pytest.mark.parametrize("envs", [1, 2])
def test_a_log_that_fills_its_buffer_hundreds_of_times(envs):
    """Each call then ends early, and must not be taken for a quick one that could have had more to do."""
    roomy = train(CLIENT, episodes=200, envs=envs, seed=0, watch=0)
    with mock.patch("fastenv.tabular.agents._LOG_ROOM", 2):
        cramped = train(CLIENT, episodes=200, envs=envs, seed=0, watch=0)
    assert len(cramped.log.row) > 600
    np.testing.assert_equal(vars(cramped.log), vars(roomy.log))
    np.testing.assert_array_equal(cramped.q, roomy.q)


def assert_same_agents(run, other, agents=slice(None)):
    for name in ("q", "returns", "lengths"):
        np.testing.assert_array_equal(getattr(run, name), getattr(other, name)[agents])


@each_algorithm
def test_results_do_not_depend_on_threads_rounds_or_neighbours(algorithm):
    def run(agents=700, **changes):
        return train(CLIENT, algorithm, agents=agents, episodes=30, seed=3, watch=2, **changes)

    whole = run(threads=1)
    with mock.patch.object(training, "budgets", lambda *_, **__: itertools.cycle([1, 7, 3])):
        cut = run(threads=2)
    for other in (cut, run(threads=5)):
        assert_same_agents(other, whole)
        assert other.steps == whole.steps
        np.testing.assert_equal(vars(other.log), vars(whole.log))
    assert_same_agents(run(agents=3), whole, slice(3))


@pytest.mark.parametrize("most", [0, 100, 20_000])
def test_a_log_may_end_early_after_a_whole_episode(most):
    whole, cut = (train(CLIENT, "sarsa_lambda", episodes=3000, seed=0, watch=0, watch_steps=n) for n in (None, most))
    ends = np.cumsum(whole.lengths[0])
    assert len(cut.log.row) == ends[ends <= most].max(initial=0)
    np.testing.assert_array_equal(cut.log.row, whole.log.row[: len(cut.log.row)])
    np.testing.assert_array_equal(cut.log.traces, whole.log.traces)
    assert_same_agents(cut, whole)


def test_a_log_that_outgrows_the_memory_does_not_end_the_training():
    with mock.patch("fastenv.limits.free_memory", return_value=10**8), pytest.warns(RuntimeWarning, match="ends early"):
        run = train(CLIENT, episodes=300_000, seed=0, watch=0)
    kept = run.log.episode[-1] + 1
    assert (run.episodes, len(run.log.row)) == (300_000, run.lengths[0, :kept].sum())
    assert 100_000 < kept < 200_000


def test_shared_tables_do_not_depend_on_threads_rounds_or_neighbours():
    model = random_mdp(0, 6, 3, outcomes=MOST_OUTCOMES).model()

    def run(agents=3, **changes):
        return train(model, "sarsa", agents=agents, envs=150, episodes=20, seed=3, alpha_decay=0.9, **changes)

    whole = run(threads=1)
    with mock.patch.object(training, "budgets", lambda *_, **__: itertools.cycle([1, 2])):
        assert_same_agents(run(threads=3), whole)
    assert_same_agents(run(agents=1), whole, slice(1))


@each_algorithm
def test_an_agent_learns_alone_as_it_does_among_many(algorithm):
    many = train(CLIENT, algorithm, seed=range(5, 13), alpha=np.arange(1, 9) / 10, episodes=2000, threads=1, watch=1)
    with mock.patch.object(training, "budgets", lambda *_, **__: itertools.cycle([100, 7, 3])):  # cuts episodes in two
        few = train(CLIENT, algorithm, seed=[5, 6], alpha=[0.1, 0.2], episodes=2000, threads=1, watch=1)
    assert_same_agents(few, many, slice(2))
    np.testing.assert_equal(vars(few.log), vars(many.log))


def test_resuming_equals_never_stopping():
    arguments = {"agents": 40, "seed": 1, "epsilon_decay": 0.97, "epsilon_min": 0.2, "record_every": 10}
    first = train(CLIENT, "q_lambda", episodes=20, **arguments)
    second = train(CLIENT, "q_lambda", episodes=30, q=first.q, first_episode=20, **arguments)
    whole = train(CLIENT, "q_lambda", episodes=50, **arguments)
    assert (second.q == whole.q).all()
    assert (np.hstack([first.returns, second.returns]) == whole.returns).all()


def test_settings_repeat_an_unseeded_run():
    run = train(CLIENT, "sarsa", agents=4, episodes=9)
    assert_same_agents(train(CLIENT, **vars(run.settings)), run)
    assert train(CLIENT, "sarsa", agents=4, episodes=9).settings.seed != run.settings.seed


def test_defaults_are_the_models_and_results_have_the_stated_types():
    run = train(CLIENT, agents=4, seed=0)
    assert (run.settings.epsilon, run.settings.alpha, run.settings.gamma, run.settings.lam) == (0.6, 0.05, 0.9, 0.9)
    shapes = [(array.shape, array.dtype) for array in (run.q, run.returns, run.lengths)]
    assert shapes == [((4, 16, 5), np.float32), ((4, 500), np.float32), ((4, 500), np.int32)]


def test_q_learning_reaches_the_optimum_and_says_so():
    run = train(CLIENT, agents=64, episodes=20_000, gamma=np.tile([0.9, 0.8], 32), alpha=0.02, seed=0)
    assert run.optimal_values[:2] == pytest.approx([97.39846, solve(CLIENT, 0.8).start_value])
    assert run.q[::2, 6].mean(axis=0) == pytest.approx(solve(CLIENT).q[6], abs=2)
    assert -1e-9 < run.regret.min() <= np.median(run.regret) < 1
    mdp = MACHINES["client"]
    values = algebra.values_of(mdp, np.eye(5)[run.policy[1]], 0.8)
    assert run.greedy_values[1] == pytest.approx(algebra.expectation(mdp.starts, values))


@pytest.mark.parametrize("algorithm", ["q_learning", "sarsa_lambda"])
def test_overflow_is_reported(algorithm):
    mdp = Mdp(1, [Outcome(1, 0)], [{0: [Outcome(1, 0, 1e38)]}], limit=30)
    with uncompiled(), pytest.warns(RuntimeWarning, match="1 Q tables overflowed, first agent 1's") as caught:
        run = train(mdp.model(), algorithm, alpha=[0.001, 1], gamma=0.9, episodes=1, seed=0)
    assert caught[0].filename == __file__
    assert np.isnan(run.greedy_values).tolist() == [False, True]


def test_grid():
    axes = grid(2, alpha=[0.1, 0.2], gamma=[0.5, 0.9])
    assert axes["alpha"].tolist() == [0.1] * 4 + [0.2] * 4
    assert axes["gamma"].tolist() == [0.5, 0.5, 0.9, 0.9] * 2
    assert train(CLIENT, episodes=1, **axes).settings.agents == 8
    for empty in ({}, {"alpha": []}):
        with pytest.raises(ValueError, match="a grid needs a value"):
            grid(**empty)
    with pytest.raises(MemoryError, match="a grid of 1,000,000,000,000 agents would take"):
        grid(10**12, alpha=[0.5])


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"algorithm": "qlearning"}, ValueError, "no algorithm 'qlearning': choose from q_learning"),
        ({"epsilon": np.nan}, ValueError, "epsilon is nan"),
        ({"alpha": [0.1, -0.1]}, ValueError, r"alpha\[1\] is -0.1"),
        ({"gamma": 1.5}, ValueError, "gamma is 1.5"),
        ({"lam": "0.5"}, TypeError, "lam must be numeric"),
        ({"epsilon_decay": np.inf}, ValueError, "epsilon_decay is inf"),
        ({"alpha_min": 0.5}, ValueError, "alpha_min is 0.5, but it must not be above alpha"),
        ({"agents": 3, "alpha": [0.1, 0.2]}, ValueError, "one for each of 3 agents"),
        ({"alpha": [[0.1]]}, ValueError, r"not of shape \(1, 1\)"),
        ({"agents": 0}, ValueError, "agents must be at least 1"),
        ({"agents": 2.0}, TypeError, "agents must be an integer"),
        ({"agents": True}, TypeError, "agents must be an integer"),
        ({"episodes": 2**32}, ValueError, "episodes must be at most"),
        ({"first_episode": 2**32 - 5}, ValueError, "first_episode must be at most"),
        ({"envs": 0}, ValueError, "envs must be at least 1"),
        ({"record_every": 0}, ValueError, "record_every must be at least 1"),
        ({"max_episode_steps": 0}, ValueError, "max_episode_steps must be at least 1"),
        ({"threads": 0}, ValueError, "threads must be at least 1"),
        ({"watch": 1}, ValueError, "watch must be at most 0"),
        ({"seed": -1}, ValueError, "seed must be at least 0"),
        ({"seed": np.array([1, -1])}, ValueError, r"seed\[1\] is -1"),
        ({"seed": [1, 2.5]}, TypeError, "a seed must be an integer"),
        ({"q": np.zeros((5, 16))}, ValueError, r"q must have shape \(16, 5\) or \(1, 16, 5\)"),
        ({"q": np.nan}, ValueError, "finite float32"),
        ({"q": 1e39}, ValueError, "finite float32"),
        ({"agents": 10**6, "episodes": 10**6}, MemoryError, r"history \(8,000.0 GB\).*record_every"),
        ({"agents": 10**8, "envs": 20}, MemoryError, "100,000,000 agents .* would take"),
    ],
)
def test_bad_input_is_refused_before_any_work(arguments, error, message):
    with mock.patch.object(training.backend, "specialise") as specialise, pytest.raises(error, match=message):
        train(CLIENT, **arguments)
    specialise.assert_not_called()


def test_models_that_cannot_be_learned():
    with pytest.raises(ValueError, match="not declared finite"):
        train(walker)
    with pytest.raises(ValueError, match="2 players"):
        train(dataclasses.replace(CLIENT, num_players=2, player=CLIENT.finite.row))


@pytest.mark.long
@pytest.mark.parametrize("algorithm", ["q_learning", "sarsa_lambda"])
def test_a_million_agents_fit_in_two_gigabytes(algorithm):
    script = f"""
        import re, pathlib, fastenv
        run = fastenv.tabular.train(fastenv.tcp.model(), "{algorithm}", agents=10**6, episodes=100, record_every=10)
        assert run.returns.shape == (10**6, 10) and run.lengths.min() > 0 and run.regret.min() > -1e-9
        print(re.search(r"VmHWM:\\s*(\\d+) kB", pathlib.Path("/proc/self/status").read_text())[1])
    """
    assert 1024 * int(output_of(script)) < 2e9
