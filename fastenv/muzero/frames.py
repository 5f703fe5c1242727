"""A frame is an observation as the replay stores it: flat, or with its channels last, and an image made small."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fastenv import checks
from fastenv.muzero.settings import Settings
from fastenv.muzero.task import Task, channels_last, frame_layout


class Frames:
    def __init__(self, task: Task, settings: Settings) -> None:
        self._task = task
        self.shape, self.dtype = frame_layout(task, settings.image_size, settings.grayscale)

    def checked(self, name: str, observations: Any, batch_axes: str = "n") -> NDArray[Any]:
        """A user's observations, with the named axes first."""
        task, array = self._task, np.asarray(observations)
        array = checks.numbers(name, array.view(np.uint8) if array.dtype == np.bool_ else array)
        axes = batch_axes.split()
        if task.shape == (1,) and array.ndim == len(axes):  # a game's one number
            array = array[..., None]
        if array.ndim < len(axes) or array.shape[len(axes) :] != task.shape:
            wanted = ", ".join(map(str, (*axes, *task.shape)))
            raise ValueError(f"{name} must have shape ({wanted}), not {array.shape}")
        if task.kind == "image" and array.dtype != np.uint8:
            raise TypeError(f"{name} must be images of uint8, not {array.dtype}")
        if task.kind == "categories":
            first, count = np.reshape(task.starts, task.shape), np.reshape(task.counts, task.shape)
            outside = ~((array >= first) & (array < first + count) & (array == np.floor(array)))
            checks.refuse_where(outside, name, array, "it must be in the observation space")
        elif array.dtype.kind == "f":
            checks.refuse_where(~(abs(array) <= np.finfo(np.float32).max), name, array, "it must be a finite float32")
        return array

    def of(self, observations: NDArray[Any]) -> NDArray[Any]:
        """(n, *shape), of the observations' dtype."""
        task = self._task
        if task.kind in ("categories", "vector"):
            return observations.reshape(len(observations), *self.shape)
        if len(task.shape) == 2:
            observations = observations[..., None]
        elif not channels_last(task.shape):
            observations = np.moveaxis(observations, 1, -1)
        if observations.shape[1:] == self.shape:
            return observations
        frames, greys = np.empty((len(observations), *self.shape), np.uint8), observations.shape[-1] > self.shape[-1]
        for frame, image in zip(frames, observations, strict=True):
            for channel in range(self.shape[-1]):
                plane = Image.fromarray(image).convert("L") if greys else Image.fromarray(image[..., channel])
                frame[..., channel] = np.asarray(plane.resize((self.shape[1], self.shape[0]), Image.Resampling.BOX))
        return frames
