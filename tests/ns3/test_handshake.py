import collections
import contextlib
import struct
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest

import fastenv
from examples import ns3_handshake

FIN, SYN, RST, ACK = 1, 2, 4, 16
MODEL = fastenv.tcp.model("client")
STATES, ACTIONS = list(MODEL.row_names), list(MODEL.action_names)
FLAGS = {"SYN": SYN, "ACK": ACK, "SYN/ACK": SYN | ACK, "FIN": FIN | ACK}
CALM = {"loss": 0, "serverOpens": 0, "serverPatience": 0}


class Segment(NamedTuple):
    microseconds: int
    from_client: bool
    flags: int
    sequence: int
    acknowledged: int


def segments(path):
    """The TCP segments of a pcap file, whose checksums must be right."""
    data, found = path.read_bytes(), []
    assert struct.unpack_from("=I16xI", data) == (0xA1B2C3D4, 9)
    data = data[24:]
    while data:
        seconds, microseconds, size = struct.unpack_from("=III", data)
        ip, tcp, data = data[18:38], data[38 : 16 + size], data[16 + size :]
        for covered in (ip, ip[12:] + struct.pack("!HH", 6, len(tcp)) + tcp):
            assert int.from_bytes(covered) % 0xFFFF == 0
        _, port, sequence, acknowledged, flags = struct.unpack_from("!HHIIxB", tcp)
        found.append(Segment(seconds * 10**6 + microseconds, port == 80, flags, sequence, acknowledged))
    return found


class Episode(NamedTuple):
    states: list[str]
    actions: list[str]
    rewards: list[float]
    server: str
    terminated: bool


def play(env, choose, seed, **settings):
    state, _ = env.reset(seed=seed, options=settings)
    states, actions, rewards = [state], [], []
    while True:
        actions.append(choose(state))
        state, reward, terminated, truncated, info = env.step(actions[-1])
        states.append(state)
        rewards.append(reward)
        if terminated or truncated:
            return Episode(
                [STATES[s] for s in states], [ACTIONS[a] for a in actions], rewards, info["info"], terminated
            )


def make(**settings):
    return fastenv.ns3.Env("handshake", settings=settings, max_episode_steps=100)


@pytest.fixture(scope="module")
def trained():
    return fastenv.tabular.train(MODEL, "q_learning", envs=4096, alpha_decay=0.985, seed=0).policy[0].__getitem__


def test_the_spaces_are_those_of_the_machine():
    with make() as env, gym.make("fastenv/Tcp-v0") as machine:
        assert env.action_space == machine.action_space
        assert env.observation_space == machine.observation_space


def test_a_policy_from_the_machine_opens_and_closes_a_real_connection(trained, tmp_path):
    with make(pcap=tmp_path / "calm link.pcap", **CALM) as env:
        episode = play(env, trained, 0)
    assert episode.server == "LISTEN SYN_RCVD ESTABLISHED CLOSE_WAIT LAST_ACK CLOSED"
    assert [action for action in episode.actions if action != "x"] == ["SYN", "ACK", "FIN", "ACK"]
    assert episode.rewards[:3] + episode.rewards[-1:] == [-2, 8, -2, 198]
    wire = segments(tmp_path / "calm link.pcap")
    ours, theirs = wire[0].sequence, wire[1].sequence
    assert [segment[1:] for segment in wire] == [
        (True, SYN, ours, 0),
        (False, SYN | ACK, theirs, ours + 1),
        (True, ACK, ours + 1, theirs + 1),
        (True, FIN | ACK, ours + 1, theirs + 1),
        (False, ACK, theirs + 1, ours + 2),
        (False, FIN | ACK, theirs + 1, ours + 2),
        (True, ACK, ours + 2, theirs + 2),
    ]


def test_it_does_so_through_loss_and_whoever_goes_first(trained):
    with make(serverOpens=0.3) as env:
        episodes = [play(env, trained, seed) for seed in range(100)]
    assert {state for episode in episodes for state in episode.states} == set(STATES)
    assert all(episode.terminated for episode in episodes)
    closed = collections.Counter(episode.states[-2] for episode in episodes)
    active = sum(episode.rewards[-1] > 100 for episode in episodes)
    passive = closed["close_wait"] + closed["last_ACK"]
    assert active > 50 and passive > 10 and active + passive >= 95
    for episode in episodes:
        assert episode.rewards[-1] < 100 or episode.server.endswith(("LAST_ACK CLOSED", "TIME_WAIT CLOSED"))


def test_every_observation_follows_from_the_packets_on_the_wire(trained, tmp_path):
    """Half the actions are random. What each state claims to have heard must be in the capture by then."""
    rng = np.random.default_rng(0)
    with make(loss=0.2, serverOpens=0.3) as env:
        episodes = [
            play(env, lambda s: trained(s) if rng.random() < 0.5 else rng.integers(5), n, pcap=tmp_path / f"{n}.pcap")
            for n in range(60)
        ]
    claims = {  # heard, and not yet heard
        "start": ([], ["SYN"]),
        "SYN_sent": ([], ["SYN"]),
        "closed_listen_rcvd_SYN": (["SYN"], ["ACK of SYN"]),
        "SYN_rcvd": (["SYN"], ["ACK of SYN"]),
        "SYN_sent_rcvd_SYN_ACK": (["SYN", "ACK of SYN"], []),
        "established": (["SYN", "ACK of SYN"], ["FIN"]),
        "established_rcvd_FIN": (["FIN"], []),
        "close_wait": (["FIN"], []),
        "last_ACK": (["FIN"], ["ACK of FIN"]),
        "FIN_wait": (["SYN"], ["FIN", "ACK of FIN"]),
        "FIN_wait_2_rcvd_ACK": (["ACK of FIN"], ["FIN"]),
        "FIN_wait_rcvd_ACK_FIN": (["FIN", "ACK of FIN"], []),
        "FIN_wait_rcvd_FIN": (["FIN"], []),
        "closing": (["FIN"], ["ACK of FIN"]),
        "time_wait": (["FIN", "ACK of FIN"], []),
    }
    resets = 0
    for n, episode in enumerate(episodes):
        wire = segments(tmp_path / f"{n}.pcap")
        first = next(segment.sequence for segment in wire if segment.from_client and segment.flags & SYN)
        for step, (state, action) in enumerate(zip(episode.states, episode.actions, strict=False), 1):
            arrived = [s for s in wire if not s.from_client and s.microseconds < step * 100_000]
            heard = {name for name, bit in [("SYN", SYN), ("FIN", FIN)] if any(s.flags & bit for s in arrived)}
            furthest = max((s.acknowledged - first for s in arrived if s.flags & ACK), default=0)
            heard.update(["ACK of SYN", "ACK of FIN"][: max(furthest, 0)])
            assert heard >= set(claims[state][0]) and not heard & set(claims[state][1]), (n, step, state)
            sent = [s.flags for s in wire if s.from_client and s.microseconds // 1000 == step * 100]
            assert action == "x" or FLAGS[action] in sent
        if episode.terminated and episode.rewards[-1] < 100 and episode.states[-2] not in ("close_wait", "last_ACK"):
            resets += 1
            assert any(segment.flags & RST for segment in wire)
    assert resets > 3


def test_nothing_comes_of_a_link_that_loses_everything(trained, tmp_path):
    with make(loss=1, serverOpens=0, pcap=tmp_path / "lost.pcap") as env:
        episode = play(env, trained, 0)
    assert episode.states == ["start", *["SYN_sent"] * 100] and episode.server == "LISTEN" and not episode.terminated
    assert {segment[1:3] for segment in segments(tmp_path / "lost.pcap")} == {(True, SYN)}


def test_a_segment_out_of_place_meets_the_stacks_reset():
    script = iter(["SYN", "SYN/ACK"])
    with make(**CALM) as env:
        episode = play(env, lambda _: ACTIONS.index(next(script)), 0)
    assert episode.server == "LISTEN SYN_RCVD CLOSED" and episode.terminated and episode.rewards == [-2, -2]


def test_q_learning_learns_on_the_real_stack():
    with contextlib.closing(fastenv.ns3.VectorEnv("handshake", 4, max_episode_steps=100)) as envs:
        run = fastenv.tabular.train(envs, agents=1, episodes=60, epsilon=0.5, alpha=0.2, gamma=0.9, seed=0)
    rng = np.random.default_rng(0)
    with make() as env:
        learned, untrained = (
            np.mean([sum(play(env, choose, seed).rewards) for seed in range(1000, 1030)])
            for choose in (run.policy[0].__getitem__, lambda _: rng.integers(5))
        )
    assert learned > 100 and untrained < 30
    assert [ACTIONS[run.policy[0, state]] for state in (1, 5, 6, 12)] == ["SYN", "ACK", "FIN", "ACK"]


def test_a_wrong_setting_is_named():
    with pytest.raises(fastenv.ns3.SimulationError, match="loss is 2, but it must be from 0 to 1"):
        fastenv.ns3.Env("handshake", settings={"loss": 2}, output=False)


def test_the_example(tmp_path, capsys):
    ns3_handshake.main(tmp_path / "example.pcap")
    assert "LISTEN SYN_RCVD ESTABLISHED" in capsys.readouterr().out
    assert len(segments(tmp_path / "example.pcap")) >= 6
