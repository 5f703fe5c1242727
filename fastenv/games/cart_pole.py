"""The cart and pole of Barto, Sutton and Anderson, with the constants of Gymnasium's CartPole-v1."""

import functools
import math
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from fastenv.games import frames
from fastenv.model import Model, random

_GRAVITY, _FORCE, _SECONDS = 9.8, 10.0, 0.02
_POLE_MASS, _TOTAL_MASS, _HALF_LENGTH = 0.1, 1.1, 0.5
_MOMENT = _POLE_MASS * _HALF_LENGTH
_TRACK, _TILT = 2.4, 12 * 2 * math.pi / 360  # past either, the episode ends
_START = 0.05
_FASTEST = 1e6  # far beyond any episode, and slow enough that a step cannot overflow
_WIDTH, _HEIGHT, _RAIL, _PIXELS_PER_METRE = 600, 240, 190, 110

# A state is the cart's position and velocity, then the pole's angle and angular velocity.
State = NDArray[np.float64]


@functools.cache
def cartpole() -> Model:
    """Every step pays 1, the last one too."""
    high = np.array([2 * _TRACK, np.inf, 2 * _TILT, np.inf], np.float32)
    return Model(
        name="cartpole",
        state_width=4,
        state_dtype=np.float64,
        action_names=["left", "right"],
        observation_space=spaces.Box(-high, high),
        reset=_reset,
        step=_step,
        terminal=_terminal,
        valid=_valid,
        max_episode_steps=500,
        render_text=_render_text,
        render_rgb=_render_rgb,
    )


def _reset(params: None, state: State, chance: Any) -> None:
    for index in range(4):
        state[index] = _START * (2 * random.uniform(chance, index) - 1)


def _step(params: None, state: State, action: int, chance: Any) -> tuple[float, int]:
    velocity, spin = state[1], state[3]
    cosine, sine = math.cos(state[2]), math.sin(state[2])
    push = (_FORCE * (2 * action - 1) + _MOMENT * (spin * spin) * sine) / _TOTAL_MASS
    inertia = _HALF_LENGTH * (4 / 3 - _POLE_MASS * (cosine * cosine) / _TOTAL_MASS)
    angular_acceleration = (_GRAVITY * sine - cosine * push) / inertia
    state[0] += _SECONDS * velocity
    state[1] += _SECONDS * (push - _MOMENT * angular_acceleration * cosine / _TOTAL_MASS)
    state[2] += _SECONDS * spin
    state[3] += _SECONDS * angular_acceleration
    return 1.0, 0


def _terminal(params: None, state: State) -> bool:
    return abs(state[0]) > _TRACK or abs(state[2]) > _TILT


def _valid(params: None, state: State) -> bool:
    finite = abs(state[0]) + abs(state[1]) + abs(state[2]) + abs(state[3]) < math.inf
    return finite and (_terminal(params, state) or abs(state[1]) + abs(state[3]) <= _FASTEST)


def _render_text(params: None, state: State) -> str:
    position, velocity, angle, spin = state
    cart = f"cart at {position:+.2f} m, moving {velocity:+.2f} m/s"
    return f"{cart}; pole at {math.degrees(angle):+.1f} degrees, turning {math.degrees(spin):+.1f} a second"


def _render_rgb(params: None, state: State) -> NDArray[np.uint8]:
    image, grey = frames.blank(_WIDTH, _HEIGHT, (255, 255, 255)), (150, 150, 150)
    x, length = _WIDTH / 2 + _PIXELS_PER_METRE * state[0], 2 * _HALF_LENGTH * _PIXELS_PER_METRE
    left, right = (_WIDTH / 2 + side * _TRACK * _PIXELS_PER_METRE for side in (-1, 1))
    frames.stroke(image, (left, _RAIL), (right, _RAIL), 1, grey)
    for end in (left, right):
        frames.stroke(image, (end, _RAIL - 10), (end, _RAIL + 10), 1, grey)
    frames.stroke(image, (x - 18, _RAIL), (x + 18, _RAIL), 13, (40, 50, 70))
    tip = x + length * math.sin(state[2]), _RAIL - length * math.cos(state[2])
    frames.stroke(image, (x, _RAIL), tip, 4, (213, 94, 0) if _terminal(params, state) else (0, 114, 178))
    frames.disc(image, (x, _RAIL), 3, (255, 255, 255))
    return image
