"""The Gymnasium ids and their entry points."""

import functools
from typing import Any

import gymnasium

# id: (machine, time limit). The limits are repeated here so that registering loads no model.
TCP_IDS = {
    "fastenv/Tcp-v0": ("client", 100),
    "fastenv/TcpSimplified-v0": ("simplified", 1000),
    "fastenv/TcpFull-v0": ("full", 1000),
}
_VECTOR_OPTIONS = ("max_episode_steps", "autoreset_mode", "copy", "render_mode")


def make_tcp(machine: str, render_mode: str | None = None, **parameters: float) -> gymnasium.Env[Any, Any]:
    from fastenv import tcp, vector

    # gymnasium.make applies the time limit, in a wrapper.
    return vector.Env(tcp.model(machine, **parameters), max_episode_steps=-1, render_mode=render_mode)


# gymnasium.make reads the render modes here before it calls the entry point.
make_tcp.metadata = {"render_modes": ["ansi", "rgb_array"]}  # type: ignore[attr-defined]


def make_tcp_vector(machine: str, num_envs: int, **arguments: Any) -> gymnasium.vector.VectorEnv:
    from fastenv import tcp, vector

    options = {name: arguments.pop(name) for name in _VECTOR_OPTIONS if name in arguments}
    return vector.VectorEnv(tcp.model(machine, **arguments), num_envs, **options)


@functools.cache
def register_ids() -> None:
    for name, (machine, limit) in TCP_IDS.items():
        gymnasium.register(
            name,
            entry_point="fastenv.registry:make_tcp",
            vector_entry_point="fastenv.registry:make_tcp_vector",
            max_episode_steps=limit,
            kwargs={"machine": machine},
        )
