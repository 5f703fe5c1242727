"""The Gymnasium ids and their entry points."""

import functools
import pkgutil
import warnings
from typing import Any

import gymnasium

# id: (the function that makes the model, its arguments, the time limit).
# The limits are repeated here so that registering loads no model.
MODEL_IDS: dict[str, tuple[str, dict[str, Any], int | None]] = {
    "fastenv/Tcp-v0": ("fastenv.tcp:model", {"name": "client"}, 100),
    "fastenv/TcpSimplified-v0": ("fastenv.tcp:model", {"name": "simplified"}, 1000),
    "fastenv/TcpFull-v0": ("fastenv.tcp:model", {"name": "full"}, 1000),
    "fastenv/Blocksworld-v0": ("fastenv.golog.domains:blocksworld", {}, 1000),
    "fastenv/Pacman-v0": ("fastenv.golog.domains:pacman", {}, 1000),
    "fastenv/Elevator-v0": ("fastenv.golog.domains:elevator", {}, 1000),
    "fastenv/TicTacToe-v0": ("fastenv.games:tic_tac_toe", {}, None),
    "fastenv/ConnectFour-v0": ("fastenv.games:connect_four", {}, None),
    "fastenv/CartPole-v0": ("fastenv.games:cartpole", {}, 500),
    "fastenv/FrozenLake-v1": ("fastenv.toytext:model", {"env": "FrozenLake-v1"}, 100),
    "fastenv/FrozenLake8x8-v1": ("fastenv.toytext:model", {"env": "FrozenLake8x8-v1"}, 200),
    "fastenv/Taxi-v4": ("fastenv.toytext:model", {"env": "Taxi-v4"}, 200),
    "fastenv/CliffWalking-v1": ("fastenv.toytext:model", {"env": "CliffWalking-v1"}, None),
    "fastenv/CliffWalkingSlippery-v1": ("fastenv.toytext:model", {"env": "CliffWalkingSlippery-v1"}, None),
}
# Gymnasium's, for the environments that it has too.
_REWARD_THRESHOLDS = {
    "fastenv/CartPole-v0": 475.0,
    "fastenv/FrozenLake-v1": 0.7,
    "fastenv/FrozenLake8x8-v1": 0.85,
    "fastenv/Taxi-v4": 8.0,
}
_GOLOGGYM_VERSIONS = 5
_VECTOR_OPTIONS = ("max_episode_steps", "autoreset_mode", "copy", "render_mode", "device", "arrays")


def make_env(source: str, render_mode: str | None = None, **parameters: Any) -> gymnasium.Env[Any, Any]:
    from fastenv.vector import Env

    # gymnasium.make applies the time limit, in a wrapper.
    return Env(pkgutil.resolve_name(source)(**parameters), max_episode_steps=-1, render_mode=render_mode)


# gymnasium.make reads the render modes here before it calls the entry point.
make_env.metadata = {"render_modes": ["ansi", "rgb_array"]}  # type: ignore[attr-defined]


def make_vector(source: str, num_envs: int, **arguments: Any) -> gymnasium.vector.VectorEnv:
    from fastenv.vector import VectorEnv

    options = {name: arguments.pop(name) for name in _VECTOR_OPTIONS if name in arguments}
    return VectorEnv(pkgutil.resolve_name(source)(**arguments), num_envs, **options)


@functools.cache
def register_ids() -> None:
    for name, (source, arguments, limit) in MODEL_IDS.items():
        gymnasium.register(
            name,
            entry_point="fastenv.registry:make_env",
            vector_entry_point="fastenv.registry:make_vector",
            reward_threshold=_REWARD_THRESHOLDS.get(name),
            max_episode_steps=limit,
            kwargs={"source": source, **arguments},
        )
    gymnasium.register(
        "ns3ai_gym_env/Ns3-v0",
        entry_point="fastenv.ns3.ns3ai:Ns3Env",
        vector_entry_point="fastenv.ns3.ns3ai:make_vector",
        # The wrappers would double a step's time, and real scenarios pass the bounds that the checker holds them to.
        order_enforce=False,
        disable_env_checker=True,
    )
    # These versions are variants, and Gymnasium's advice to move to the last would change a program's spaces.
    warnings.filterwarnings("ignore", ".*The environment Golog-v[0-9] is out of date", DeprecationWarning)
    for version in range(_GOLOGGYM_VERSIONS):
        gymnasium.register(
            f"Golog-v{version}",
            entry_point="fastenv.gologgym:GologGymEnv",
            vector_entry_point="fastenv.gologgym:make_vector",
            # GologGym's programs use `env.state` and the like, which a wrapper would hide.
            order_enforce=False,
            disable_env_checker=True,
            kwargs={"version": version},
        )
