import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fastenv import batch, tcp
from fastenv.tables import tabulate
from fastenv.tabular import evaluate, solve
from tests.tables.listing import as_mdp, assert_same_mdp
from tests.tcp import rules


@pytest.mark.parametrize("name", tcp.NAMES)
def test_rules(name):
    assert_same_mdp(as_mdp(tcp.model(name)), rules.MACHINES[name])


@pytest.mark.parametrize(
    ("name", "states", "actions", "defaults"),
    [
        ("client", rules.CLIENT_STATES, rules.CLIENT_ACTIONS, (0.6, 0.05, 0.9, 0.9, 500)),
        ("simplified", rules.SIMPLIFIED_STATES, rules.SIMPLIFIED_ACTIONS, (0.3, 0.005, 0.95, 0.9, 5000)),
        ("full", rules.FULL_STATES, rules.FULL_ACTIONS, (0.3, 0.005, 0.95, 0.9, 5000)),
    ],
    ids=tcp.NAMES,
)
def test_names_and_defaults(name, states, actions, defaults):
    model = tcp.model(name)
    assert model.row_names == tuple(states.split())
    assert model.action_names == tuple(actions.split())
    assert model.hyperparameters == dict(zip(("epsilon", "alpha", "gamma", "lam", "episodes"), defaults, strict=True))


def test_optimal_values_and_actions_of_the_client():
    best = solve(tcp.model("client"), gamma=0.9)
    values = [0, 92.0641, 145.4080, 153.7866, 93.0641, 100.8355, 153.7866, -3.8890]
    values += [-2.0989, -1.0989, 154.7866, 175.1429, 198, 199, 175.0330, 176.0330]
    assert best.values == pytest.approx(values, abs=5e-5)
    assert best.policy[1:].tolist() == [1, 3, 4, 0, 2, 4, 2, 4, 0, 0, 0, 2, 0, 2, 0]
    assert best.start_value == pytest.approx(97.39846, abs=5e-6)
    assert solve(tcp.model("client")).start_value == best.start_value
    assert solve(tcp.model("client"), gamma=1).start_value == pytest.approx(193.6667, abs=5e-5)


def test_return_and_length_of_the_random_client():
    assert evaluate(tcp.model("client"), gamma=1, horizon=100).start_value == pytest.approx(50.6559, abs=5e-5)
    counting = tcp.model("client", step_reward=1, send_reward=0, established_reward=0, close_reward=0)
    assert evaluate(counting, gamma=1, horizon=100).start_value == pytest.approx(18.8209, abs=5e-5)


@pytest.mark.parametrize("name", ["simplified", "full"])
def test_the_best_episode_without_a_server(name):
    assert solve(tcp.model(name), gamma=1).start_value == 1000 + 10 - 4


def test_closed_is_a_trap_unless_the_timeout_leads_there():
    model = tcp.model("full")

    def after(*actions):
        states = batch.reset(model, 1, seed=0)
        for action in actions:
            states, rewards, terminated = batch.step(model, states, [model.action_names.index(action)], seed=0)
        return states, rewards.item(), terminated.item()

    closed, *closing = after(*model.action_names[:6])
    trapped, *trapping = after("active_open/send_SYN", "close/x", *model.action_names)
    assert (closing, trapping) == ([1000, True], [-1, False])
    assert batch.observe(model, closed) == batch.observe(model, trapped) == model.row_names.index("closed")
    assert closed != trapped
    assert solve(model).values[6] == pytest.approx(-1 / (1 - 0.95))
    assert solve(model, gamma=1).values[6] == -np.inf


@given(
    st.fixed_dictionaries({name: st.sampled_from([0, 0.125, 0.3, 0.5]) for name in rules.SERVER_MOVES}),
    st.fixed_dictionaries(
        {f"{name}_reward": st.integers(-120, 120) for name in ("step", "send", "established", "close")}
    ),
)
def test_parameters_of_the_client(odds, rewards):
    narrow = {name: np.int8(reward) for name, reward in rewards.items()}
    assert tcp.parameters("client").keys() == {*odds, *rewards}
    assert_same_mdp(as_mdp(tcp.model("client", **odds, **narrow)), rules.client(**odds, **rewards))


def test_parameters_without_a_server():
    model = tcp.model("simplified", step_reward=-0.5, established_reward=3, close_reward=7)
    assert solve(model, gamma=1).start_value == 4 * -0.5 + 3 + 7


@pytest.mark.parametrize(
    ("name", "changes", "error", "message"),
    [
        ("server", {}, ValueError, "no TCP machine 'server': choose from client, simplified, full"),
        ("full", {"acks_fin": 0.5}, TypeError, "no parameter 'acks_fin'"),
        ("client", {"acks_fin": 1.5}, ValueError, "acks_fin is 1.5"),
        ("client", {"acks_fin": np.nan}, ValueError, "acks_fin is nan"),
        ("client", {"acks_fin": "0.5"}, TypeError, "acks_fin must be numeric"),
        ("client", {"acks_fin": 0.95}, ValueError, r"in FIN_wait are over 1: 0.95 \(ACK\) \+ 0.1 \(FIN\)"),
        ("client", {"close_reward": np.nan}, ValueError, "close_reward is nan"),
        ("client", {"close_reward": 1e39}, ValueError, "close_reward is 1e.39"),
        ("client", {"step_reward": [1, 2]}, ValueError, r"step_reward is \[1, 2\]"),
        ("client", {"step_reward": 3e38, "send_reward": 3e38}, ValueError, "the reward of .* finite float32"),
    ],
)
def test_bad_parameters(name, changes, error, message):
    with pytest.raises(error, match=message):
        tcp.model(name, **changes)


@pytest.mark.parametrize("count", [10**5, pytest.param(4 * 10**6, marks=pytest.mark.long)])
def test_transition_frequencies(count):
    model, mdp = tcp.model("client"), rules.MACHINES["client"]
    statistic = freedom = 0
    for row in range(16):
        for action, outcomes in (mdp.steps[row] or {None: mdp.starts}).items():
            if action is None:
                states = batch.reset(model, count, seed=1)
            else:
                before = np.repeat(tabulate(model).states[2 * row, None], count, axis=0)
                states = batch.step(model, before, np.full(count, action), seed=5 * row + action)[0]
            counts = np.bincount(batch.rows(model, states), minlength=16)[[outcome.row for outcome in outcomes]]
            assert counts.sum() == count
            expected = count * np.array([outcome.probability for outcome in outcomes])
            statistic, freedom = statistic + ((counts - expected) ** 2 / expected).sum(), freedom + len(counts) - 1
    assert 1e-4 < stats.chi2.sf(statistic, freedom) < 1 - 1e-4
