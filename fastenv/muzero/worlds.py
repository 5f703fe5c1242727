"""Worlds that cannot be copied or compiled, in the one form that self-play and the arena use."""

from typing import Any

from gymnasium.vector import AutoresetMode

from fastenv.muzero.game_vector import GameVectorEnv


def vector_env(
    source: Any,
    num_envs: int,
    *,
    frame_skip: int | None = None,
    max_episode_steps: int | None = None,
    workers: int | None = None,
) -> GameVectorEnv:
    """Copies of anything that `as_game` takes, each reset in the step that ends its episode."""
    return GameVectorEnv(
        source,
        num_envs,
        frame_skip=frame_skip,
        max_episode_steps=max_episode_steps,
        autoreset_mode=AutoresetMode.SAME_STEP,
        workers=workers,
    )
