"""The three machines of RL-tcp-toycase, typed in a second time."""

from tests.mdps import Mdp, Outcome

CLIENT_STATES = """closed_listen start closed_listen_rcvd_SYN SYN_rcvd SYN_sent SYN_sent_rcvd_SYN_ACK established
established_rcvd_FIN close_wait last_ACK FIN_wait FIN_wait_2_rcvd_ACK FIN_wait_rcvd_ACK_FIN time_wait
FIN_wait_rcvd_FIN closing"""
CLIENT_ACTIONS = "x SYN ACK SYN/ACK FIN"
X, SYN, ACK, SYN_ACK, FIN = range(5)
CLIENT_MOVES = {
    (1, SYN): 4, (2, SYN_ACK): 3, (3, FIN): 10, (5, ACK): 6, (6, FIN): 10,
    (7, ACK): 8, (8, FIN): 9, (12, ACK): 13, (13, X): 0, (14, ACK): 15,
}  # fmt: skip
SERVER_MOVES = {
    "server_opens": (1, 0.1, 2),
    "acks_syn_ack": (3, 0.9, 6),
    "simultaneous_open": (4, 0.1, 2),
    "accepts_syn": (4, 0.8, 5),
    "server_closes": (6, 0.3, 7),
    "acks_last_fin": (9, 0.9, 0),
    "acks_fin": (10, 0.8, 11),
    "simultaneous_close": (10, 0.1, 14),
    "sends_own_fin": (11, 0.9, 12),
    "times_out": (13, 1.0, 0),
    "acks_closing": (15, 0.9, 13),
}

SIMPLIFIED_STATES = "start SYN_sent established FIN_wait_1 FIN_wait_2 time_wait closed"
SIMPLIFIED_ACTIONS = "active_open/send_SYN rcv_SYN,ACK/snd_ACK close/snd_FIN rcv_ACK/x rcv_FIN/snd_ACK timeout=2MSL/x"
FULL_STATES = f"{SIMPLIFIED_STATES} listen SYN_rcvd closing close_wait last_ACK"
FULL_ACTIONS = f"{SIMPLIFIED_ACTIONS} passive_open/x rcv_SYN/send_SYN,ACK send/send_SYN close/x"
FULL_EDGES = """start passive_open/x listen
listen rcv_SYN/send_SYN,ACK SYN_rcvd
listen send/send_SYN SYN_sent
SYN_sent rcv_SYN/send_SYN,ACK SYN_rcvd
SYN_sent close/x closed
SYN_rcvd rcv_ACK/x established
SYN_rcvd close/snd_FIN FIN_wait_1
established rcv_FIN/snd_ACK close_wait
close_wait close/snd_FIN last_ACK
last_ACK rcv_ACK/x closed
FIN_wait_1 rcv_FIN/snd_ACK closing
closing rcv_ACK/x time_wait"""


def client(step_reward=-1, send_reward=-1, established_reward=10, close_reward=200, **odds):
    def server(state):
        moves = [(odds.get(name, share), to) for name, (at, share, to) in SERVER_MOVES.items() if at == state]
        moves.append((1 - sum(share for share, _ in moves), state))
        return [(share, to) for share, to in moves if share > 1e-12]

    def step(state, action):
        for share, to in server(CLIENT_MOVES.get((state, action), state)):
            reward = step_reward + send_reward * (action != X)
            reward += close_reward * (to == 0 and state in (12, 13, 15)) + established_reward * (to == 6 != state)
            yield Outcome(share, to, reward, to == 0)

    steps = [{action: list(step(state, action)) for action in range(5)} for state in range(1, 16)]
    return Mdp(5, [Outcome(*move) for move in server(1)], [{}, *steps], limit=100)


def simplified():
    mdp = _without_server(7, 6, {})
    mdp.steps[6] = {}
    return mdp


def full():
    state, action = FULL_STATES.split().index, FULL_ACTIONS.split().index
    edges = {(state(at), action(by)): state(to) for at, by, to in map(str.split, FULL_EDGES.splitlines())}
    return _without_server(12, 10, edges)


def _without_server(rows, actions, edges):
    edges = edges | {(number, number): number + 1 for number in range(6)}

    def step(row, action):
        to = edges.get((row, action), row)
        return [Outcome(1.0, to, {(1, 2): 10, (5, 6): 1000}.get((row, to), -1), (row, to) == (5, 6))]

    steps = [{action: step(row, action) for action in range(actions)} for row in range(rows)]
    return Mdp(actions, [Outcome(1.0, 0)], steps, limit=1000)


MACHINES = {"client": client(), "simplified": simplified(), "full": full()}
