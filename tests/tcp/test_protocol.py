import pytest

from fastenv import batch, tcp
from fastenv.tabular import solve
from tests.mdps import Mdp, Outcome
from tests.tables.listing import as_mdp, assert_same_mdp


def stop_and_wait(**changes):
    fields = {
        "name": "stop-and-wait",
        "states": ["idle", "waiting", "done"],
        "actions": ["wait", "send"],
        "start": "idle",
        "moves": [("idle", "send", "waiting")],
        "peer_moves": [("waiting", 0.5, "ACK", "done"), ("waiting", 0.25, "NAK", "idle")],
        "reward": lambda state, action, to: 10 * (to == "done") - (action == "send"),
        "terminates": lambda state, action, to: to == "done",
        "max_episode_steps": 9,
    }
    return tcp.Machine(**fields | changes)


def test_a_machine_of_ones_own():
    def answered(cost):
        return [Outcome(0.5, 2, 10 - cost, True), Outcome(0.25, 0, -cost), Outcome(0.25, 1, -cost)]

    steps = [{0: [Outcome(1, 0)], 1: answered(1)}, {0: answered(0), 1: answered(1)}, {}]
    model = stop_and_wait().model()
    assert_same_mdp(as_mdp(model), Mdp(2, [Outcome(1, 0)], steps, limit=9))
    best = solve(model, gamma=1)
    assert best.start_value == pytest.approx(10 - 1.5)
    assert best.policy[:2].tolist() == [1, 0]


def test_steps_name_both_moves():
    share, step = stop_and_wait().steps("idle", "send")[1]
    assert (share, step) == (0.25, tcp.Step("idle", "send", "waiting", "NAK", "idle"))


def test_probabilities_that_add_up_to_one_leave_no_rest():
    machine = stop_and_wait(peer_moves=[("waiting", 0.1, f"ACK{n}", "done") for n in range(10)])
    assert len(machine.answers("waiting")) == 10


@pytest.mark.parametrize("state", [-1, 2, 3, 6])
def test_only_its_own_states_are_valid(state):
    with pytest.raises(ValueError, match="not a state of stop-and-wait"):
        batch.legal(stop_and_wait().model(), [[state]])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"start": "idel"}, "'idel', which is not listed; did you mean 'idle'"),
        ({"states": ["idle", "waiting", "done", "idle"]}, "the state 'idle' is listed twice"),
        ({"actions": []}, "states × actions must be at least 1"),
        ({"moves": [("idle", "shout", "done")]}, "'shout', which is not listed"),
        ({"moves": [("idle", "send", "done"), ("idle", "send", "waiting")]}, "to two states"),
        ({"peer_moves": [("idle", 0.5, "ACK", "gone")]}, "'gone', which is not listed"),
        ({"peer_moves": [("idle", -0.5, "ACK", "done")]}, "the probability of ACK in idle is -0.5"),
        ({"peer_moves": [("idle", 0.6, "ACK", "done")] * 2}, "over 1"),
        ({"positions": {"idle": (0, 0)}}, "positions lacks the states"),
        ({"reward": lambda *event: float("inf")}, "the reward of .* is inf"),
        ({"max_episode_steps": 0}, "max_episode_steps must be at least 1"),
    ],
)
def test_mistakes_in_the_rules(changes, message):
    with pytest.raises(ValueError, match=message):
        stop_and_wait(**changes).model()
