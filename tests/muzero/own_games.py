"""MuZeroGames as users write them, and as they get them wrong. Nothing here imports torch."""

import os
import signal
import sys
import time

import gymnasium as gym
import numpy as np

from fastenv.muzero import MuZeroGame


class Walk(MuZeroGame):
    """Reach 3 on slippery ground. It returns the array that it goes on to change."""

    max_episode_steps = 6

    def __init__(self, slip=0.3, pause=0.0):
        self.slip, self.pause, self.random, self.place = slip, pause, np.random.default_rng(), np.zeros(2)

    def reset(self):
        self.place[:] = 0, self.random.random()
        return self.place

    def get_next_state(self, action, player):
        assert player is None
        if self.pause:
            time.sleep(self.pause)
        self.place[0] += (action - 1) * (self.random.random() >= self.slip)
        return self.place, 10 if self.place[0] == 3 else -1, self.place[0] == 3

    def get_num_actions(self):
        return 3

    def get_invalid_actions(self, player):
        return [self.place[0] > 0, True, True]

    def render(self):
        return f"at {self.place[0]:g}"


class Nim(MuZeroGame):
    """Take one or two sticks. Whoever takes the last wins, so a multiple of 3 is lost for the mover."""

    num_players = 2

    def __init__(self, sticks=4):
        self.first = sticks

    def reset(self):
        self.sticks = self.first
        return np.eye(self.first + 1)[self.sticks]

    def get_next_state(self, action, player):
        self.sticks -= action + 1
        return np.eye(self.first + 1)[self.sticks], int(self.sticks == 0), self.sticks == 0

    def get_num_actions(self):
        return 2

    def get_invalid_actions(self, player):
        return [1, int(self.sticks > 1)]

    def render(self):
        return "|" * self.sticks


class Arcade(MuZeroGame):
    """An Atari game in mu_alpha_zero's manner: it drops truncation, never sets its flag and skips past the end."""

    def __init__(self):
        self.console, self.over = gym.make("ALE/DonkeyKong-v5", obs_type="rgb"), False

    def reset(self):
        return self.console.reset()[0]

    def get_next_state(self, action, player):
        return self.console.step(action)[:3]

    def frame_skip_step(self, action, player, frame_skip=4):
        return [self.get_next_state(action, player) for _ in range(frame_skip)][-1]

    def get_num_actions(self):
        return self.console.action_space.n

    def get_noop(self):
        return 0

    def game_result(self, player):
        return self.over

    def make_fresh_instance(self):
        return Arcade()

    def render(self):
        pass


FAULTS = {
    "shape": lambda: ([0, 0, 0], 0, False),
    "nan": lambda: ([0, np.nan], 0, False),
    "huge": lambda: ([0, 1e300], 0, False),
    "ragged": lambda: ([0, [1, 2]], 0, False),
    "no observation": lambda: (None, 0, False),
    "nan reward": lambda: ([0, 0], np.float32("nan"), False),
    "two rewards": lambda: ([0, 0], [1, 2], False),
    "no done": lambda: ([0, 0], 0, None),
    "odd done": lambda: ([0, 0], 0, 0.5),
    "five values": lambda: ([0, 0], 0, False, False, {}),
    "nothing": lambda: None,
    "raises": lambda: {}["key"],
    "quits": lambda: sys.exit(3),
    "exits": lambda: os._exit(3),
    "is killed": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "exits, leaving a child": lambda: os._exit(3) if os.fork() else time.sleep(300),
    "hangs": lambda: time.sleep(300),
}


class Faulty(MuZeroGame):
    """Goes wrong after so many steps, or once a file exists."""

    def __init__(self, fault, after=2, once=None):
        self.fault, self.left, self.once = fault, after, once

    def reset(self):
        return [0, 0]

    def get_next_state(self, action, player):
        self.left -= 1
        if os.access(self.once, os.F_OK) if self.once else self.left < 0:
            return FAULTS[self.fault]()
        return [0.5, action], action, self.left % 5 == 0

    def get_num_actions(self):
        return 2
