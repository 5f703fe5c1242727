"""Bringing the replay of an older checkpoint up to the present format."""

from fastenv.golog.model import GologModel
from fastenv.model import Model
from fastenv.muzero.checkpoint import Arrays


def migrated(replay: Arrays, version: int, model: Model | None) -> Arrays:
    """AlphaZero's replay holds states. In version 1, those of a Golog model have no widened fields."""
    if version == 1 and isinstance(model, GologModel) and replay["state"].shape[-1]:
        return replay | {"state": model.layout.from_unwidened(replay["state"])}
    return replay
