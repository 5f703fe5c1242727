"""The three TCP machines of RL-tcp-toycase. The keyword arguments are their parameters."""

import functools
import inspect
from collections.abc import Callable

from fastenv import checks
from fastenv.model import Model
from fastenv.tcp.protocol import Machine

# fmt: off

def client(
    *,
    server_opens: float = 0.1,
    acks_syn_ack: float = 0.9,
    simultaneous_open: float = 0.1,
    accepts_syn: float = 0.8,
    server_closes: float = 0.3,
    acks_last_fin: float = 0.9,
    acks_fin: float = 0.8,
    simultaneous_close: float = 0.1,
    sends_own_fin: float = 0.9,
    times_out: float = 1.0,
    acks_closing: float = 0.9,
    step_reward: float = -1.0,
    send_reward: float = -1.0,
    established_reward: float = 10.0,
    close_reward: float = 200.0,
) -> Machine:
    """A client against a probabilistic server."""

    def reward(state: str, action: str, to: str) -> float:
        total = step_reward + (send_reward if action != "x" else 0)
        if to == "closed_listen" and state in ("FIN_wait_rcvd_ACK_FIN", "time_wait", "closing"):
            return total + close_reward
        return total + (established_reward if to == "established" != state else 0)

    positions = {
        "closed_listen":          (2.0, 7), "start":                  (1.0, 0),
        "closed_listen_rcvd_SYN": (0.0, 1), "SYN_rcvd":               (0.0, 2),
        "SYN_sent":               (2.0, 1), "SYN_sent_rcvd_SYN_ACK":  (2.0, 2),
        "established":            (2.0, 3), "established_rcvd_FIN":   (3.0, 4),
        "close_wait":             (3.0, 5), "last_ACK":               (3.0, 6),
        "FIN_wait":               (0.8, 4), "FIN_wait_2_rcvd_ACK":    (1.6, 5),
        "FIN_wait_rcvd_ACK_FIN":  (1.6, 6), "time_wait":              (0.8, 7),
        "FIN_wait_rcvd_FIN":      (0.0, 5), "closing":                (0.0, 6),
    }
    return Machine(
        name="tcp",
        states=list(positions),
        actions=["x", "SYN", "ACK", "SYN/ACK", "FIN"],
        start="start",
        moves=[
            ("start",                  "SYN",     "SYN_sent"),
            ("closed_listen_rcvd_SYN", "SYN/ACK", "SYN_rcvd"),
            ("SYN_rcvd",               "FIN",     "FIN_wait"),
            ("SYN_sent_rcvd_SYN_ACK",  "ACK",     "established"),
            ("established",            "FIN",     "FIN_wait"),
            ("established_rcvd_FIN",   "ACK",     "close_wait"),
            ("close_wait",             "FIN",     "last_ACK"),
            ("FIN_wait_rcvd_ACK_FIN",  "ACK",     "time_wait"),
            ("time_wait",              "x",       "closed_listen"),
            ("FIN_wait_rcvd_FIN",      "ACK",     "closing"),
        ],
        peer_moves=[
            ("start",               server_opens,       "SYN",     "closed_listen_rcvd_SYN"),
            ("SYN_rcvd",            acks_syn_ack,       "ACK",     "established"),
            ("SYN_sent",            simultaneous_open,  "SYN",     "closed_listen_rcvd_SYN"),
            ("SYN_sent",            accepts_syn,        "SYN/ACK", "SYN_sent_rcvd_SYN_ACK"),
            ("established",         server_closes,      "FIN",     "established_rcvd_FIN"),
            ("last_ACK",            acks_last_fin,      "ACK",     "closed_listen"),
            ("FIN_wait",            acks_fin,           "ACK",     "FIN_wait_2_rcvd_ACK"),
            ("FIN_wait",            simultaneous_close, "FIN",     "FIN_wait_rcvd_FIN"),
            ("FIN_wait_2_rcvd_ACK", sends_own_fin,      "FIN",     "FIN_wait_rcvd_ACK_FIN"),
            ("time_wait",           times_out,          "timeout", "closed_listen"),
            ("closing",             acks_closing,       "ACK",     "time_wait"),
        ],
        reward=reward,
        terminates=lambda state, action, to: to == "closed_listen",
        max_episode_steps=100,
        hyperparameters={"epsilon": 0.6, "alpha": 0.05, "gamma": 0.9, "lam": 0.9, "episodes": 500},
        positions=positions,
    )


_OPEN_AND_CLOSE = [
    ("start",       "active_open/send_SYN", "SYN_sent"),
    ("SYN_sent",    "rcv_SYN,ACK/snd_ACK",  "established"),
    ("established", "close/snd_FIN",        "FIN_wait_1"),
    ("FIN_wait_1",  "rcv_ACK/x",            "FIN_wait_2"),
    ("FIN_wait_2",  "rcv_FIN/snd_ACK",      "time_wait"),
    ("time_wait",   "timeout=2MSL/x",       "closed"),
]
_REST_OF_RFC_793 = [
    ("start",       "passive_open/x",       "listen"),
    ("listen",      "rcv_SYN/send_SYN,ACK", "SYN_rcvd"),
    ("listen",      "send/send_SYN",        "SYN_sent"),
    ("SYN_sent",    "rcv_SYN/send_SYN,ACK", "SYN_rcvd"),
    ("SYN_sent",    "close/x",              "closed"),
    ("SYN_rcvd",    "rcv_ACK/x",            "established"),
    ("SYN_rcvd",    "close/snd_FIN",        "FIN_wait_1"),
    ("established", "rcv_FIN/snd_ACK",      "close_wait"),
    ("close_wait",  "close/snd_FIN",        "last_ACK"),
    ("last_ACK",    "rcv_ACK/x",            "closed"),
    ("FIN_wait_1",  "rcv_FIN/snd_ACK",      "closing"),
    ("closing",     "rcv_ACK/x",            "time_wait"),
]
_RFC_793_POSITIONS = {
    "start":       (1, 0), "SYN_sent":   (2, 2), "established": (1, 3), "FIN_wait_1": (0, 4),
    "FIN_wait_2":  (0, 5), "time_wait":  (1, 6), "closed":      (3, 6), "listen":     (0, 1),
    "SYN_rcvd":    (0, 2), "closing":    (1, 5), "close_wait":  (2, 4), "last_ACK":   (2, 5),
}

# fmt: on


def _without_server(
    name: str,
    moves: list[tuple[str, str, str]],
    *,
    step_reward: float = -1.0,
    established_reward: float = 10.0,
    close_reward: float = 1000.0,
) -> Machine:
    """The agent chooses the events too. Only the timeout terminates: reached otherwise, `closed` is a trap."""
    rewards = {("SYN_sent", "established"): established_reward, ("time_wait", "closed"): close_reward}
    used = {state for move in moves for state in move[::2]}
    positions = {state: place for state, place in _RFC_793_POSITIONS.items() if state in used}
    return Machine(
        name=name,
        states=list(positions),
        actions=list(dict.fromkeys(action for _, action, _ in moves)),
        start="start",
        moves=moves,
        reward=lambda state, action, to: rewards.get((state, to), step_reward),
        terminates=lambda state, action, to: (state, to) == ("time_wait", "closed"),
        max_episode_steps=1000,
        hyperparameters={"epsilon": 0.3, "alpha": 0.005, "gamma": 0.95, "lam": 0.9, "episodes": 5000},
        positions=positions,
    )


_BUILDERS: dict[str, Callable[..., Machine]] = {
    "client": client,
    "simplified": functools.partial(_without_server, "tcp-simplified", _OPEN_AND_CLOSE),
    "full": functools.partial(_without_server, "tcp-full", _OPEN_AND_CLOSE + _REST_OF_RFC_793),
}
NAMES = tuple(_BUILDERS)


def parameters(name: str = "client") -> dict[str, float]:
    """A machine's parameters, with their defaults."""
    if name not in _BUILDERS:
        raise ValueError(f"there is no TCP machine {name!r}: choose from {', '.join(NAMES)}")
    return {key: value.default for key, value in inspect.signature(_BUILDERS[name]).parameters.items()}


def machine(name: str = "client", **changes: float) -> Machine:
    """The rules of "client", "simplified" or "full", with any parameters changed."""
    known = parameters(name)
    for key, value in changes.items():
        if key not in known:
            raise TypeError(f"the {name} machine has no parameter {key!r}: it has {', '.join(known)}")
        changes[key] = (checks.reward if key.endswith("_reward") else checks.fraction)(key, value)
    return _BUILDERS[name](**changes)


def model(name: str = "client", **changes: float) -> Model:
    """The model of "client", "simplified" or "full", with any parameters changed."""
    return machine(name, **changes).model() if changes else _default_model(name)


@functools.cache
def _default_model(name: str) -> Model:
    return machine(name).model()
