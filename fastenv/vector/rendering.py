"""Frames of states, in Gymnasium's render modes."""

from collections.abc import Callable
from typing import Any

from fastenv.model import Model
from fastenv.vector.engine import Engine

FRAMES_PER_SECOND = 4


def metadata(model: Model, render_mode: str | None) -> dict[str, Any]:
    modes = list(_renderers(model))
    if render_mode is not None and render_mode not in modes:
        raise ValueError(f"{model.name} has no render_mode {render_mode!r}: choose from {', '.join(modes)}")
    return {"render_modes": modes, "render_fps": FRAMES_PER_SECOND}


def frames(engine: Engine, render_mode: str | None) -> tuple[Any, ...]:
    if render_mode is None:
        return (None,) * engine.count
    render = _renderers(engine.model)[render_mode]
    return tuple(render(engine.model.params, state) for state in engine.states)


def _renderers(model: Model) -> dict[str, Callable[..., Any]]:
    text = {"ansi": model.render_text or (lambda params, state: str(state))}
    return {**text, "rgb_array": model.render_rgb} if model.render_rgb else text
