import dataclasses
import itertools

import numpy as np
import pytest

from fastenv import tcp
from fastenv.tcp import exchange
from fastenv.tcp.exchange import Message


def machine_of(states, moves, peer_moves=(), positions=None):
    return tcp.Machine(
        name="own",
        states=states,
        actions=list(dict.fromkeys(action for _, action, _ in moves)),
        start=states[0],
        moves=moves,
        peer_moves=peer_moves,
        positions=positions,
        reward=lambda *_: 0,
        terminates=lambda *_: False,
    )


LONG = "waiting for a very long acknowledgement from the other side"
MACHINES = {
    **{name: tcp.machine(name) for name in tcp.NAMES},
    **{f"{name}, laid out": dataclasses.replace(tcp.machine(name), positions=None) for name in tcp.NAMES},
    "tangled": machine_of(
        ["a", "$x^{$", LONG, "d", "orphan"],
        [("a", "go", "$x^{$"), ("a", "run", "$x^{$"), ("$x^{$", "go", LONG), (LONG, "go", "d"), ("d", "go", "a")],
        [(LONG, 0.5, "PING", LONG), (LONG, 0.1, "RST", "a"), ("$x^{$", 0.2, "RST", "a")],
    ),
    "in pixels": machine_of(["a", "b"], [("a", "go", "b")], positions={"a": (0, 0), "b": (400, 0)}),
    "one state": machine_of(["a"], [("a", "stay", "a")]),
}


@pytest.mark.parametrize("marked", [False, True])
@pytest.mark.parametrize("name", MACHINES)
def test_nothing_overlaps_or_is_clipped(name, marked):
    machine = MACHINES[name]
    policy = dict.fromkeys(range(len(machine.states)), (max(machine.actions, key=len),)) if marked else None
    figure = machine.diagram.figure(policy, title="A title that is wider than a small diagram")
    figure.draw_without_rendering()
    (axes,) = figure.axes
    texts = [(text.get_text(), text.get_window_extent()) for text in axes.texts]
    assert [(a, b) for (a, first), (b, second) in itertools.combinations(texts, 2) if first.overlaps(second)] == []
    assert all(figure.bbox.count_contains(extent.corners()) == 4 for _, extent in texts)
    assert max(figure.get_size_inches()) < 16
    boxes = [patch.get_window_extent() for patch in axes.patches[: len(machine.states)]]
    for line in axes.lines:
        points = axes.transData.transform(line.get_xydata())
        assert figure.bbox.count_contains(points) == len(points)
        assert not any(box.count_contains(points) for box in boxes)


def test_the_policys_moves_are_the_thick_ones():
    (axes,) = tcp.machine().diagram.figure({1: ["SYN"], 6: ["x", "FIN"], 7: ["x"]}).axes
    assert sum(line.get_linewidth() > 2 for line in axes.lines) == 2


def test_frames_differ_only_in_the_lit_state():
    diagram = tcp.machine("simplified").diagram
    start, live, ended = diagram.frame(0, False), diagram.frame(6, False), diagram.frame(6, True)
    assert (start.dtype, start.shape[2]) == (np.uint8, 3)
    assert 0 < (live != ended).any(axis=2).mean() < (start != live).any(axis=2).mean() < 0.02
    start[:] = 0
    assert diagram.frame(0, False).any()


def test_a_machine_too_large_to_read_is_refused():
    machine = machine_of([str(state) for state in range(201)], [("0", "go", "1")])
    with pytest.raises(ValueError, match="at most 200 states"):
        machine.diagram.figure()


@pytest.mark.parametrize(
    ("name", "step", "expected"),
    [
        ("client", "start SYN SYN_sent_rcvd_SYN_ACK", "start sent SYN; SYN_sent received SYN/ACK"),
        ("client", "SYN_sent x SYN_sent", "SYN_sent local waits"),
        ("client", "established SYN established_rcvd_FIN", "established sent SYN; established received FIN"),
        ("full", "SYN_sent rcv_SYN,ACK/snd_ACK established", "SYN_sent received SYN,ACK; SYN_sent sent ACK"),
        ("full", "start passive_open/x listen", "start local passive_open"),
        ("full", "start rcv_ACK/x start", "start local rcv_ACK/x: no effect"),
    ],
)
def test_a_step_as_messages(name, step, expected):
    assert "; ".join(map(" ".join, exchange.messages(tcp.machine(name), *step.split()))) == expected


def test_the_peer_may_speak_first():
    assert exchange.opening(tcp.machine(), "closed_listen_rcvd_SYN") == [Message("start", "received", "SYN")]
    assert exchange.opening(tcp.machine(), "start") == []


def test_an_answer_that_the_state_does_not_show_is_not_guessed():
    assert exchange.messages(MACHINES["tangled"], "$x^{$", "go", LONG)[-1].label == "PING or nothing"
